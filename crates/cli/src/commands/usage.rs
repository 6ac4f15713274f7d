//! `abide usage`.

use abide_runner::{Dollars, Timestamp, UsageBy, UsageQuery, UsageTotal};

use crate::{
    database::DatabaseOption,
    error::{Exit, Result},
    options::JsonOption,
    terminal::{self, Safe, style},
    time,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to group by; without --tenant, all tenants are counted
    #[arg(long, value_enum, default_value_t = By::Model)]
    by: By,
    /// Begin with this day, such as 2030-01-01; days are in UTC
    #[arg(long, value_name = "DATE", value_parser = time::parse_utc)]
    from: Option<Timestamp>,
    /// End before this day
    #[arg(long, value_name = "DATE", value_parser = time::parse_utc)]
    to: Option<Timestamp>,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum By {
    Model,
    Tenant,
    Day,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let (by, heading) = match self.by {
            By::Model => (UsageBy::Model, "MODEL"),
            By::Tenant => (UsageBy::Tenant, "TENANT"),
            By::Day => (UsageBy::Day, "DAY"),
        };
        let query = UsageQuery::default().by(by).from(self.from).to(self.to);
        let totals = self.db.inspect(async |runtime| Ok(runtime.usage(&query).await?)).await?;
        if self.format.json {
            terminal::json(&totals)?;
        } else if totals.is_empty() {
            terminal::note("Nothing has been spent.");
        } else {
            print_table(heading, &totals)?;
        }
        Ok(Exit::Done)
    }
}

fn print_table(heading: &str, totals: &[UsageTotal]) -> Result<()> {
    let key = |total: &UsageTotal| total.key.clone().unwrap_or_else(|| "(default)".into());
    let width = totals.iter().map(|total| key(total).len()).fold(heading.len(), usize::max);
    let row = |key: &str, figures: [String; 6]| {
        format!("{key:width$}{}", figures.map(|figure| format!("  {figure:>12}")).concat())
    };
    let headings = ["INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "ESTIMATED", "COST"];
    terminal::print(Safe::styled(style::STRONG, row(heading, headings.map(Into::into))))?;
    totals.iter().try_for_each(|it| {
        let [input, output, read, written, estimated] =
            [it.input, it.output, it.cache_read, it.cache_write, it.estimated]
                .map(|it| it.to_string());
        let cost = it.cost_micros.map_or_else(|| "unknown".into(), |it| Dollars(it).to_string());
        terminal::print(row(&key(it), [input, output, read, written, estimated, cost]))
    })
}
