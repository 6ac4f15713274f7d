//! Creating or adopting a session.

use std::{path::PathBuf, sync::Arc};

use abide_domain::{Action, LogBuilder, check_profile, ports::StoreError};
use abide_schema::{Definition, InvalidId, PastMessage, Profile, SessionId, Setup};
use futures_util::future::BoxFuture;
use tokio::io::AsyncRead;

use crate::{
    Copied, Error, Runtime, Session,
    api::{copy::CopyMode, definition::check_store},
};

/// A session about to be created or adopted. Await it.
///
/// What is set here applies only if the session is created. An existing one stays as it is.
#[derive(Debug)]
#[must_use = "the session is opened only when this is awaited"]
pub struct OpenSession {
    runtime: Runtime,
    profile: Result<Profile, InvalidId>,
    definition: Option<Definition>,
    history: Vec<PastMessage>,
}

impl OpenSession {
    pub(crate) fn new(runtime: Runtime, id: Result<SessionId, InvalidId>) -> Self {
        Self {
            profile: id.map(|id| Profile::new(id.within(runtime.tenant_name()), runtime.pool())),
            definition: None,
            history: Vec::new(),
            runtime,
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Profile)) -> Self {
        if let Ok(profile) = &mut self.profile {
            change(profile);
        }
        self
    }

    /// Adds a label of your own, such as a customer. It is stored, so it must not be a secret.
    pub fn attribute(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|profile| drop(profile.attributes.insert(key.into(), value.into())))
    }

    /// Names its agent.
    pub fn agent(self, name: impl Into<String>) -> Self {
        self.with(|profile| profile.agent = Some(name.into()))
    }

    /// Names its model.
    pub fn model(self, name: impl Into<String>) -> Self {
        self.with(|profile| profile.model = Some(name.into()))
    }

    /// Gives it its own system text, and tools that workers run: see [`Runtime::claim_calls`].
    pub fn definition(self, definition: Definition) -> Self {
        Self { definition: Some(definition), ..self }
    }

    /// Has it begin with this conversation. That starts no work. A history that no model would take,
    /// such as one with a call that has no result, is refused with the position of the fault.
    pub fn history(self, messages: impl IntoIterator<Item = PastMessage>) -> Self {
        Self { history: messages.into_iter().collect(), ..self }
    }

    /// Where its tools work. A relative path is taken from this process's current directory.
    pub fn directory(self, directory: impl Into<PathBuf>) -> Self {
        let directory = directory.into();
        // One that stays relative is refused when this is awaited.
        let directory = std::path::absolute(&directory).unwrap_or(directory);
        self.setup(|setup| setup.directory = Some(directory))
    }

    /// Parks it once it has spent this many tokens.
    pub fn token_budget(self, tokens: u64) -> Self {
        self.setup(|setup| setup.token_budget = Some(tokens))
    }

    /// Parks it once it has spent this many millionths of a US dollar, or if its model has no price.
    pub fn cost_budget_micros(self, micros: u64) -> Self {
        self.setup(|setup| setup.cost_budget_micros = Some(micros))
    }

    /// Changes any of its set-up.
    pub fn setup(self, change: impl FnOnce(&mut Setup)) -> Self {
        self.with(|profile| change(&mut profile.setup))
    }

    /// Creates or extends the session from an export of it, which must have this id. It is as
    /// [`Runtime::import_file`] with [`Trust::Data`](crate::Trust::Data), but a new session has
    /// what was set here, apart from a definition or a history, from the same transaction on.
    pub async fn import_file(self, file: impl AsyncRead + Unpin) -> Result<Copied, Error> {
        let profile = self.profile?;
        check_profile(&profile)?;
        self.runtime.copy_file(file, CopyMode::ImportAs(Box::new(profile))).await
    }
}

impl IntoFuture for OpenSession {
    type Output = Result<Session, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let profile = self.profile?;
            let session = Session::new(self.runtime, profile.id.clone());
            let definition = self.definition.map(Arc::new);
            definition.iter().try_for_each(|it| check_store(&*session.store().inner, it))?;
            match session.row().await {
                Err(Error::NoSession(_)) if self.history.is_empty() => {
                    let profile = Arc::new(profile);
                    session
                        .act(match definition {
                            Some(definition) => Action::CreateDefined(profile, definition),
                            None => Action::Create(profile),
                        })
                        .await?;
                }
                Err(Error::NoSession(_)) => {
                    session.create_with(profile, definition, self.history).await?
                }
                found => drop(found?),
            }
            Ok(session)
        })
    }
}

impl Session {
    /// Creates it with its whole history in one append, unless another caller creates it first.
    async fn create_with(
        &self,
        profile: Profile,
        definition: Option<Arc<Definition>>,
        history: Vec<PastMessage>,
    ) -> Result<(), Error> {
        check_profile(&profile)?;
        let mut log = LogBuilder::new(profile, self.runtime.shared.clock.now())?;
        definition.into_iter().try_for_each(|definition| log.define(definition))?;
        log.history(history)?;
        let append = log.into_append().map_err(|cause| Error::unreadable(self.key(), cause))?;
        match self.store_copy(append).await {
            Err(Error::Store(StoreError::Conflict)) => self.row().await.map(drop),
            result => result,
        }
    }
}
