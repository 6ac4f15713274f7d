//! Chat Completions, as OpenAI and the many compatible servers speak it.

mod calls;
mod reasoning;
mod request;
mod stream;
mod strict;

use abide_domain::ProviderRequest;

use crate::{
    Dialect,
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
        dialect: Dialect,
        request: &ProviderRequest,
        history: History,
    ) -> Result<Vec<u8>, Fault> {
        request::body(model, dialect, request, history).encode(model)
    }

    fn decoder(&self, model: &Model, _: &History) -> Box<dyn Decoder> {
        Box::new(stream::Chunks::new(model))
    }
}
