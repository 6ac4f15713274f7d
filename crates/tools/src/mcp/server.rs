//! A configured server, and its current connection.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Mutex, time::Instant};

use super::{McpError, McpServer, connection::Connection};
use crate::Secrets;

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
    current: Mutex<Option<Arc<Connection>>>,
}

impl Server {
    pub(super) fn new(name: String, config: McpServer, secrets: Secrets) -> Self {
        Self { name, config, secrets, current: Mutex::default() }
    }

    /// The connection, opened anew if there is none or the last one has died.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>, McpError> {
        let mut current = self.current.lock().await;
        if let Some(live) = current.as_ref().filter(|open| !open.peer().is_transport_closed()) {
            return Ok(live.clone());
        }
        *current = None;
        let McpServer { endpoint, startup_timeout, .. } = &self.config;
        match Connection::open(endpoint, &self.secrets, *startup_timeout).await {
            Ok(connection) => Ok(current.insert(Arc::new(connection)).clone()),
            Err(reason) => Err(self.error(reason)),
        }
    }

    /// As [`connection`](Self::connection), but it tries for some seconds.
    pub(super) async fn reconnect(&self) -> Result<Arc<Connection>, McpError> {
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
        self.current.lock().await.take_if(|current| Arc::ptr_eq(current, &connection));
        match Arc::into_inner(connection) {
            Some(connection) => connection.close().await,
            None => String::new(),
        }
    }

    pub(super) async fn close(&self) {
        let current = self.current.lock().await.take();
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
    pub(super) fn misconfigured(&self, reason: String) -> McpError {
        McpError { is_misconfigured: true, ..self.error(reason) }
    }
}
