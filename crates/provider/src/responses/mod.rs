//! OpenAI Responses, without state on the server: every request carries its whole history.

mod request;
mod stream;

use abide_domain::ProviderRequest;

use crate::{
    history::History,
    model::Model,
    wire::{Decoder, Object, Wire},
};

pub(crate) struct Responses;

impl Wire for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn body(&self, model: &Model, request: &ProviderRequest, history: History) -> Object {
        request::body(model, request, history)
    }

    fn decoder(&self, model: &Model) -> Box<dyn Decoder> {
        Box::new(stream::Events::new(model))
    }
}
