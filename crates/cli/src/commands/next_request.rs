//! `abide next-request`.

use abide_runner::{Scope, SessionId};

use crate::{
    database::{DatabaseOption, IfMissing, POOL},
    error::{Error, Exit, Result},
    resolver::Resolver,
    settings::Settings,
    terminal,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The session
    session: SessionId,
    /// A prompt to take as sent; it is not stored
    prompt: Option<String>,
    #[command(flatten)]
    db: DatabaseOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let database = self.db.open(IfMissing::Empty).await?;
        let resolver = Resolver::default().keyless();
        let request = async {
            let profile = database.profile(&self.session).await?;
            let profile =
                profile.ok_or_else(|| abide_runner::Error::NoSession(self.session.clone()))?;
            if profile.pool != POOL {
                return Err(Error::Conflict(format!(
                    "the session {} is run by another application, in the pool `{}`: only that knows its model and tools",
                    profile.id, profile.pool
                )));
            }
            let builder = database.runtime_with(Scope::Nothing, &resolver);
            let runtime = database
                .start(resolver.config(&Settings::of(&profile)?)?.tune(builder, None))
                .await?;
            Ok(runtime.find(&self.session).await?.next_request(self.prompt.as_deref()).await?)
        };
        let request = request.await;
        resolver.close().await;
        terminal::json_text(&String::from_utf8_lossy(&database.close_after(request).await?.body))?;
        Ok(Exit::Done)
    }
}
