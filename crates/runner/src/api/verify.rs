//! Comparing the projections with a replay of the log, and replacing them with one.

use abide_domain::{
    Rebuild,
    ports::{Extent, StoreError},
    projection::{Change, Projections},
};
use abide_schema::{Seq, SessionId};

use crate::{Error, Runtime, Session};

const PAGE: usize = 256;
/// How often a rebuild starts again because the session has moved on.
const MAX_RACES: usize = 8;

/// The result of going through every session of a store. A tenant's handle goes through only its own.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audit {
    /// How many sessions there were.
    pub sessions: usize,
    /// The [keys](abide_schema::Profile::key) of those with something wrong.
    pub findings: Vec<(SessionId, Finding)>,
}

/// What is wrong with one session.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Finding {
    /// These tables differ from what its log says. A rebuild repairs them.
    #[error("these tables differ from the log: {}", tables.join(", "))]
    #[non_exhaustive]
    Differs {
        /// Their names, for people to read.
        tables: Vec<&'static str>,
    },
    /// It could not be checked or rebuilt.
    #[error(transparent)]
    Failed(Error),
}

impl Runtime {
    /// Replays every log, and compares the result with the stored projections. It changes nothing,
    /// and is safe while sessions run.
    pub async fn verify(&self) -> Result<Audit, Error> {
        self.audit(|session| async move { session.verify().await }).await
    }

    /// Replaces every session's projections with a replay of its log. Claims are left alone, and no
    /// commit hook runs.
    pub async fn rebuild(&self) -> Result<Audit, Error> {
        self.audit(|session| async move { session.rebuild().await.map(|()| None) }).await
    }

    /// One session's fault does not stop the others.
    async fn audit<Fut>(&self, visit: impl Fn(Session) -> Fut) -> Result<Audit, Error>
    where
        Fut: Future<Output = Result<Option<Finding>, Error>>,
    {
        let shared = &self.shared;
        let mut audit = Audit::default();
        let mut after = None;
        loop {
            let page = shared.store.logs(after.as_ref(), PAGE).await?;
            for id in page.iter().filter(|key| self.tenants.contains(key.tenant().as_ref())) {
                let finding = match visit(Session::at(self, id.clone())).await {
                    Err(Error::NoSession(_)) => continue,
                    result => result.unwrap_or_else(|error| Some(Finding::Failed(error))),
                };
                audit.sessions += 1;
                audit.findings.extend(finding.map(|finding| (id.clone(), finding)));
            }
            if page.len() < PAGE {
                return Ok(audit);
            }
            after = page.last().cloned();
        }
    }
}

impl Session {
    /// How its stored projections differ from a replay of its log, if they do.
    pub async fn verify(&self) -> Result<Option<Finding>, Error> {
        let extent = self.log().extent().await?;
        let (length, stored) = self.store().projections(self.key()).await?;
        let mut replayed = Projections::default();
        let (_, changes) = self.project(length).await?;
        changes.into_iter().for_each(|change| replayed.apply(change));
        self.log().confirm(extent).await?;
        let tables = replayed.differences(&stored);
        Ok((!tables.is_empty()).then_some(Finding::Differs { tables }))
    }

    /// Replaces its projections with a replay of its log.
    pub async fn rebuild(&self) -> Result<(), Error> {
        for _ in 0..MAX_RACES {
            let extent = self.log().extent().await?;
            let (length, changes) = self.project(Seq::MAX).await?;
            match self.store().rebuild(self.key(), Extent { length, ..extent }, &changes).await {
                Err(StoreError::Conflict) => {}
                result => return Ok(result?),
            }
        }
        Err(StoreError::Conflict.into())
    }

    /// The rows that up to `limit` events give, and how many events that was.
    async fn project(&self, limit: Seq) -> Result<(Seq, Vec<Change>), Error> {
        let mut rebuild = Rebuild::new(self.key().clone());
        let feed = |event: abide_domain::Event| {
            if event.seq < limit {
                rebuild.feed(&event);
            }
        };
        self.log().read(0, feed).await?;
        Ok((rebuild.length(), rebuild.finish()))
    }
}
