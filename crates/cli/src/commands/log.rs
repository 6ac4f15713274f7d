//! `abide log`.

use abide_runner::{Record, Seq, SessionId, Update};

use crate::{
    database::DatabaseOption,
    error::{Exit, Result},
    options::JsonOption,
    terminal::{self, Safe, style},
    view,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The session
    session: SessionId,
    /// Only the events after this sequence number
    #[arg(long, value_name = "N")]
    after: Option<Seq>,
    /// Keep printing events as they come
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let from = self.after.map_or(0, |seq| seq.saturating_add(1));
        let print = self.db.inspect(async |runtime| {
            let mut updates = runtime.find(&self.session).await?.subscribe(from);
            while let Some(update) = updates.next().await {
                match update? {
                    Update::Event(record) if self.format.json => terminal::json(&record)?,
                    Update::Event(record) => terminal::print(describe(&record))?,
                    Update::CaughtUp if !self.follow => break,
                    _ => {}
                }
            }
            Ok(Exit::Done)
        });
        print.await
    }
}

fn describe(record: &Record) -> Safe {
    let name = record.kind.trim_start_matches("session.next.");
    Safe::styled(style::FAINT, format!("{:>5}  {}  ", record.seq, view::time(record.time)))
        .with(style::CALL, name)
        .plain(format!("  {}", view::headline(&record.data)))
}
