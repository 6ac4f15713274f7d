use std::env::consts::{ARCH, OS};

use abide_domain::ports::{BoxError, ContextSource};
use abide_schema::Profile;
use async_trait::async_trait;

/// Tells the model the session's directory and the platform.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Environment;

impl Environment {
    /// The source.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl ContextSource for Environment {
    fn key(&self) -> &str {
        "environment"
    }

    async fn read(&self, session: &Profile) -> Result<Option<String>, BoxError> {
        let directory = session.setup.directory.as_ref();
        let directory = directory.map(|path| format!("Working directory: {}\n", path.display()));
        Ok(Some(format!("{}Platform: {OS} ({ARCH})", directory.unwrap_or_default())))
    }
}
