//! A model's context window, from the catalogue that is bundled with genai-prices.

use genai_prices::{Calculator, PriceRequest, Usage};

use crate::model::Model;

/// The largest default in each family, and the default of a member that the catalogue lacks. A
/// larger window makes each request of a long session dearer, so a user has to ask for it.
const LARGEST_DEFAULTS: &[(&str, u64)] =
    &[("claude-", 200_000), ("gpt-5", 272_000), ("gpt-4.1", 1_000_000), ("gpt-4o", 128_000)];

pub(crate) fn default_for(model: &Model) -> Option<u64> {
    let name = model.bare_name();
    let family = LARGEST_DEFAULTS.iter().find(|(family, _)| name.starts_with(family));
    let listed = listed_at_host(model).or_else(|| listed_by_maker(&name));
    listed.into_iter().chain(family.map(|(_, window)| *window)).min()
}

/// A host may serve a model with less than its maker's window.
fn listed_at_host(model: &Model) -> Option<u64> {
    let url = Some(&model.server.url).filter(|url| url.scheme() == "https")?;
    listed(&PriceRequest::new(&model.name, &Usage::new()).with_provider_api_url(url.as_str()))
}

/// A single word, such as `local`, is a user's own name for a model, and not worth the time and
/// memory that loading the catalogue takes.
fn listed_by_maker(name: &str) -> Option<u64> {
    if name.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return None;
    }
    listed(&PriceRequest::new(name, &Usage::new()))
}

/// The catalogue matches a name's aliases and dates only when it is asked for a price.
fn listed(request: &PriceRequest<'_>) -> Option<u64> {
    let catalogue = Calculator::bundled();
    let found = catalogue.calculate(request).ok()?;
    let provider = catalogue.providers().find(|provider| provider.id() == found.provider_id)?;
    provider.models().find(|model| model.id() == found.model_id)?.context_window()
}
