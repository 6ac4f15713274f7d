//! Chat Completions, as OpenAI and the many compatible servers speak it.

mod calls;
mod reasoning;
mod request;
mod stream;

use abide_domain::ProviderRequest;

use crate::{
    fault::Fault,
    history::History,
    model::Model,
    wire::{Decoder, Wire},
};

pub(crate) struct Completions;

impl Wire for Completions {
    fn path(&self) -> &'static str {
        "chat/completions"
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
        Box::new(stream::Chunks::new(model))
    }
}
