//! Git repositories that the model may read beside the session's own directory.

mod checkout;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use abide_domain::ports::{BoxError, ContextSource};
use abide_schema::Profile;
use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use serde::Deserialize;

use crate::{Secrets, name};

const PARALLEL_REFRESHES: usize = 4;

/// One reference repository.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Reference {
    /// A URL or an absolute path that git can fetch from.
    pub remote: String,
    /// Without one, the remote's default branch.
    pub branch: Option<String>,
    /// Tells the model what it is good for.
    pub description: Option<String>,
}

impl Reference {
    /// The default branch of `remote`.
    pub fn new(remote: impl Into<String>) -> Self {
        Self { remote: remote.into(), branch: None, description: None }
    }

    /// Another branch.
    #[must_use]
    pub fn with_branch(mut self, branch: impl Into<String>) -> Self {
        self.branch = Some(branch.into());
        self
    }

    fn check(&self) -> Result<(), String> {
        let is_plain = |text: &str| {
            !text.is_empty() && !text.starts_with('-') && !text.contains(char::is_control)
        };
        if !is_plain(&self.remote) || !(self.remote.contains(':') || self.remote.starts_with('/')) {
            return Err("`remote` must be a git URL or an absolute path".into());
        }
        // These would make a refspec of it.
        let is_branch = |text: &str| is_plain(text) && !text.contains([':', '*', '^', '~', ' ']);
        if !self.branch.as_deref().is_none_or(is_branch) {
            return Err("`branch` must be the name of one branch".into());
        }
        Ok(())
    }
}

/// What is wrong with a reference repository. Refreshing again is always safe.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("reference repository `{name}`: {reason}")]
#[non_exhaustive]
pub struct ReferenceError {
    /// The repository's name.
    pub name: String,
    /// What went wrong.
    pub reason: String,
}

/// Reference repositories and their checkouts.
///
/// Give its [`roots`](Self::roots) to [`Builtins::read_only`](crate::Builtins::read_only). As a
/// [`ContextSource`] it lists those that are checked out.
#[derive(Debug, Clone)]
pub struct References(BTreeMap<String, (Reference, PathBuf)>);

impl References {
    /// Places the named `references` in the folder `cache`. Nothing is fetched yet.
    pub fn new(
        cache: impl AsRef<Path>,
        references: impl IntoIterator<Item = (String, Reference)>,
    ) -> Result<Self, ReferenceError> {
        let place = |(name, reference): (String, Reference)| {
            let folder = name::check(&name)
                .and_then(|()| reference.check())
                .and_then(|()| std::path::absolute(&cache).map_err(|error| error.to_string()));
            // Each branch has a checkout of its own, and so has "no branch".
            let branch = reference.branch.as_deref().unwrap_or_default();
            let source = name::fingerprint(&format!("{}\n{branch}", reference.remote));
            match folder.map(|cache| cache.join(format!("{name}-{source}"))) {
                Ok(folder) => Ok((name, (reference, folder))),
                Err(reason) => Err(ReferenceError { name, reason }),
            }
        };
        references.into_iter().map(place).collect::<Result<_, _>>().map(Self)
    }

    /// Where the checkouts are, or will be, in the order of their names.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        self.0.values().map(|(_, folder)| folder.as_path())
    }

    /// Clones or updates each one, and returns the failures. One that fails keeps the checkout
    /// that it had. Sessions need not wait for this, and it may be dropped at any point.
    pub async fn refresh(&self, secrets: &Secrets) -> Vec<ReferenceError> {
        let refresh = |(name, (reference, folder)): (String, (Reference, PathBuf))| async move {
            let error = checkout::refresh(&reference, &folder, secrets).await.err()?;
            Some(ReferenceError { name, reason: error.to_string() })
        };
        let outcomes = stream::iter(self.0.clone()).map(refresh).buffered(PARALLEL_REFRESHES);
        outcomes.filter_map(std::future::ready).collect().await
    }
}

#[async_trait]
impl ContextSource for References {
    fn key(&self) -> &str {
        "references"
    }

    async fn read(&self, _: &Profile) -> Result<Option<String>, BoxError> {
        let mut list = String::new();
        for (name, (reference, folder)) in self.0.iter().filter(|(_, (_, folder))| folder.is_dir())
        {
            list += &format!("\n- {name}");
            list.extend(reference.branch.iter().map(|branch| format!(" (branch {branch})")));
            list += &format!(" at {}", folder.display());
            list.extend(reference.description.iter().map(|text| format!(": {text}")));
        }
        let heading = "Reference repositories, which you can read and search but not change:";
        Ok((!list.is_empty()).then(|| format!("{heading}{list}")))
    }
}
