//! What the model is sent: the active messages, context sources, summaries and the request.

pub(crate) mod active;
pub(crate) mod request;
pub(crate) mod sources;
pub(crate) mod summary;
pub(crate) mod tokens;
pub(crate) mod transcript;
