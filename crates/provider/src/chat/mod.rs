//! Chat Completions, as OpenAI and the many compatible servers speak it.

mod calls;
mod reasoning;
mod request;
mod stream;
mod strict;

use abide_domain::ProviderRequest;

use crate::{
    Dialect,
    body::Frame,
    fault::Fault,
    history::History,
    model::Model,
    prefix::Prefix,
    wire::{Decoder, Wire},
};

pub(crate) struct Completions;

impl Wire for Completions {
    fn path(&self) -> &'static str {
        "chat/completions"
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
        dialect: Dialect,
        history: History,
        prefix: &mut Prefix,
    ) -> Result<(), Fault> {
        prefix.entries.extend(&request::messages(model, dialect, history, &mut prefix.ids))
    }

    fn decoder(&self, model: &Model, _: &History) -> Box<dyn Decoder> {
        Box::new(stream::Chunks::new(model))
    }
}
