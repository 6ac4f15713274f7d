//! Opens connections, and tries the other way where `sslmode` leaves TLS to the server.

use deadpool_postgres::Connect;
use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;
use tokio_postgres::{
    Client, Config, Error, Socket, config::SslMode, error::SqlState, tls::MakeTlsConnect,
};
use tokio_postgres_rustls::MakeRustlsConnect;

type Connection =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// What follows when the server refuses a connection.
#[derive(Clone, Copy)]
pub(crate) enum Fallback {
    None,
    /// For `allow`.
    ToTls,
    /// For `prefer`.
    ToPlain,
}

#[derive(Clone)]
pub(crate) struct Connector {
    pub(crate) tls: MakeRustlsConnect,
    pub(crate) fallback: Fallback,
}

impl Connector {
    pub(crate) async fn open(&self, config: &Config) -> Result<(Client, Connection), Error> {
        let first = match config.connect(self.tls.clone()).await {
            Ok(connected) => return Ok(connected),
            Err(error) => error,
        };
        let mode = match self.fallback {
            // Not `Require`: a server without TLS then repeats its own reason.
            Fallback::ToTls if first.as_db_error().is_some() => SslMode::Prefer,
            Fallback::ToPlain if is_refused_by_rule(&first) => SslMode::Disable,
            _ => return Err(first),
        };
        let second = config.clone().ssl_mode(mode).connect(self.tls.clone()).await;
        second.map_err(|second| if is_refused_by_rule(&second) { first } else { second })
    }
}

/// Only this refusal comes before the password. After any other, a second try could send in the
/// clear a password that the server takes over TLS. A failed LDAP or PAM login has the same code,
/// so the file's name decides, which every translation keeps.
fn is_refused_by_rule(error: &Error) -> bool {
    error.as_db_error().is_some_and(|error| {
        *error.code() == SqlState::INVALID_AUTHORIZATION_SPECIFICATION
            && error.message().contains("pg_hba.conf")
    })
}

impl Connect for Connector {
    fn connect(&self, config: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        let config = config.clone();
        Box::pin(async move {
            let (client, connection) = self.open(&config).await?;
            let task = tokio::spawn(async {
                if let Err(error) = connection.await {
                    tracing::warn!(%error, "lost a connection to PostgreSQL");
                }
            });
            Ok((client, task))
        })
    }
}
