//! Checks a command's options against its session, and starts the runtime for it.

use std::sync::Arc;

use abide_runner::{Profile, Scope, SessionId};

use super::SessionRuntime;
use crate::{
    database::{Database, DatabaseOption, IfMissing, POOL},
    error::{Error, Result},
    folders,
    options::SessionOptions,
    resolver::Resolver,
    settings::Settings,
    toolbox::warn,
    workspace,
};

/// What a session is to run with, checked before anything is written.
#[derive(Debug)]
pub(crate) struct Plan {
    resolver: Resolver,
    wanted: Profile,
}

impl Plan {
    /// For prompting the session `id`, or a new one. The database is created only once the plan
    /// is known to be good.
    pub(crate) async fn to_prompt(
        db: &DatabaseOption,
        id: Option<&SessionId>,
        options: &SessionOptions,
        runs: bool,
    ) -> Result<(Database, Self)> {
        let id = id.cloned().unwrap_or_else(new_id);
        let existing = db.open_if_present().await?;
        let stored = match &existing {
            Some(database) => database.profile(&id).await?,
            None => None,
        };
        if let Some(stored) = stored.as_ref().filter(|_| options.dir.is_none()) {
            check_directory(stored)?;
        }
        let plan = Self::new(id, stored, options, options.resolver())?;
        // A prompt can be admitted before its model is chosen, or where its key is not set.
        if runs {
            plan.resolver.check(&plan.wanted)?
        } else {
            plan.resolver.check_names(&plan.wanted)?
        }
        let database = match existing {
            Some(database) => database,
            None => db.open(IfMissing::Create).await?,
        };
        Ok((database, plan))
    }

    /// For running a new session.
    pub(crate) fn to_begin(options: &SessionOptions, resolver: Resolver) -> Result<Self> {
        let plan = Self::new(new_id(), None, options, resolver)?;
        plan.resolver.check(&plan.wanted)?;
        Ok(plan)
    }

    /// For running the session `id`, which must exist, in the directory that it has.
    pub(crate) async fn to_continue(
        database: &Database,
        id: &SessionId,
        options: &SessionOptions,
        resolver: Resolver,
    ) -> Result<Self> {
        let stored = database.profile(id).await?;
        let stored = stored.ok_or_else(|| abide_runner::Error::NoSession(id.clone()))?;
        let plan = Self::new(id.clone(), Some(stored), options, resolver)?;
        if let Some(gone) = plan.wanted.setup.directory.as_ref().filter(|it| !it.is_dir()) {
            return Err(Error::usage(format!(
                "the session {id} works in {}, which is gone: restore it, or move the session \
                 with `--dir`",
                gone.display()
            )));
        }
        plan.resolver.check(&plan.wanted)?;
        Ok(plan)
    }

    fn new(
        id: SessionId,
        stored: Option<Arc<Profile>>,
        options: &SessionOptions,
        resolver: Resolver,
    ) -> Result<Self> {
        let profile = stored.as_deref().cloned().unwrap_or_else(|| Profile::new(id, POOL));
        if profile.pool != POOL {
            return Err(Error::Conflict(format!(
                "the session {} is run by another application, in the pool `{}`: use that \
                 application, or another session",
                profile.id, profile.pool
            )));
        }
        let wanted = options.apply(profile, &resolver)?;
        abide_runner::check_profile(&wanted)?;
        Ok(Self { resolver, wanted })
    }

    /// Starts the runtime, and creates or changes the session.
    pub(crate) async fn start(self, database: &Database, scope: Scope) -> Result<SessionRuntime> {
        let Self { resolver, wanted } = self;
        let settings = Settings::of(&wanted)?;
        let config = resolver.config(&settings)?;
        let sandbox = workspace::sandbox(&config, &settings, database.file.as_deref())?;
        if let Some((sandbox, directory)) = sandbox.zip(wanted.setup.directory.as_deref())
            && let Err(cause) = sandbox.check(directory)
        {
            warn(format!("each command will need approval, because there is no sandbox: {cause}"));
        }
        let builder = database.runtime_with(scope, &resolver);
        let runtime = database.start(config.tune(builder, settings.lease)).await?;

        let mut open = runtime.session(&wanted.id).setup(|setup| setup.clone_from(&wanted.setup));
        if let Some(model) = &wanted.model {
            open = open.model(model);
        }
        if let Some(agent) = &wanted.agent {
            open = open.agent(agent);
        }
        let session = open.await?;
        SessionRuntime::new(runtime, session, resolver, &wanted).await
    }
}

/// Short enough to type, with 60 random bits.
pub(crate) fn new_id() -> SessionId {
    let bits = uuid::Uuid::new_v4().as_u128();
    format!("ses_{:015x}", bits % (1 << 60)).parse().unwrap_or_else(|_| SessionId::from_bits(bits))
}

fn check_directory(profile: &Profile) -> Result<()> {
    let here = folders::working(None)?;
    match &profile.setup.directory {
        Some(there) if *there != here => Err(Error::usage(format!(
            "the session {} works in {}, and this is {}: go there, or move it with `--dir .`",
            profile.id,
            there.display(),
            here.display()
        ))),
        _ => Ok(()),
    }
}
