//! OpenAI Responses, without state on the server: every request carries its whole history.

mod output;
mod request;
mod stream;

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

pub(crate) struct Responses;

impl Wire for Responses {
    fn path(&self) -> &'static str {
        "responses"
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
        _: &Model,
        _: Dialect,
        history: History,
        prefix: &mut Prefix,
    ) -> Result<(), Fault> {
        prefix.entries.extend(&request::input(history, &mut prefix.ids))
    }

    fn decoder(&self, model: &Model, _: &History) -> Box<dyn Decoder> {
        Box::new(stream::Events::new(model))
    }
}
