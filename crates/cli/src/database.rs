//! The `--db` option, and the store that it names.

use std::{path::PathBuf, sync::Arc};

use abide_runner::{EventStore, Profile, Runtime, RuntimeBuilder, Scope, SessionId, Tenant};
use abide_store_postgres::{ConnectError, FormatError, MIGRATIONS, Migrate, PostgresStore};
use abide_store_sqlite::{OpenErrorKind, SqliteStore};

use crate::{
    error::{Error, Result},
    folders,
    resolver::Resolver,
    telemetry::W3cContext,
    terminal,
};

/// The pool of the sessions that the command line creates and runs.
pub(crate) const POOL: &str = "cli";

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct DatabaseOption {
    /// A SQLite file, or a postgres:// URL [default: ~/.local/share/abide/abide.db]
    #[arg(long, env = "ABIDE_DB", hide_env_values = true, value_name = "PATH")]
    db: Option<PathBuf>,
    /// Work with this tenant's sessions [default: those that have no tenant]
    #[arg(long, value_name = "NAME")]
    tenant: Option<Tenant>,
}

/// What to do where there is no database yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfMissing {
    Create,
    /// Act as if it had no sessions, and leave no file behind.
    Empty,
    Fail,
}

#[derive(Debug, Clone)]
pub(crate) struct Database {
    pub(crate) backend: Backend,
    /// Absent for PostgreSQL.
    pub(crate) file: Option<PathBuf>,
    tenant: Option<Tenant>,
}

#[derive(Debug, Clone)]
pub(crate) enum Backend {
    Sqlite(SqliteStore),
    Postgres(PostgresStore),
}

impl DatabaseOption {
    pub(crate) async fn open(&self, if_missing: IfMissing) -> Result<Database> {
        if if_missing == IfMissing::Create {
            return self.create().await;
        }
        if let Some(database) = self.open_if_present().await? {
            return Ok(database);
        }
        // A URL may hold a password.
        let place = self.url().map_or(self.path()?, |_| "that URL".into());
        let missing = format!("there is no database at {}", place.display());
        if if_missing == IfMissing::Fail {
            return Err(Error::usage(format!("{missing}: check --db and ABIDE_DB")));
        }
        if self.db.is_some() {
            terminal::note(format!("note: {missing} yet"));
        }
        Ok(self.on(Backend::Sqlite(SqliteStore::in_memory().await?)))
    }

    pub(crate) async fn open_if_present(&self) -> Result<Option<Database>> {
        let Some(url) = self.url() else {
            return match SqliteStore::options().create_if_missing(false).open(self.path()?).await {
                Err(error) if *error.kind() == OpenErrorKind::Missing => Ok(None),
                opened => Ok(Some(self.on(Backend::Sqlite(opened?)))),
            };
        };
        match PostgresStore::options().migrate(Migrate::Never).connect(url).await {
            Err(ConnectError::Format(FormatError::Behind { migration, .. })) => {
                let is_empty = MIGRATIONS.first().is_some_and(|first| first.name == migration);
                if is_empty { Ok(None) } else { self.create().await.map(Some) }
            }
            connected => Ok(Some(self.on(Backend::Postgres(connected?)))),
        }
    }

    async fn create(&self) -> Result<Database> {
        if let Some(url) = self.url() {
            return Ok(self.on(Backend::Postgres(PostgresStore::connect(url).await?)));
        }
        if self.db.is_none() {
            folders::create_private(&folders::data()?, "XDG_DATA_HOME")?;
        }
        Ok(self.on(Backend::Sqlite(SqliteStore::open(self.path()?).await?)))
    }

    /// For a command that is about the whole database.
    pub(crate) fn refuse_tenant(&self) -> Result<()> {
        let refusal = "this command is for all tenants at once: leave --tenant out";
        self.tenant.as_ref().map_or(Ok(()), |_| Err(Error::usage(refusal)))
    }

    fn on(&self, backend: Backend) -> Database {
        let is_from_environment = self.db == std::env::var_os("ABIDE_DB").map(PathBuf::from);
        // A URL may hold a password.
        let shown = if self.url().is_some() { Some("URL".as_ref()) } else { self.db.as_deref() };
        terminal::hint::remember(shown.filter(|_| !is_from_environment), self.tenant.as_ref());
        let file = self.path().ok().filter(|_| self.url().is_none());
        Database { backend, file, tenant: self.tenant.clone() }
    }

    fn url(&self) -> Option<&str> {
        let text = self.db.as_deref()?.to_str()?;
        ["postgres://", "postgresql://"].iter().any(|it| text.starts_with(it)).then_some(text)
    }

    fn path(&self) -> Result<PathBuf> {
        self.db.clone().map_or_else(|| Ok(folders::data()?.join("abide.db")), Ok)
    }

    /// Lends `work` a runtime that reads and answers but runs nothing. It creates no database.
    pub(crate) async fn inspect<T>(
        &self,
        work: impl AsyncFnOnce(&Runtime) -> Result<T>,
    ) -> Result<T> {
        self.open(IfMissing::Empty).await?.lend(Scope::Nothing, work).await
    }
}

impl Database {
    pub(crate) fn store(&self) -> Arc<dyn EventStore> {
        match &self.backend {
            Backend::Sqlite(store) => Arc::new(store.clone()),
            Backend::Postgres(store) => Arc::new(store.clone()),
        }
    }

    /// What the session `id` runs with, if it exists.
    pub(crate) async fn profile(&self, id: &SessionId) -> Result<Option<Arc<Profile>>> {
        Ok(self
            .store()
            .session(&id.within(self.tenant.as_ref()))
            .await?
            .map(|row| row.details.profile))
    }

    /// Begins a runtime of the command line's pool.
    pub(crate) fn runtime(&self, scope: Scope) -> RuntimeBuilder {
        RuntimeBuilder::new(self.store()).pool(POOL).scope(scope).trace_context(W3cContext)
    }

    /// As [`runtime`](Self::runtime), for one that gets its agents and files from `resolver`.
    pub(crate) fn runtime_with(&self, scope: Scope, resolver: &Resolver) -> RuntimeBuilder {
        let resolver = resolver.clone().with_database(self.file.clone());
        self.runtime(scope).files(resolver.clone()).resolver(resolver)
    }

    /// Starts a runtime, and gives its handle on the command's tenant.
    pub(crate) async fn start(&self, builder: RuntimeBuilder) -> Result<Runtime> {
        let runtime = builder.start().await?;
        Ok(self.tenant.iter().try_fold(runtime, |all, tenant| all.tenant(tenant))?)
    }

    /// Lends `work` a runtime, and closes the database afterwards.
    pub(crate) async fn lend<T>(
        self,
        scope: Scope,
        work: impl AsyncFnOnce(&Runtime) -> Result<T>,
    ) -> Result<T> {
        let runtime = self.start(self.runtime_with(scope, &Resolver::default())).await?;
        let result = work(&runtime).await;
        runtime.abort().await;
        self.close_after(result).await
    }

    /// Closes the database. An error in `result` comes before one in closing.
    pub(crate) async fn close_after<T>(self, result: Result<T>) -> Result<T> {
        let closed = match self.backend {
            Backend::Sqlite(store) => store.close().await,
            Backend::Postgres(_) => Ok(()),
        };
        let value = result?;
        closed?;
        Ok(value)
    }
}
