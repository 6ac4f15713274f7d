//! Loads the real server on loopback.

mod model;
mod outages;
mod responder;
mod sleepers;
mod soak;
mod streams;
mod subscriber;

use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Run only this part. Default: all but the soak.
    part: Option<Part>,
    /// The `abide` to load. Default: one built in this task's own profile.
    #[arg(long)]
    binary: Option<PathBuf>,
    #[command(flatten)]
    streams: streams::Args,
    #[command(flatten)]
    outages: outages::Args,
    #[command(flatten)]
    sleepers: sleepers::Args,
    #[command(flatten)]
    soak: soak::Args,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    /// Many sessions stream at once.
    Streams,
    /// The provider is down, and then the store.
    Outages,
    /// Many sessions sleep, and a few wake.
    Sleepers,
    /// Mixed work for a long time, in which the server must not grow.
    Soak,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let binary = args.binary.clone().map_or_else(crate::cargo::build_abide, Ok)?;
    let includes = |part| args.part.is_none_or(|chosen| chosen == part);
    crate::block_on(async {
        if includes(Part::Streams) {
            streams::run(&args.streams, &binary).await?;
        }
        if includes(Part::Outages) {
            outages::run(&args.outages, &binary).await?;
        }
        if includes(Part::Sleepers) {
            sleepers::run(&args.sleepers, &binary).await?;
        }
        if args.part == Some(Part::Soak) {
            soak::run(&args.soak, &binary).await?;
        }
        Ok(())
    })
}
