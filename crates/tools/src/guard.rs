//! A program as a guard. It gets the call as JSON on standard input, and nothing of it on its
//! command line.

use std::{
    io,
    path::PathBuf,
    process::{Output, Stdio},
    sync::Arc,
};

use abide_domain::{
    GuardVerdict,
    ports::{BoxError, CallResult, Guard, GuardedCall},
};
use abide_schema::{Permission, ToolOutput};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    process::ChildStdin,
};

use crate::{
    Secrets,
    files::BOM,
    process::{Launch, start_in_turn},
};

/// The exit code with which a program refuses.
const REFUSED: i32 = 2;
/// The longest result, if JSON escapes each of its bytes.
const MAX_OUTPUT_BYTES: usize = 6 * ToolOutput::MAX_BYTES + 1024;

/// A program that is run once for each call that it guards.
///
/// It reads `{session, tenant, attributes, tool, input}`, and after a call also `output` or `error`.
/// With exit code 0 it passes the call, and may print `{verdict, reason?}`, or after a call `{output}`
/// or `{error}`. With exit code 2 it refuses, and its standard error is the reason. Anything else is
/// a failure, which refuses too.
#[derive(Debug, Clone)]
pub struct GuardProgram {
    command: String,
    args: Vec<String>,
    directory: PathBuf,
    secrets: Secrets,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PrintedVerdict {
    verdict: Permission,
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum PrintedResult {
    Output(String),
    Error(String),
}

enum Answer<Printed> {
    Passed(Option<Printed>),
    Refused(String),
}

impl GuardProgram {
    /// `command` with these arguments. It runs in `directory`, which the agent should not be able to
    /// write to, and without the default [`Secrets`] in its environment.
    pub fn new(
        command: impl Into<String>,
        args: impl IntoIterator<Item = impl Into<String>>,
        directory: impl Into<PathBuf>,
    ) -> Self {
        Self {
            command: command.into(),
            args: args.into_iter().map(Into::into).collect(),
            directory: directory.into(),
            secrets: Secrets::default(),
        }
    }

    /// Keeps these variables from the program, in place of the default ones.
    #[must_use]
    pub fn secrets(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// A guard that runs it before each call of the tools that match `pattern`.
    pub fn before(self, pattern: impl Into<String>) -> Guard {
        let program = Arc::new(self);
        Guard::before(pattern, move |call| {
            let program = program.clone();
            async move {
                Ok(match program.ask(&describe(call)).await? {
                    Answer::Passed(None) => GuardVerdict::allow(),
                    Answer::Passed(Some(PrintedVerdict { verdict, reason })) => {
                        GuardVerdict::new(verdict, reason)
                    }
                    Answer::Refused(reason) => GuardVerdict::deny(reason),
                })
            }
        })
    }

    /// A guard that runs it on the result of each call of the tools that match `pattern`.
    pub fn after(self, pattern: impl Into<String>) -> Guard {
        let program = Arc::new(self);
        Guard::after(pattern, move |call, result| {
            let program = program.clone();
            let mut input = describe(call);
            input[if result.is_error { "error" } else { "output" }] = result.text.clone().into();
            async move {
                Ok(match program.ask(&input).await? {
                    Answer::Passed(None) => result,
                    Answer::Passed(Some(PrintedResult::Output(text))) => CallResult::output(text),
                    Answer::Passed(Some(PrintedResult::Error(text))) => CallResult::error(text),
                    Answer::Refused(reason) => CallResult::error(format!(
                        "The call has run, but its result is withheld: {reason}"
                    )),
                })
            }
        })
    }

    async fn ask<Printed: DeserializeOwned>(
        &self,
        input: &Value,
    ) -> Result<Answer<Printed>, BoxError> {
        let command = &self.command;
        let Output { status, stdout, stderr } =
            self.run(input).await.map_err(|error| format!("cannot run `{command}`: {error}"))?;
        let stderr = String::from_utf8_lossy(&stderr);
        let stdout = stdout.strip_prefix(BOM.as_bytes()).unwrap_or(&stdout);
        match (status.code(), stderr.trim()) {
            (Some(0), _) if stdout.trim_ascii().is_empty() => Ok(Answer::Passed(None)),
            (Some(0), _) => match serde_json::from_slice(stdout) {
                Ok(printed) => Ok(Answer::Passed(Some(printed))),
                Err(error) => Err(format!("`{command}` printed no valid answer: {error}").into()),
            },
            (Some(REFUSED), "") => Ok(Answer::Refused("a guard refused it.".into())),
            (Some(REFUSED), reason) => Ok(Answer::Refused(reason.into())),
            (_, said) => Err(format!("`{command}` ended with {status}. {said}").into()),
        }
    }

    /// Dropping the future, as at the guard's time limit, ends the program and all that it started.
    async fn run(&self, input: &Value) -> io::Result<Output> {
        let start = || async {
            let (stdout, stdout_writer) = io::pipe()?;
            let (stderr, stderr_writer) = io::pipe()?;
            let mut launch = Launch::with_input(&self.command, &self.secrets);
            let command = launch.command().args(&self.args).current_dir(&self.directory);
            command.stdout(Stdio::from(stdout_writer)).stderr(Stdio::from(stderr_writer));
            Ok((launch.start(None).await?, stdout, stderr))
        };
        let (((mut tree, stdin), stdout, stderr), _place) = start_in_turn(start, || ()).await?;
        let exit = async {
            let status = tree.exited().await?;
            // What it has left running would hold the pipes open.
            tree.end().await.map(|_| status)
        };
        let (status, (), stdout, stderr) =
            tokio::try_join!(exit, write(stdin, input), read(stdout), read(stderr))?;
        Ok(Output { status, stdout, stderr })
    }
}

fn describe(GuardedCall { session, tool, input, .. }: GuardedCall) -> Value {
    json!({
        "session": session.id,
        "tenant": session.tenant,
        "attributes": session.attributes,
        "tool": tool,
        "input": input,
    })
}

async fn write(mut stdin: ChildStdin, input: &Value) -> io::Result<()> {
    match stdin.write_all(format!("{input}\n").as_bytes()).await {
        // A program may decide without reading.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

async fn read(reader: io::PipeReader) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let reader = pipe::Receiver::from_owned_fd(reader.into())?;
    reader.take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
    if bytes.len() > MAX_OUTPUT_BYTES {
        return Err(io::Error::other(format!("it printed more than {MAX_OUTPUT_BYTES} bytes")));
    }
    Ok(bytes)
}
