//! The tools of Model Context Protocol servers.

mod config;
mod connection;
mod http;
mod output;
mod server;
mod spec;
mod tool;

use std::{collections::BTreeMap, fmt, sync::Arc};

use abide_domain::ports::Tool;
use futures_util::future::join_all;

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
    tools: Vec<Arc<dyn Tool>>,
    failures: Vec<McpError>,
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
        let servers: Vec<_> = configs
            .into_iter()
            .map(|(name, config)| Arc::new(Server::new(name, config, secrets.clone())))
            .collect();
        let mut mcp = Self::default();
        for listing in join_all(servers.iter().map(McpTool::list)).await {
            match listing {
                Ok(tools) => mcp.tools.extend(tools),
                Err(failure) => mcp.failures.push(failure),
            }
        }
        Self { servers, ..mcp }
    }

    /// The tools, named `server__tool`, sorted by server and then by name.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.tools.clone()
    }

    /// The servers that were left out.
    pub fn failures(&self) -> &[McpError] {
        &self.failures
    }

    /// Closes the idle connections in good order, and waits until their processes are gone. One
    /// with a call in flight closes when that ends. A later call connects again.
    pub async fn close(&self) {
        join_all(self.servers.iter().map(|server| server.close())).await;
    }
}

impl fmt::Debug for Mcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tools: Vec<_> = self.tools.iter().map(|tool| &tool.spec().name).collect();
        f.debug_struct("Mcp").field("tools", &tools).field("failures", &self.failures).finish()
    }
}
