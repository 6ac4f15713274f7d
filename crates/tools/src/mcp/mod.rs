//! The tools of Model Context Protocol servers.

mod changes;
mod config;
mod connection;
mod http;
mod listing;
mod output;
mod server;
mod spec;
mod tool;

use std::{collections::BTreeMap, fmt, sync::Arc};

use abide_domain::ports::Tool;
use futures_util::future::join_all;
use tokio_util::task::AbortOnDropHandle;

pub use config::McpServer;
use server::Server;
use tool::McpTool;

use crate::Secrets;

/// Why a server's tools are not available. Connecting again is always safe.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("MCP server `{server}`: {reason}")]
#[non_exhaustive]
pub struct McpError {
    /// The server's name.
    pub server: String,
    /// What went wrong.
    pub reason: String,
    is_misconfigured: bool,
}

/// Connections to MCP servers.
///
/// A server that Abide starts ends once this and its tools are dropped, or this process dies.
///
/// ```no_run
/// use abide_tools::{Mcp, McpServer, Secrets};
///
/// # async fn example() {
/// let files = McpServer::stdio("mcp-server-filesystem", ["/srv/docs"]);
/// let mcp = Mcp::connect([("files".to_owned(), files)], &Secrets::default()).await;
/// for failure in mcp.failures() {
///     eprintln!("{failure}");
/// }
/// let tools = mcp.tools();
/// # }
/// ```
#[derive(Default)]
pub struct Mcp {
    servers: Vec<Arc<Server>>,
    failures: Vec<McpError>,
    retries: Vec<AbortOnDropHandle<()>>,
}

async fn connect_when_up(server: Arc<Server>) {
    for pause in server::pauses() {
        tokio::time::sleep(pause).await;
        match server.connection().await {
            Ok(_) => return tracing::info!(server = server.name, "an MCP server is up"),
            Err(error) if error.is_misconfigured => return tracing::warn!("{error}"),
            Err(error) => tracing::debug!("{error}"),
        }
    }
}

impl Mcp {
    /// Connects to all the named `servers` at once and lists their tools. One that fails, or that
    /// outlasts its start-up timeout, is left out and named in [`failures`](Self::failures).
    ///
    /// No server inherits `secrets`, or a secret of another server, unless it asks for it.
    pub async fn connect(
        servers: impl IntoIterator<Item = (String, McpServer)>,
        secrets: &Secrets,
    ) -> Self {
        let configs: BTreeMap<_, _> = servers.into_iter().collect();
        let secrets =
            configs.values().flat_map(McpServer::secrets).fold(secrets.clone(), Secrets::with);
        let servers = Vec::from_iter(
            configs
                .into_iter()
                .map(|(name, config)| Arc::new(Server::new(name, config, secrets.clone()))),
        );
        let connections = join_all(servers.iter().map(Server::connection)).await;
        let failures = connections.into_iter().filter_map(Result::err).collect();
        Self { servers, failures, retries: Vec::new() }
    }

    /// Keeps trying the servers that were down, at least every two seconds, until this is closed or dropped.
    /// Their tools join [`tools`](Self::tools) as they come up, so read those in a resolver.
    #[must_use]
    pub fn reconnect_in_background(mut self) -> Self {
        let is_down = |server: &&Arc<Server>| {
            let mut failures = self.failures.iter();
            failures.any(|it| it.server == server.name && !it.is_misconfigured)
        };
        let retry = |server: &Arc<Server>| tokio::spawn(connect_when_up(server.clone()));
        self.retries =
            self.servers.iter().filter(is_down).map(retry).map(AbortOnDropHandle::new).collect();
        self
    }

    /// The tools, named `server__tool`, sorted by server and then by name. They follow the
    /// changes that a server announces, so read them in a resolver.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.servers.iter().flat_map(McpTool::all).collect()
    }

    /// The servers that [`connect`](Self::connect) left out.
    pub fn failures(&self) -> &[McpError] {
        &self.failures
    }

    /// Closes the idle connections in good order, and waits until their processes are gone. One
    /// with a call in flight closes when that ends. A later call connects again.
    pub async fn close(&self) {
        self.retries.iter().for_each(AbortOnDropHandle::abort);
        join_all(self.servers.iter().map(|server| server.close())).await;
    }
}

impl fmt::Debug for Mcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tools = Vec::from_iter(self.tools().iter().map(|tool| tool.spec().name.clone()));
        f.debug_struct("Mcp").field("tools", &tools).field("failures", &self.failures).finish()
    }
}
