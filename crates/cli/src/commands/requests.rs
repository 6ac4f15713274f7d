//! `abide requests`.

use abide_runner::{Request, RequestQuery, Runtime, SessionId};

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
    /// Only this session's
    session: Option<SessionId>,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let requests = self.db.inspect(async |runtime| self.pending(runtime).await).await?;
        if self.format.json {
            return terminal::json(&requests).map(|()| Exit::Done);
        }
        for request in &requests {
            let origin = format!("  session {}, {}", request.session, view::time(request.time));
            terminal::print(Safe::styled(style::STRONG, &request.id).with(style::FAINT, origin))?;
            terminal::print(view::request::describe(request).plain('\n'))?;
        }
        terminal::note(if requests.is_empty() {
            "Nothing is waiting for an answer."
        } else {
            "Answer with `abide approve ID`, `abide deny ID` or `abide answer ID TEXT`."
        });
        Ok(Exit::Done)
    }

    async fn pending(&self, runtime: &Runtime) -> Result<Vec<Request>> {
        if let Some(id) = &self.session {
            return Ok(runtime.find(id).await?.requests().await?);
        }
        let mut requests: Vec<Request> = Vec::new();
        loop {
            let after = requests.last().map(|last| last.id.clone());
            let page = runtime.requests(&RequestQuery::default().after(after).limit(PAGE)).await?;
            if page.is_empty() {
                return Ok(requests);
            }
            requests.extend(page);
        }
    }
}
