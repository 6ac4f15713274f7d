//! Running a failed turn again.

use abide_domain::Action;
use abide_schema::PromptId;
use futures_util::future::BoxFuture;

use crate::{Error, Receipt, Session};

/// A retry about to be asked for. Await it for its [`Receipt`].
#[derive(Debug)]
#[must_use = "the turn is retried only when this is awaited"]
pub struct Retry {
    session: Session,
    id: Option<String>,
}

impl Retry {
    pub(crate) fn new(session: Session) -> Self {
        Self { session, id: None }
    }

    /// Its idempotency key. The same id gives the same receipt, however often it is sent. It must
    /// differ from the ids of the session's prompts.
    pub fn id(self, id: impl AsRef<str>) -> Self {
        Self { id: Some(id.as_ref().to_owned()), ..self }
    }

    async fn send(self) -> Result<Receipt, Error> {
        let id = match self.id {
            Some(id) => id.parse()?,
            None => PromptId::from_bits((self.session.runtime.shared.entropy)()),
        };
        Receipt::admit(self.session, id.clone(), Action::Retry(id).into()).await
    }
}

impl IntoFuture for Retry {
    type Output = Result<Receipt, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}
