//! `abide approve`, `abide deny` and `abide answer`: three ways to close a request.

use abide_runner::{Answer, RequestId, SessionId};

use super::resume::Resumed;
use crate::{
    database::{DatabaseOption, IfMissing},
    drive::whoami,
    error::{Exit, Result},
    options::{JsonOption, SessionOptions},
    signals::Signals,
    terminal::{self, hint::SAME_PLACE},
    view,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Approve {
    #[command(flatten)]
    target: Target,
    /// Also allow the later calls of its tool in this session
    #[arg(long)]
    always: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Deny {
    #[command(flatten)]
    target: Target,
    /// What the model is told
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Reply {
    #[command(flatten)]
    target: Target,
    /// The answer
    text: String,
}

#[derive(Debug, clap::Args)]
struct Target {
    /// The request, as `abide requests` lists it
    id: RequestId,
    /// Who is recorded as having answered [default: $USER]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Then carry on with the session here, as `abide resume` does
    #[arg(long)]
    run: bool,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

impl Approve {
    pub(crate) async fn run(self) -> Result<Exit> {
        self.target.close(if self.always { Answer::AllowSession } else { Answer::Allow }).await
    }
}

impl Deny {
    pub(crate) async fn run(self) -> Result<Exit> {
        self.target.close(Answer::Deny { reason: self.reason }).await
    }
}

impl Reply {
    pub(crate) async fn run(self) -> Result<Exit> {
        self.target.close(Answer::Text { text: self.text }).await
    }
}

impl Target {
    async fn close(self, answer: Answer) -> Result<Exit> {
        let verb = view::request::verb(&answer);
        let by = self.by.unwrap_or_else(whoami);
        let close = self.db.inspect(async |runtime| {
            let request = runtime.answer(&self.id, answer, by).await?;
            let root = runtime.find(&request.session).await?.root().await?.id().clone();
            Ok((request, root))
        });
        let (request, root) = close.await?;
        if self.run {
            terminal::note(format!("Recorded as {verb}."));
            return carry_on(&self.db, &root, self.format).await;
        }
        if self.format.json {
            terminal::json(&request)?
        } else {
            terminal::note(format!(
                "Recorded as {verb}. Unless a server or a chat has the session, \
                 `abide resume {root}{SAME_PLACE}` carries on."
            ))
        }
        Ok(Exit::Done)
    }
}

async fn carry_on(db: &DatabaseOption, session: &SessionId, format: JsonOption) -> Result<Exit> {
    let database = db.open(IfMissing::Fail).await?;
    let mut signals = Signals::catch()?;
    let options = SessionOptions::default();
    let resolver = options.resolver();
    let result = async {
        let resumed = Resumed::start(&database, session, &options, resolver.clone()).await?;
        resumed.show(&mut signals, format).await
    }
    .await;
    resolver.close().await;
    database.close_after(result).await
}
