//! How to reach a server, and how far to trust its tools.

use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use serde::Deserialize;

use super::connection::Handshake;

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(2);
const DEFAULT_STARTUP_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_TIMEOUT: Duration = Duration::from_hours(30 * 24);

/// One MCP server: a program that Abide starts, or a streamable HTTP endpoint.
///
/// It deserializes from a table with either `command` (and `args`, `env`, `secret_env`,
/// `directory`) or `url` (and `headers`, `token_env`). Both take `tools`, `repeatable`,
/// `handshake`, `timeout` and `startup_timeout`, the last two written like `"30s"`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Table")]
pub struct McpServer {
    pub(super) endpoint: Endpoint,
    /// The tools to offer, if not all.
    pub(super) tools: Option<Vec<String>>,
    pub(super) repeatable: Vec<String>,
    /// The one to try first.
    pub(super) handshake: Handshake,
    pub(super) timeout: Duration,
    pub(super) startup_timeout: Duration,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Endpoint {
    Stdio(Program),
    Http(Remote),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Program {
    pub(super) command: String,
    pub(super) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) secret_env: Vec<String>,
    pub(super) directory: Option<PathBuf>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Remote {
    pub(super) url: String,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) token_env: Option<String>,
}

impl fmt::Debug for Endpoint {
    /// Arguments, variables, headers and the URL may all hold a credential.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdio(program) => {
                f.debug_tuple("Stdio").field(&program.command).finish_non_exhaustive()
            }
            Self::Http(_) => f.debug_tuple("Http").finish_non_exhaustive(),
        }
    }
}

impl McpServer {
    /// A program that speaks MCP on its standard input and output.
    pub fn stdio(
        command: impl Into<String>,
        args: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        Self::at(Endpoint::Stdio(Program { command: command.into(), args, ..Program::default() }))
    }

    /// A streamable HTTP endpoint.
    pub fn http(url: impl Into<String>) -> Self {
        Self::at(Endpoint::Http(Remote { url: url.into(), ..Remote::default() }))
    }

    /// The environment variables that hold its credentials. Keep them from the shell too, with
    /// [`Builtins::secret`](crate::Builtins::secret).
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let names = match &self.endpoint {
            Endpoint::Stdio(program) => &program.secret_env,
            Endpoint::Http(remote) => remote.token_env.as_slice(),
        };
        names.iter().map(String::as_str)
    }

    fn at(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            tools: None,
            repeatable: Vec::new(),
            handshake: Handshake::default(),
            timeout: DEFAULT_TIMEOUT,
            startup_timeout: DEFAULT_STARTUP_TIMEOUT,
        }
    }
}

/// The value of a variable that the configuration names.
pub(super) fn secret(name: &str) -> Result<String, String> {
    std::env::var(name).map_err(|_| format!("set the environment variable {name}, which it needs"))
}

/// Flat, so that a misspelt key is reported by its name.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    command: String,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    secret_env: Vec<String>,
    directory: Option<PathBuf>,
    url: String,
    headers: BTreeMap<String, String>,
    token_env: Option<String>,
    tools: Option<Vec<String>>,
    repeatable: Vec<String>,
    handshake: Handshake,
    #[serde(with = "humantime_serde")]
    timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    startup_timeout: Option<Duration>,
}

impl TryFrom<Table> for McpServer {
    type Error = &'static str;

    fn try_from(table: Table) -> Result<Self, Self::Error> {
        let Table { command, args, env, secret_env, directory, url, headers, token_env, .. } =
            table;
        let program = Program { command, args, env, secret_env, directory };
        let remote = Remote { url, headers, token_env };
        let endpoint = if !program.command.is_empty() && remote == Remote::default() {
            Endpoint::Stdio(program)
        } else if !remote.url.is_empty() && program == Program::default() {
            Endpoint::Http(remote)
        } else {
            return Err("an MCP server takes either `command` (with `args`, `env`, `secret_env`, \
                        `directory`) or `url` (with `headers`, `token_env`)");
        };
        let in_range = |limit: &Duration| !limit.is_zero() && *limit <= MAX_TIMEOUT;
        if !table.timeout.iter().chain(&table.startup_timeout).all(in_range) {
            return Err("an MCP server's timeouts must be more than 0 and at most 30 days");
        }
        Ok(Self {
            endpoint,
            tools: table.tools,
            repeatable: table.repeatable,
            handshake: table.handshake,
            timeout: table.timeout.unwrap_or(DEFAULT_TIMEOUT),
            startup_timeout: table.startup_timeout.unwrap_or(DEFAULT_STARTUP_TIMEOUT),
        })
    }
}
