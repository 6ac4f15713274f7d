//! OpenAI Responses, without state on the server: every request carries its whole history.

mod output;
mod request;
mod stream;

use abide_domain::ProviderRequest;

use crate::{
    Dialect,
    fault::Fault,
    history::History,
    model::Model,
    wire::{Decoder, Wire},
};

pub(crate) struct Responses;

impl Wire for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn body(
        &self,
        model: &Model,
        dialect: Dialect,
        request: &ProviderRequest,
        history: History,
    ) -> Result<Vec<u8>, Fault> {
        request::body(model, dialect, request, history).encode(model)
    }

    fn decoder(&self, model: &Model, _: &History) -> Box<dyn Decoder> {
        Box::new(stream::Events::new(model))
    }
}
