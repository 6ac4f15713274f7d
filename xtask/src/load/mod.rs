//! Loads the real server on loopback.

mod model;
mod outages;
mod server;
mod streams;
mod subscriber;

use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Run only this part. Default: both.
    part: Option<Part>,
    /// The `abide` to load. Default: one built in this task's own profile.
    #[arg(long)]
    binary: Option<PathBuf>,
    #[command(flatten)]
    streams: streams::Args,
    #[command(flatten)]
    outages: outages::Args,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    /// Many sessions stream at once.
    Streams,
    /// The provider is down, and then the store.
    Outages,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let binary = args.binary.clone().map_or_else(crate::cargo::build_abide, Ok)?;
    crate::block_on(async {
        if args.part != Some(Part::Outages) {
            streams::run(&args.streams, &binary).await?;
        }
        if args.part != Some(Part::Streams) {
            outages::run(&args.outages, &binary).await?;
        }
        Ok(())
    })
}
