//! Gives a real server mixed work for a long time, and checks that its memory, its descriptors and
//! its write-ahead log stay flat.

mod work;

use std::{
    cell::Cell,
    fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt},
    net::TcpListener,
    time::sleep,
};

use super::{model::read_body, responder};
use crate::server::{Server, WEBHOOK_SECRET};

const CLIENTS: usize = 8;
/// The run is cut into this many periods. The first is a warm-up, in which caches fill.
const PERIODS: usize = 6;
const SAMPLES_A_PERIOD: usize = 60;
/// How much higher the last period's median may be than that of the first after the warm-up.
const ALLOWED_GROWTH: f64 = 1.15;

#[derive(Debug, clap::Args)]
#[group(id = "soaking")]
pub(super) struct Args {
    /// How long the soak lasts.
    #[arg(long, default_value_t = 30)]
    minutes: u64,
}

/// What has happened so far.
#[derive(Default)]
struct Counts {
    jobs: Cell<usize>,
    notices: Cell<usize>,
    webhooks: Cell<usize>,
}

/// The medians of one period.
struct Usage {
    memory: f64,
    descriptors: f64,
    wal: f64,
}

pub(super) async fn run(args: &Args, binary: &Path) -> Result<()> {
    let model = responder::start(work::reply).await?;
    let webhook = TcpListener::bind("127.0.0.1:0").await?;
    let config = tempfile::NamedTempFile::new()?;
    let url = format!("http://{}", webhook.local_addr()?);
    fs::write(&config, format!("[webhooks.soak]\nurl = '{url}'\nsecret_env = '{WEBHOOK_SECRET}'"))?;
    let config_option = format!("--config={}", config.path().display());
    let server = Server::start(binary, &model, &[work::OPTIONS, &[&config_option]].concat())?;

    let counts = Counts::default();
    let clients = (0..CLIENTS).map(|client| work::client(&server, client, &counts.jobs));
    let background = async {
        tokio::try_join!(
            try_join_all(clients),
            work::worker(&server),
            read_feed(&server, &counts.notices),
            receive_webhooks(webhook, &counts.webhooks),
        )
    };
    let periods = tokio::select! {
        ended = background => return ended.and_then(|_| bail!("the work has ended early")),
        periods = measure(&server, Duration::from_mins(args.minutes), &counts) => periods?,
    };
    let [_, first, .., last] = &periods[..] else { bail!("there are too few periods") };
    for (what, first, last) in [
        ("memory", first.memory, last.memory),
        ("number of descriptors", first.descriptors, last.descriptors),
        ("write-ahead log", first.wal, last.wal),
    ] {
        ensure!(last <= first * ALLOWED_GROWTH, "the {what} grew from {first} to {last}");
    }
    ensure!(counts.notices.get() > 0 && counts.webhooks.get() > 0, "no notice has arrived");
    println!("soak: memory, descriptors and the write-ahead log stayed flat");
    Ok(())
}

async fn measure(server: &Server, length: Duration, counts: &Counts) -> Result<Vec<Usage>> {
    let start = Instant::now();
    let size = |file| fs::metadata(server.path(file)).map(|it| it.len() as f64);
    println!("minutes     jobs  notices webhooks  memory MB  descriptors  WAL MB  database MB");
    let mut periods = Vec::new();
    for _ in 0..PERIODS {
        let mut samples = Vec::new();
        for _ in 0..SAMPLES_A_PERIOD {
            sleep(length / (PERIODS * SAMPLES_A_PERIOD) as u32).await;
            samples.push(Usage {
                memory: server.memory()? as f64,
                descriptors: server.descriptors()? as f64,
                wal: size("abide.db-wal")?,
            });
        }
        let usage = Usage {
            memory: median(&samples, |it| it.memory),
            descriptors: median(&samples, |it| it.descriptors),
            wal: median(&samples, |it| it.wal),
        };
        println!(
            "{:7.1} {:8} {:8} {:8} {:10.1} {:12} {:7.1} {:12.1}",
            start.elapsed().as_secs_f64() / 60.0,
            counts.jobs.get(),
            counts.notices.get(),
            counts.webhooks.get(),
            usage.memory / 1e6,
            usage.descriptors,
            usage.wal / 1e6,
            size("abide.db")? / 1e6,
        );
        periods.push(usage);
    }
    Ok(periods)
}

fn median(samples: &[Usage], figure: impl Fn(&Usage) -> f64) -> f64 {
    let mut figures = Vec::from_iter(samples.iter().map(figure));
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

async fn read_feed(server: &Server, notices: &Cell<usize>) -> Result<()> {
    let mut lines = server.feed().await?.lines();
    while let Some(line) = lines.next_line().await? {
        if line.starts_with("id:") {
            notices.update(|count| count + 1);
        }
    }
    bail!("the feed has ended")
}

async fn receive_webhooks(listener: TcpListener, received: &Cell<usize>) -> Result<()> {
    loop {
        let (mut connection, _) = listener.accept().await?;
        read_body(&mut connection).await?;
        connection.write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n").await?;
        received.update(|count| count + 1);
    }
}
