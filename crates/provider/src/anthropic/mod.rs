//! Anthropic Messages.

mod postponed;
mod request;
mod stream;

use abide_domain::ProviderRequest;
use reqwest::{RequestBuilder, header::HeaderValue};
use secrecy::ExposeSecret;

use crate::{
    Dialect,
    attachments::ImageLimits,
    body::Frame,
    fault::Fault,
    history::History,
    model::Model,
    prefix::Prefix,
    wire::{Decoder, Wire},
};

const DEFAULT_VERSION: &str = "2023-06-01";

pub(crate) struct Messages;

impl Wire for Messages {
    fn path(&self) -> &'static str {
        "messages"
    }

    fn image_limits(&self) -> ImageLimits {
        ImageLimits { encoded_bytes: 5 << 20, side: 8000 }
    }

    fn headers(&self, model: &Model, mut post: RequestBuilder) -> RequestBuilder {
        let options = &model.options;
        if let Some(key) = model.server.key.as_ref().map(ExposeSecret::expose_secret) {
            if model.server.has_bearer_token() {
                post = post.bearer_auth(key);
            } else if let Ok(mut key) = HeaderValue::from_str(key) {
                // A key is printable ASCII, so it is always a valid header.
                key.set_sensitive(true);
                post = post.header("x-api-key", key);
            }
        }
        if !options.betas.is_empty() {
            post = post.header("anthropic-beta", options.betas.join(","));
        }
        post.header("anthropic-version", options.api_version.as_deref().unwrap_or(DEFAULT_VERSION))
    }

    fn frame(
        &self,
        model: &Model,
        dialect: Dialect,
        request: &ProviderRequest,
        has_calls: bool,
    ) -> Frame {
        request::frame(model, dialect, request, has_calls)
    }

    fn extend(
        &self,
        model: &Model,
        _: Dialect,
        history: History,
        prefix: &mut Prefix,
    ) -> Result<(), Fault> {
        prefix.entries.extend(&request::messages(model, history))
    }

    fn decoder(&self, _: &Model, history: &History) -> Box<dyn Decoder> {
        Box::new(stream::Events::new(history))
    }
}
