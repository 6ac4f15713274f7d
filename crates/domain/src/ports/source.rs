use abide_schema::Profile;
use async_trait::async_trait;

use super::BoxError;

/// Text that the model should know, such as the date or a project's instructions.
///
/// It is read before every step. Its first value is frozen into the system prompt, and later
/// changes are appended as messages, so that the provider's cache stays warm.
#[async_trait]
pub trait ContextSource: Send + Sync + 'static {
    /// Names the source among the others.
    fn key(&self) -> &str;

    /// The current text, or `None` if there is nothing to say. On an error the last value stands.
    async fn read(&self, session: &Profile) -> Result<Option<String>, BoxError>;
}
