//! The `bash` tool.

mod confined;

use std::{num::NonZeroU64, os::unix::process::ExitStatusExt, time::Duration};

use abide_domain::ports::{Context, Tool, ToolError};
use abide_schema::{Subject, ToolOutput, ToolSpec};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::confined::Confined;
use crate::{
    Sandbox,
    capture::Capture,
    files::session_directory,
    input::{builtin_spec, invalid, parse},
    process::{self, Finished, Launch, Secrets},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(2);
const MAX_TIMEOUT: Duration = Duration::from_hours(1);
/// Linux refuses a single argument of 128 KiB.
const MAX_COMMAND_BYTES: usize = 120 << 10;
/// Room for the notes that follow the output.
const NOTE_BYTES: usize = 4 << 10;
const PROGRESS_BYTES: usize = 200;

const DESCRIPTION: &str = "Runs a bash command in the session's directory and returns its output. \
    Each call is a new shell with no input, terminal or editor. Processes left in the background \
    are ended when the command exits, so start a server and use it in the same call.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    /// The command.
    command: String,
    /// Time limit in milliseconds. Default 120000, at most 3600000.
    timeout_ms: Option<NonZeroU64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SandboxInput {
    /// The command.
    command: String,
    /// Time limit in milliseconds. Default 120000, at most 3600000.
    timeout_ms: Option<NonZeroU64>,
    /// Ask the user to let this command run outside the sandbox. Default false.
    outside_sandbox: Option<bool>,
}

/// Runs a shell command. Without a [`sandbox`](Self::sandbox) it can do all that the user can, so it
/// asks by default.
///
/// The command's whole process tree ends with the call, even if this process is killed. When all
/// sessions together run more commands than this process has descriptors for, the next one waits.
#[derive(Debug)]
pub struct Bash {
    spec: ToolSpec,
    secrets: Secrets,
    sandbox: Option<Sandbox>,
}

impl Bash {
    /// A shell whose environment is that of this process, less `secrets`.
    pub fn new(secrets: Secrets) -> Self {
        let mut spec = builtin_spec::<Input>("bash", DESCRIPTION);
        spec.needs_approval = true;
        spec.subject = Some(Subject::Shell("command".into()));
        // A call's own limit comes first, because that one reports the output so far.
        spec.timeout = Some(MAX_TIMEOUT + Duration::from_mins(1));
        spec.concurrency = Some(4);
        Self { spec, secrets, sandbox: None }
    }

    /// Confines its commands, which then run unasked. A person must approve each one that is to run
    /// outside, because the model asks for that or because the sandbox cannot be enforced.
    #[must_use]
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.spec.input_schema = builtin_spec::<SandboxInput>("", "").input_schema;
        self.spec.description =
            format!("{DESCRIPTION} A command runs in a sandbox. {}", sandbox.describe());
        self.spec.needs_approval = false;
        Self { sandbox: Some(sandbox), ..self }
    }

    fn parse(&self, input: Value) -> Result<SandboxInput, ToolError> {
        if self.sandbox.is_some() {
            return parse(&self.spec, input);
        }
        let Input { command, timeout_ms } = parse(&self.spec, input)?;
        Ok(SandboxInput { command, timeout_ms, outside_sandbox: None })
    }
}

impl Default for Bash {
    fn default() -> Self {
        Self::new(Secrets::default())
    }
}

#[async_trait]
impl Tool for Bash {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        let SandboxInput { command, timeout_ms, outside_sandbox } = self.parse(input)?;
        let timeout = timeout_ms.map_or(DEFAULT_TIMEOUT, |ms| Duration::from_millis(ms.get()));
        check(&command, timeout)?;
        let confined = match &self.sandbox {
            Some(sandbox) => {
                Confined::unless_approved(sandbox, &context, outside_sandbox == Some(true)).await?
            }
            None => None,
        };
        let mut result = self.run(&context, &command, timeout, confined.as_ref()).await;
        if let Some(confined) = confined {
            if let Ok(output) = &mut result {
                confined.explain(output);
            }
            confined.clean_up().await;
        }
        result
    }
}

impl Bash {
    async fn run(
        &self,
        context: &Context,
        command: &str,
        timeout: Duration,
        confined: Option<&Confined<'_>>,
    ) -> Result<ToolOutput, ToolError> {
        let directory = session_directory(context)?;
        let cannot_run =
            |error| ToolError::new(format!("cannot run bash in {}: {error}", directory.display()));

        let start = || {
            let mut launch = Launch::new("bash", &self.secrets);
            if let Some(confined) = confined {
                confined.apply(&mut launch);
            }
            process::unattended(launch.command())
                .args(["-c", "--", command])
                .current_dir(directory);
            process::start(launch, context.presence().lock())
        };
        let on_wait = || context.progress("waiting for other commands to finish");
        let ((tree, reader), _place) = tokio::select! {
            biased;
            started = process::start_in_turn(start, on_wait) => started.map_err(cannot_run)?,
            () = context.cancelled() => return Err(ToolError::new("stopped before it began")),
        };
        let stop = async {
            tokio::select! {
                () = context.cancelled() => "stopped before it finished".to_owned(),
                () = tokio::time::sleep(timeout) => format!(
                    "timed out after {} ms; raise `timeout_ms` if it needs longer",
                    timeout.as_millis()
                ),
            }
        };
        let progress = |output: &Capture| {
            if let Some(line) = output.last_line(PROGRESS_BYTES) {
                context.progress(line);
            }
        };
        let output = Capture::new(ToolOutput::MAX_BYTES - NOTE_BYTES);
        report(process::follow(tree, reader, output, stop, progress).await.map_err(cannot_run)?)
    }
}

fn check(command: &str, timeout: Duration) -> Result<(), ToolError> {
    let fault = if command.trim().is_empty() {
        "`command` is empty. Give the command to run.".to_owned()
    } else if command.contains('\0') {
        r"`command` holds a NUL character. Produce one with printf '\0' instead.".to_owned()
    } else if command.len() > MAX_COMMAND_BYTES {
        format!("`command` is over {MAX_COMMAND_BYTES} bytes. Write it to a file and run that.")
    } else if timeout > MAX_TIMEOUT {
        format!("`timeout_ms` can be at most {}.", MAX_TIMEOUT.as_millis())
    } else {
        return Ok(());
    };
    Err(invalid(fault))
}

/// A command that exited has a result, whatever its code. One that we stopped has failed.
fn report(finished: Finished<String>) -> Result<ToolOutput, ToolError> {
    let Finished { exit, output: mut text, cleanup } = finished;
    match exit.as_ref().map(|status| (status.code(), status.signal())) {
        Ok((Some(0), _)) if text.is_empty() => note(&mut text, "no output"),
        Ok((Some(0), _) | (None, None)) => {}
        Ok((Some(code), _)) => note(&mut text, &format!("exit code {code}")),
        Ok((None, Some(signal))) => note(&mut text, &format!("ended by signal {signal}")),
        Err(reason) => note(&mut text, reason),
    }
    match cleanup {
        Ok(true) if exit.is_ok() => note(&mut text, "its background processes were ended"),
        Ok(_) => {}
        Err(error) => note(&mut text, &error.to_string()),
    }
    let Ok(status) = exit else { return Err(ToolError::Failed(text)) };
    let mut output = ToolOutput::from(text);
    output.unsuccessful = !status.success();
    Ok(output)
}

fn note(text: &mut String, note: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend(["[", note, "]"]);
}
