//! `abide sessions`.

use abide_runner::{Dollars, SessionInfo, SessionQuery};

use crate::{
    database::DatabaseOption,
    error::{Exit, Result},
    listing,
    options::JsonOption,
    terminal::{self, Safe, style},
    view,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only those with this attribute; repeatable
    #[arg(long, value_name = "KEY:VALUE", value_parser = parse_attribute)]
    attribute: Vec<(String, String)>,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let limit = self.limit.unwrap_or(usize::MAX);
        let mut query = SessionQuery::default();
        query.attributes.extend(self.attribute);
        let sessions =
            self.db.inspect(async |runtime| listing::list(runtime, query, limit).await).await?;
        if self.format.json {
            terminal::json(&sessions)?;
        } else if sessions.is_empty() {
            terminal::note(
                "There are no sessions. `abide run` and `abide chat` begin one, and `--tenant NAME` lists a tenant's.",
            );
        } else {
            print_table(&sessions)?;
        }
        Ok(Exit::Done)
    }
}

fn parse_attribute(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once(':').ok_or("write it as KEY:VALUE")?;
    Ok((key.into(), value.into()))
}

fn print_table(sessions: &[SessionInfo]) -> Result<()> {
    let width = sessions.iter().map(|info| info.profile.id.as_str().len()).fold(7, usize::max);
    let row = |[id, status, updated, tokens, cost, title]: [&str; 6]| {
        format!("{id:width$}  {status:7}  {updated:19}  {tokens:>9}  {cost:>11}  {title}")
    };
    let heading = row(["SESSION", "STATUS", "UPDATED", "TOKENS", "COST", "TITLE"]);
    terminal::print(Safe::styled(style::STRONG, heading))?;
    sessions.iter().try_for_each(|info| {
        let cost = match info.usage.cost_micros {
            Some(micros) => Dollars(micros).to_string(),
            None if info.usage.total() == 0 => "-".into(),
            None => "unknown".into(),
        };
        terminal::print(row([
            info.profile.id.as_str(),
            &info.status.to_string(),
            &view::time(info.time_updated),
            &info.usage.total().to_string(),
            &cost,
            info.title.as_deref().unwrap_or_default(),
        ]))
    })
}
