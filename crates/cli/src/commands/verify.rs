//! `abide verify`.

use abide_runner::{Audit, Finding, Scope};
use serde_json::json;

use crate::{
    database::{DatabaseOption, IfMissing},
    error::{Exit, Result},
    options::JsonOption,
    terminal::{self, Safe, style},
    view::count,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        self.db.refuse_tenant()?;
        let database = self.db.open(IfMissing::Fail).await?;
        let audit = database.lend(Scope::Nothing, async |it| Ok(it.verify().await?)).await?;
        let exit = report("Verified", &audit, self.format)?;
        if audit.findings.iter().any(|(_, finding)| matches!(finding, Finding::Differs { .. })) {
            terminal::note("`abide rebuild` computes the tables again from the log.");
        }
        Ok(exit)
    }
}

pub(super) fn report(verb: &str, audit: &Audit, format: JsonOption) -> Result<Exit> {
    let Audit { sessions, findings, .. } = audit;
    if format.json {
        let findings =
            findings.iter().map(|(id, it)| json!({"session": id, "problem": it.to_string()}));
        terminal::json(&json!({"sessions": sessions, "findings": Vec::from_iter(findings)}))?;
    } else {
        for (id, finding) in findings {
            terminal::print(Safe::styled(style::BAD, id).plain(format!(": {finding}")))?;
        }
        let sessions = count(*sessions, "session");
        let problems = count(findings.len(), "problem");
        terminal::print(format!("{verb} {sessions}: {problems}."))?;
    }
    Ok(if findings.is_empty() { Exit::Done } else { Exit::Failed })
}
