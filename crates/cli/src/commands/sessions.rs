//! `abide sessions`.

use abide_runner::{Runtime, SessionInfo, SessionQuery, Status};

use crate::{
    database::DatabaseOption,
    error::{Exit, Result},
    options::JsonOption,
    terminal::{self, Safe, style},
    view,
};

const PAGE: usize = 500;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let limit = self.limit.unwrap_or(usize::MAX);
        let sessions = self.db.inspect(async |runtime| list(runtime, None, limit).await).await?;
        if self.format.json {
            terminal::json(&sessions)?;
        } else if sessions.is_empty() {
            terminal::note("There are no sessions. `abide run` and `abide chat` begin one.");
        } else {
            print_table(&sessions)?;
        }
        Ok(Exit::Done)
    }
}

/// Up to `limit` sessions, newest first.
pub(crate) async fn list(
    runtime: &Runtime,
    status: Option<Status>,
    limit: usize,
) -> Result<Vec<SessionInfo>> {
    let mut sessions: Vec<SessionInfo> = Vec::new();
    while sessions.len() < limit {
        let after = sessions.last().map(|info| info.profile.id.clone());
        let limit = PAGE.min(limit - sessions.len());
        let page = runtime
            .sessions(&SessionQuery::default().status(status).after(after).limit(limit))
            .await?;
        if page.is_empty() {
            break;
        }
        sessions.extend(page);
    }
    Ok(sessions)
}

fn print_table(sessions: &[SessionInfo]) -> Result<()> {
    let width = sessions.iter().map(|info| info.profile.id.as_str().len()).fold(7, usize::max);
    let row = |[id, status, updated, tokens, title]: [&str; 5]| {
        format!("{id:width$}  {status:7}  {updated:19}  {tokens:>9}  {title}")
    };
    let heading = row(["SESSION", "STATUS", "UPDATED", "TOKENS", "TITLE"]);
    terminal::print(Safe::styled(style::STRONG, heading))?;
    sessions.iter().try_for_each(|info| {
        terminal::print(row([
            info.profile.id.as_str(),
            &info.status.to_string(),
            &view::time(info.time_updated),
            &info.usage.total().to_string(),
            info.title.as_deref().unwrap_or_default(),
        ]))
    })
}
