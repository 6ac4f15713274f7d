//! OpenAI Responses, without state on the server: every request carries its whole history.

mod output;
mod request;
mod stream;

use abide_domain::ProviderRequest;

use crate::{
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
        request: &ProviderRequest,
        history: History,
    ) -> Result<Vec<u8>, Fault> {
        request::body(model, request, history).encode(model)
    }

    fn decoder(&self, model: &Model) -> Box<dyn Decoder> {
        Box::new(stream::Events::new(model))
    }
}
