use std::sync::Arc;

use abide_schema::{ProviderError, StreamItem, Timestamp, Usage};
use futures_util::{future::BoxFuture, stream::BoxStream};

use super::Blobs;
use crate::ProviderRequest;

/// A response. It ends at its first error, and dropping it cancels the request.
pub type ResponseStream = BoxStream<'static, Result<StreamItem, ProviderError>>;

/// The bytes of a request, once they have been built.
pub type PendingBody = BoxFuture<'static, Result<Vec<u8>, ProviderError>>;

/// One model behind one protocol.
///
/// An adapter translates and classifies. It never retries: the domain does, in the log.
pub trait Provider: Send + Sync + 'static {
    /// The protocol and model, such as `anthropic/claude-haiku-4-5`. Opaque data is stored under
    /// this name and is sent back only to a provider of the same name.
    fn origin(&self) -> &str;

    /// The model's context window in tokens, if it is known.
    fn context_window(&self) -> Option<u64> {
        None
    }

    /// What one response costs at this time, in millionths of a US dollar. By default that is unknown.
    /// It must be quick, and depend only on its arguments.
    fn cost_micros(&self, _usage: &Usage, _time: Timestamp) -> Option<u64> {
        None
    }

    /// Whether it sends a conversation's PDFs. By default it does not, and gets notes in their place.
    fn takes_pdfs(&self) -> bool {
        false
    }

    /// Sends `request` once. `blobs` has the bytes of its images and PDFs.
    fn stream(&self, request: ProviderRequest, blobs: Arc<dyn Blobs>) -> ResponseStream;

    /// The body that [`stream`](Self::stream) would send, which holds no key. It sends nothing. By
    /// default a provider cannot tell.
    fn request_body(
        &self,
        _request: ProviderRequest,
        _blobs: Arc<dyn Blobs>,
    ) -> Option<PendingBody> {
        None
    }
}

impl<P: Provider + ?Sized> Provider for Arc<P> {
    fn origin(&self) -> &str {
        (**self).origin()
    }

    fn context_window(&self) -> Option<u64> {
        (**self).context_window()
    }

    fn cost_micros(&self, usage: &Usage, time: Timestamp) -> Option<u64> {
        (**self).cost_micros(usage, time)
    }

    fn takes_pdfs(&self) -> bool {
        (**self).takes_pdfs()
    }

    fn stream(&self, request: ProviderRequest, blobs: Arc<dyn Blobs>) -> ResponseStream {
        (**self).stream(request, blobs)
    }

    fn request_body(&self, request: ProviderRequest, blobs: Arc<dyn Blobs>) -> Option<PendingBody> {
        (**self).request_body(request, blobs)
    }
}
