//! One open connection, over either transport.

use std::{error::Error, time::Duration};

use rmcp::{
    ClientHandler, ClientLifecycleMode, ClientServiceExt, Peer, RoleClient, ServiceError,
    model::{
        ClientConfig, ClientRequest, DiscoverRequest, DiscoverRequestParams, ErrorCode,
        Implementation, PingRequest, ProgressNotificationParam, ProtocolVersion,
    },
    service::{ClientInitializeError, NotificationContext, RunningService},
    transport::{IntoTransport, streamable_http_client::StreamableHttpError},
};
use tokio::{sync::broadcast, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    changes::Changes,
    config::{Endpoint, Program, secret},
    http,
};
use crate::{
    Secrets,
    process::{Daemon, Launch},
};

/// How long to wait for a ping's answer, or for a server to close.
const COURTESY: Duration = Duration::from_secs(1);
const PROGRESS_QUEUE: usize = 64;

pub(super) struct Connection {
    service: RunningService<RoleClient, Client>,
    pub(super) daemon: Option<Daemon>,
    pub(super) changes: Changes,
    /// The task that lists the tools again after each change.
    follower: Option<AbortOnDropHandle<()>>,
}

/// How a connection begins.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Handshake {
    /// `server/discover`, and `initialize` if the server does not know that.
    #[default]
    Automatic,
    /// Some older servers exit or hang on any other first request.
    Initialize,
}

impl Handshake {
    pub(super) fn other(self) -> Self {
        match self {
            Self::Automatic => Self::Initialize,
            Self::Initialize => Self::Automatic,
        }
    }
}

impl Connection {
    pub(super) async fn open(
        endpoint: &Endpoint,
        secrets: &Secrets,
        handshake: Handshake,
        limit: Duration,
    ) -> Result<Self, String> {
        let changes = Changes::default();
        let (service, daemon) = match endpoint {
            Endpoint::Http(remote) => {
                let transport = http::transport(remote).map_err(|error| describe(&*error))?;
                (begin(transport, &changes, handshake, limit).await?, None)
            }
            Endpoint::Stdio(program) => {
                let (daemon, output, input) = Daemon::start(launch(program, secrets)?)
                    .await
                    .map_err(|error| format!("cannot start it: {error}. Check `directory`"))?;
                match begin((output, input), &changes, handshake, limit).await {
                    Ok(service) => (service, Some(daemon)),
                    Err(reason) => return Err(reason + &last_words(daemon).await),
                }
            }
        };
        Ok(Self { service, daemon, changes, follower: None })
    }

    /// Calls `list` whenever the server's tools have changed, until the connection ends.
    pub(super) fn on_change<F>(&mut self, list: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let follow = self.changes.clone().follow(self.peer().clone(), list);
        self.follower = Some(AbortOnDropHandle::new(tokio::spawn(follow)));
    }

    pub(super) fn peer(&self) -> &Peer<RoleClient> {
        self.service.peer()
    }

    /// The progress of every call from now on.
    pub(super) fn progress(&self) -> broadcast::Receiver<ProgressNotificationParam> {
        self.service.service().progress.subscribe()
    }

    /// Whether the server answers promptly once `first` is done.
    pub(super) async fn responds_after(
        &self,
        first: impl Future<Output = Result<(), ServiceError>>,
    ) -> bool {
        let exchange = async {
            first.await?;
            // Revision 2026-07-28 has no ping.
            let request = if is_stateless(self.peer()) {
                ClientRequest::DiscoverRequest(DiscoverRequest::new(DiscoverRequestParams {}))
            } else {
                ClientRequest::PingRequest(PingRequest::default())
            };
            self.peer().send_request(request).await
        };
        match timeout(COURTESY, exchange).await {
            Ok(Ok(_)) => true,
            Ok(Err(ServiceError::McpError(refusal))) => refusal.code == ErrorCode::METHOD_NOT_FOUND,
            Ok(Err(_)) | Err(_) => false,
        }
    }

    /// Returns what the server's program wrote to standard error, as a suffix for a message.
    pub(super) async fn close(mut self) -> String {
        self.follower = None;
        if let Err(error) = self.service.close_with_timeout(COURTESY).await {
            tracing::debug!(%error, "an MCP connection did not close in good order");
        }
        match self.daemon {
            Some(daemon) => last_words(daemon).await,
            None => String::new(),
        }
    }
}

/// Whether the server speaks revision 2026-07-28 or later.
pub(super) fn is_stateless(peer: &Peer<RoleClient>) -> bool {
    peer.peer_info().is_some_and(|info| info.protocol_version >= ProtocolVersion::NO_INITIALIZE)
}

async fn last_words(daemon: Daemon) -> String {
    match daemon.end().await {
        Ok(log) if log.trim().is_empty() => String::new(),
        Ok(log) => format!(". Its log: {}", log.trim()),
        Err(error) => format!(", and {error}"),
    }
}

fn launch(program: &Program, secrets: &Secrets) -> Result<Launch, String> {
    let mut launch = Launch::with_input(&program.command, secrets);
    let command = launch.command().args(&program.args).envs(&program.env);
    for name in &program.secret_env {
        command.env(name, secret(name)?);
    }
    if let Some(directory) = &program.directory {
        command.current_dir(directory);
    }
    Ok(launch)
}

async fn begin<E: Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    changes: &Changes,
    handshake: Handshake,
    limit: Duration,
) -> Result<RunningService<RoleClient, Client>, String> {
    let client = Client { progress: broadcast::Sender::new(PROGRESS_QUEUE) };
    let lifecycle = match handshake {
        Handshake::Automatic => ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: None,
        },
        Handshake::Initialize => ClientLifecycleMode::Initialize,
    };
    let transport = changes.observe(transport.into_transport());
    match timeout(limit, client.serve_with_lifecycle(transport, lifecycle)).await {
        Ok(Ok(service)) => Ok(service),
        Ok(Err(ClientInitializeError::TransportError { error, .. })) => {
            Err(format!("cannot connect: {}", describe(&*error.error)))
        }
        Ok(Err(error)) => Err(format!("cannot connect: {error}")),
        Err(_) => Err(too_slow(limit)),
    }
}

pub(super) fn too_slow(limit: Duration) -> String {
    format!("no answer within {limit:?}. If it is only slow, raise `startup_timeout`")
}

/// The root cause, which is the one that says what to fix.
pub(super) fn describe(error: &(dyn Error + 'static)) -> String {
    match (error.downcast_ref::<StreamableHttpError<reqwest::Error>>(), error.source()) {
        (Some(StreamableHttpError::Client(cause)), _) => describe(cause),
        (Some(StreamableHttpError::AuthRequired(_)), _) => {
            "it wants a valid token. Name the variable that holds one in `token_env`".into()
        }
        (_, Some(cause)) => describe(cause),
        (_, None) => error.to_string(),
    }
}

struct Client {
    progress: broadcast::Sender<ProgressNotificationParam>,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.client_info = Implementation::new("abide", env!("CARGO_PKG_VERSION"));
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        if self.progress.send(progress).is_err() {
            tracing::trace!("progress arrived after its call had ended");
        }
    }
}
