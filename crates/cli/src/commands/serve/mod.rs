//! `abide serve`: the HTTP API and the inspector, over a runtime that runs every due session.

mod access;
mod connections;
mod parent;
mod token;

use std::{future::pending, num::NonZeroUsize, path::PathBuf, time::Duration};

use abide_runner::{Profile, Runtime, RuntimeBuilder, Scope, SessionId};
use abide_server::{Origin, Server};
use axum::Router;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::parent::Parent;
use super::token::signing_key;
use crate::{
    database::{DatabaseOption, IfMissing, POOL},
    error::{Error, Exit, Result},
    options::SessionOptions,
    resolver::Resolver,
    settings::Settings,
    signals::Signals,
    terminal,
};

/// How long clients get to read their last frames once the runtime has ended.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Where to listen; port 0 picks one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7433")]
    listen: String,
    /// How long running responses and tools get to finish at shutdown
    #[arg(long, value_name = "DURATION", default_value = "20s")]
    #[arg(value_parser = humantime::parse_duration)]
    grace: Duration,
    /// How many sessions run at once
    #[arg(long, value_name = "N", default_value = "10000")]
    max_runs: NonZeroUsize,
    /// Create and run the sessions of this pool, in place of the command line's
    #[arg(long, value_name = "NAME", default_value = POOL)]
    pool: String,
    /// Let pages of this origin, such as http://localhost:3000, call the server; repeatable
    #[arg(long, value_name = "ORIGIN")]
    cors: Vec<Origin>,
    /// Serve only the program that starts this, as the SDKs do; see the manual's page on workers
    #[arg(long, value_name = "LOCK")]
    private: Option<PathBuf>,
    /// Log JSON lines to standard error, with one for each run, step and tool call
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    options: SessionOptions,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        self.db.refuse_tenant()?;
        let parent = self.private.as_deref().map(Parent::adopt).transpose()?;
        let mut resolver = self.options.resolver();
        if parent.is_some() {
            resolver.ignore_users_configuration()?;
        }
        let template = self.template(&resolver)?;
        if parent.is_some() {
            resolver.override_sessions_with(&template);
        }
        let settings = Settings::of(&template)?;
        let config = resolver.config(&settings)?;
        let webhooks = config.webhooks.iter().map(|(name, table)| Ok((name, table.webhook(name)?)));
        let webhooks = webhooks.collect::<Result<Vec<_>>>()?;
        // A private server inherits its program's key, and is not for that program's users.
        let key = if parent.is_some() { None } else { signing_key()? };
        let listener = self.bind().await?;
        let (token, source) = token::load()?;
        let mut signals = Signals::catch()?;
        raise_file_limit();

        let database = self.db.open(IfMissing::Create).await?;
        let builder = database.runtime_with(Scope::All, &resolver).pool(&self.pool);
        let builder = config.with_server_retry_default(builder);
        let builder =
            config.feed.retention.into_iter().fold(builder, RuntimeBuilder::feed_retention);
        let builder = config.tune(builder, settings.lease).max_runs(self.max_runs.get());
        let served = async {
            let runtime = builder.start().await?;
            for (name, webhook) in webhooks {
                webhook.start(&runtime, name).await.map_err(Error::failed)?;
            }
            let server = Server::new(runtime.clone(), token).cors(self.cors.iter().cloned());
            let server = key.into_iter().fold(server, Server::signing_key);
            let server = match parent {
                Some(_) => access::private(server, &template, &config),
                None => access::limit(server, &template, &config)?,
            };
            self.note(&format!("Requests need the token in {source}"));
            self.serve(listener, server.router(), &runtime, &mut signals, parent.as_ref()).await
        };
        let result = served.await;
        resolver.close().await;
        database.close_after(result).await
    }

    /// What new sessions run with. With no model, the server can still show and drive others.
    fn template(&self, resolver: &Resolver) -> Result<Profile> {
        let template =
            self.options.apply(Profile::new(SessionId::from_bits(0), &self.pool), resolver)?;
        abide_runner::check_profile(&template)?;
        resolver.check_names(&template)?;
        match resolver.config(&Settings::of(&template)?)?.model(&template) {
            Ok(_) => resolver.check(&template)?,
            Err(missing) if self.private.is_some() => return Err(missing),
            Err(missing) => self.note(&format!("New sessions cannot run, because {missing}")),
        }
        Ok(template)
    }

    async fn bind(&self) -> Result<TcpListener> {
        TcpListener::bind(&self.listen).await.map_err(|error| {
            Error::usage(format!(
                "cannot listen on {} ({error}): give --listen a free HOST:PORT, or port 0",
                self.listen
            ))
        })
    }

    async fn serve(
        &self,
        listener: TcpListener,
        router: Router,
        runtime: &Runtime,
        signals: &mut Signals,
        parent: Option<&Parent>,
    ) -> Result<Exit> {
        let address = listener.local_addr().map_err(Error::failed)?;
        if !address.ip().is_loopback() {
            self.note(
                "This address is not loopback: put a TLS proxy in front, for the token's sake",
            );
        }
        let closing = CancellationToken::new();
        let http = connections::serve(listener, router, connection_limit(), closing.clone());
        let http = tokio::spawn(http);
        terminal::print(format!("listening on http://{address}"))?;

        let orphaned = async {
            match parent {
                Some(parent) => parent.watch(runtime).await,
                None => pending().await,
            }
        };
        let grace = tokio::select! {
            _ = signals.next() => self.grace,
            () = orphaned => Duration::ZERO,
        };
        let time = humantime::format_duration(grace);
        self.note(&format!("Shutting down: running work has {time}; a second signal cancels it"));
        // Requests are still answered meanwhile, so that clients see the work end.
        tokio::select! {
            () = runtime.shutdown(grace) => {}
            _ = signals.next() => runtime.shutdown(Duration::ZERO).await,
        }
        closing.cancel();
        if let Ok(ended) = tokio::time::timeout(LINGER, http).await {
            ended.map_err(Error::failed)?;
        }
        Ok(Exit::Done)
    }

    fn note(&self, message: &str) {
        if self.json {
            tracing::info!("{message}");
        } else if self.private.is_none() {
            terminal::note(message);
        }
    }
}

/// Half of the descriptors. Providers' sockets, tools and the database need the rest.
fn connection_limit() -> usize {
    const MOST: u64 = 1 << 20;
    getrlimit(Resource::Nofile).current.map_or(MOST, |limit| MOST.min(limit / 2)) as usize
}

/// Each streaming session holds two sockets, and the usual soft limit is 1,024 or fewer.
fn raise_file_limit() {
    const WANTED: u64 = 1 << 16;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(WANTED, |maximum| maximum.min(WANTED));
    if current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::warn!(%error, "cannot raise the limit on open files; see `ulimit -n`");
    }
}
