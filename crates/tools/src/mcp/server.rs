//! A configured server, and its current connection.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::{McpError, McpServer, connection::Connection};
use crate::Secrets;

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
        McpError { server: self.name.clone(), reason }
    }
}
