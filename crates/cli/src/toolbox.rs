//! The tools of one configuration: built-in ones, MCP servers and reference repositories.

use std::{sync::Arc, time::Duration};

use abide_runner::{Rule, Tool};
use abide_tools::{Builtins, Mcp, References};
use tokio::sync::OnceCell;

use crate::{
    config::Config,
    error::{Error, Result},
    folders,
    terminal::{self, Safe, style},
};

/// How long the first step waits for a repository that has no checkout yet.
const FIRST_CLONE_WAIT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct Toolbox {
    pub(crate) config: Arc<Config>,
    pub(crate) builtins: Builtins,
    pub(crate) references: References,
    /// Connected when a session first needs an agent.
    mcp: OnceCell<Mcp>,
}

impl Toolbox {
    /// Starts and fetches nothing.
    pub(crate) fn new(config: Config) -> Result<Self> {
        let cache = folders::cache()?.join("references");
        let references = References::new(cache, config.references.clone()).map_err(Error::usage)?;
        let builtins = config.secrets().fold(Builtins::new(), Builtins::secret);
        let builtins = references.roots().fold(builtins, Builtins::read_only);
        Ok(Self { config: Arc::new(config), builtins, references, mcp: OnceCell::new() })
    }

    /// Every tool, for an agent with `rules`. A server or a repository that fails is left out,
    /// with a warning. A server's tools are added once it is up.
    pub(crate) async fn tools(&self, rules: &[Rule]) -> Vec<Arc<dyn Tool>> {
        let start = async || tokio::join!(self.connect(), self.refresh()).0;
        let builtins = self.builtins.clone().rules(rules.to_vec());
        [builtins.tools(), self.mcp.get_or_init(start).await.tools()].concat()
    }

    pub(crate) async fn close(&self) {
        if let Some(mcp) = self.mcp.get() {
            mcp.close().await;
        }
    }

    async fn connect(&self) -> Mcp {
        let mcp = Mcp::connect(self.config.mcp.clone(), self.builtins.secrets()).await;
        mcp.failures().iter().for_each(warn);
        mcp.keep_trying()
    }

    async fn refresh(&self) {
        let references = self.references.clone();
        let secrets = self.builtins.secrets().clone();
        let is_cloned = references.roots().all(|root| root.is_dir());
        let refresh =
            tokio::spawn(async move { references.refresh(&secrets).await.iter().for_each(warn) });
        if !is_cloned && tokio::time::timeout(FIRST_CLONE_WAIT, refresh).await.is_err() {
            warn("the reference repositories are still being cloned, and will be listed later");
        }
    }
}

fn warn(problem: impl std::fmt::Display) {
    terminal::note(Safe::styled(style::NOTICE, "warning: ").plain(problem));
}
