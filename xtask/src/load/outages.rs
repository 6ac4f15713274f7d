//! Takes the provider and then the store away from a real server, and checks that no prompt fails
//! and no tool's result is lost. It does so on SQLite and on PostgreSQL at the same time.

use std::{
    fs,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use abide_store_sqlite::rusqlite::Connection;
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::responder::{self, Reply};
use crate::{postgres::Cluster, server::Server};

/// Leaves one mark for each run, and finishes once the file `finish` exists.
const COMMAND: &str = "echo >> runs; until [ -e finish ]; do sleep 2; done; echo paid";
/// How long after an outage its sessions may take to finish.
const CATCH_UP: Duration = Duration::from_secs(120);

#[derive(Debug, clap::Args)]
#[group(id = "outages")]
pub(super) struct Args {
    /// How many sessions on each store go through the outages.
    #[arg(long, default_value_t = 100)]
    outage_sessions: usize,
    /// How long the provider is down, in seconds.
    #[arg(long, default_value_t = 300)]
    provider_outage: u64,
    /// How long the store is down, in seconds.
    #[arg(long, default_value_t = 120)]
    store_outage: u64,
}

enum Store {
    /// With the connection that holds its write lock during the outage.
    Sqlite(Option<Connection>),
    Postgres(Cluster),
}

impl Store {
    fn take_down(&mut self, server: &Server) -> Result<()> {
        match self {
            Self::Sqlite(holder) => {
                let connection = holder.insert(Connection::open(server.path("abide.db"))?);
                Ok(connection.execute_batch("BEGIN IMMEDIATE")?)
            }
            Self::Postgres(cluster) => cluster.stop(),
        }
    }

    fn bring_back(&mut self) -> Result<()> {
        match self {
            Self::Sqlite(holder) => *holder = None,
            Self::Postgres(cluster) => cluster.start()?,
        }
        Ok(())
    }
}

pub(super) async fn run(args: &Args, binary: &Path) -> Result<()> {
    let cluster = Cluster::create()?;
    let url = cluster.url();
    tokio::try_join!(
        trial(args, binary, "SQLite", "abide.db", Store::Sqlite(None)),
        trial(args, binary, "PostgreSQL", &url, Store::Postgres(cluster)),
    )
    .map(drop)
}

async fn trial(args: &Args, binary: &Path, name: &str, db: &str, mut store: Store) -> Result<()> {
    let sessions = args.outage_sessions;
    let provider = Arc::new(Provider::default());
    let serving = provider.clone();
    let model = responder::start(move |messages| serving.reply(messages)).await?;
    let server = Server::start(binary, &model, &["--allow=bash", "--db", db])?;
    let runs = || fs::read(server.path("runs")).map_or(0, |marks| marks.len());

    for session in 0..sessions {
        server.call("POST", "/v1/sessions", json!({ "id": format!("s{session}") })).await?;
        let prompt = json!({ "id": "p", "text": "Pay" });
        server.call("POST", &format!("/v1/sessions/s{session}/prompts"), prompt).await?;
    }
    sleep(Duration::from_secs(args.provider_outage)).await;
    provider.is_up.store(true, Relaxed);
    let back = Instant::now();
    while runs() < sessions {
        ensure!(back.elapsed() < CATCH_UP, "on {name}, only {} sessions went on", runs());
        sleep(Duration::from_millis(100)).await;
    }
    println!(
        "{name}: the provider refused {} requests in {} s, and {sessions} sessions went on within {:.0?}",
        provider.refused.load(Relaxed),
        args.provider_outage,
        back.elapsed()
    );

    store.take_down(&server)?;
    fs::write(server.path("finish"), "")?;
    sleep(Duration::from_secs(args.store_outage)).await;
    let is_ready = server.call("GET", "/readyz", json!({})).await.is_ok();
    ensure!(!is_ready, "on {name}, the server is ready without its store");
    store.bring_back()?;
    let back = Instant::now();
    for session in 0..sessions {
        let path = format!("/v1/sessions/s{session}/prompts/p?wait={}", CATCH_UP.as_secs());
        let outcome = &server.call("GET", &path, json!({})).await?["outcome"];
        ensure!(outcome["text"] == "paid\n", "on {name}, s{session} has the outcome {outcome}");
    }
    ensure!(runs() == sessions, "on {name}, {sessions} calls ran {} times", runs());
    println!(
        "{name}: after {} s without the store, all had their tool's result within {:.0?}",
        args.store_outage,
        back.elapsed()
    );
    server.call("GET", "/readyz", json!({})).await.map(drop)
}

/// A model that is down at first. Then it calls [`COMMAND`], and answers with that call's result.
#[derive(Default)]
struct Provider {
    is_up: AtomicBool,
    refused: AtomicUsize,
}

impl Provider {
    fn reply(&self, messages: &[Value]) -> Reply {
        if !self.is_up.load(Relaxed) {
            self.refused.fetch_add(1, Relaxed);
            return Reply::Unavailable;
        }
        match messages.iter().find(|message| message["role"] == "tool") {
            Some(result) => Reply::Text(responder::text(result).into()),
            None => Reply::Call("bash", json!({ "command": COMMAND, "timeout_ms": 3_600_000 })),
        }
    }
}
