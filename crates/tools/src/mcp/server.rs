//! A configured server, with its current connection and tools.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use rmcp::{Peer, RoleClient, model::Tool as Listed};
use tokio::{
    sync::{Mutex, watch},
    time::Instant,
};

use super::{
    McpError, McpServer,
    connection::{Connection, Handshake, is_stateless},
    listing,
    spec::{Specs, check_names, specs},
};
use crate::{Secrets, name};

/// How long a call waits for a server that has gone away, as it does for a restart.
const RECONNECT_TIME: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The pauses between attempts to connect.
pub(super) fn pauses() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(FIRST_PAUSE), |pause| Some(LONGEST_PAUSE.min(*pause * 2)))
}

pub(super) struct Server {
    pub(super) name: String,
    pub(super) config: McpServer,
    secrets: Secrets,
    link: Mutex<Link>,
    /// `None` until the tools have first been listed.
    specs: watch::Sender<Option<Specs>>,
}

struct Link {
    current: Option<Arc<Connection>>,
    /// The one to try first, which is the one that last worked.
    handshake: Handshake,
}

impl Server {
    pub(super) fn new(name: String, config: McpServer, secrets: Secrets) -> Self {
        let link = Mutex::new(Link { current: None, handshake: config.handshake });
        Self { name, config, secrets, link, specs: watch::Sender::default() }
    }

    pub(super) fn specs(&self) -> Option<Specs> {
        self.specs.borrow().clone()
    }

    /// The connection, opened anew if there is none or the last one has died.
    pub(super) async fn connection(self: &Arc<Self>) -> Result<Arc<Connection>, McpError> {
        name::check(&self.name).map_err(|reason| self.misconfigured(reason))?;
        let mut link = self.link.lock().await;
        link.current.take_if(|open| open.peer().is_transport_closed());
        if let Some(live) = &link.current {
            return Ok(live.clone());
        }
        let mut connection = self.open(&mut link.handshake).await?;
        // A server that has restarted may have other tools.
        if let Err(error) = self.list(connection.peer()).await {
            let log = connection.close().await;
            let is_misconfigured = error.is_misconfigured;
            return Err(McpError { is_misconfigured, ..self.error(error.reason + &log) });
        }
        let server = Arc::downgrade(self);
        let peer = connection.peer().clone();
        connection.on_change(move || Self::list_again(server.clone(), peer.clone()));
        Ok(link.current.insert(Arc::new(connection)).clone())
    }

    async fn open(&self, first: &mut Handshake) -> Result<Connection, McpError> {
        let McpServer { endpoint, startup_timeout, .. } = &self.config;
        let open =
            |handshake| Connection::open(endpoint, &self.secrets, handshake, *startup_timeout);
        let connection = match open(*first).await {
            Ok(connection) => connection,
            Err(_) => open(first.other()).await.map_err(|reason| self.error(reason))?,
        };
        *first = if is_stateless(connection.peer()) {
            Handshake::Automatic
        } else {
            Handshake::Initialize
        };
        Ok(connection)
    }

    /// Only the first list must fit the configuration. Later, a tool may go, and a list that cannot
    /// be offered leaves the one before it in place.
    async fn list(&self, peer: &Peer<RoleClient>) -> Result<(), McpError> {
        let listing = listing::read(&self.name, peer, self.config.startup_timeout).await;
        let listing = listing.map_err(|reason| self.error(reason))?;
        if self.specs().is_none() {
            let offered = check_names(&self.config, &listing).and_then(|()| self.offer(&listing));
            return offered.map_err(|reason| self.misconfigured(reason));
        }
        if let Err(reason) = self.offer(&listing) {
            tracing::warn!("{}", self.error(reason));
        }
        Ok(())
    }

    async fn list_again(server: Weak<Self>, peer: Peer<RoleClient>) {
        if let Some(server) = server.upgrade()
            && let Err(error) = server.list(&peer).await
        {
            tracing::warn!("{error}");
        }
    }

    fn offer(&self, listing: &[Listed]) -> Result<(), String> {
        let specs = Some(specs(&self.name, &self.config, listing)?);
        if specs != self.specs() {
            self.specs.send_replace(specs);
        }
        Ok(())
    }

    /// As [`connection`](Self::connection), but it tries for some seconds.
    pub(super) async fn reconnect(self: &Arc<Self>) -> Result<Arc<Connection>, McpError> {
        let deadline = Instant::now() + RECONNECT_TIME;
        let mut result = self.connection().await;
        for pause in pauses() {
            if result.is_ok() || Instant::now() + pause > deadline {
                break;
            }
            tokio::time::sleep(pause).await;
            result = self.connection().await;
        }
        result
    }

    /// Sends no more calls to `connection`, and closes it unless others are still using it.
    /// Returns what [`Connection::close`] does.
    pub(super) async fn retire(&self, connection: Arc<Connection>) -> String {
        self.link.lock().await.current.take_if(|current| Arc::ptr_eq(current, &connection));
        match Arc::into_inner(connection) {
            Some(connection) => connection.close().await,
            None => String::new(),
        }
    }

    pub(super) async fn close(&self) {
        let current = self.link.lock().await.current.take();
        if let Some(connection) = current {
            self.retire(connection).await;
        }
    }

    /// An error without the server's credentials, which it may have echoed.
    pub(super) fn error(&self, reason: String) -> McpError {
        let secrets = self.config.secrets().filter_map(|name| std::env::var(name).ok());
        let reason = secrets
            .filter(|secret| !secret.is_empty())
            .fold(reason, |reason, secret| reason.replace(&secret, "[redacted]"));
        McpError { server: self.name.clone(), reason, is_misconfigured: false }
    }

    /// An error that only a change of the configuration can end.
    fn misconfigured(&self, reason: String) -> McpError {
        McpError { is_misconfigured: true, ..self.error(reason) }
    }
}
