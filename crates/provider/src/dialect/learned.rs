//! Corrects a dialect from a server's refusal, so that a wrong guess cannot fail every request of
//! a session. What is learned lasts as long as the process.

use std::{
    collections::HashMap,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use abide_schema::FailureKind;
use reqwest::Url;

use super::{Dialect, Feature};
use crate::{Protocol, fault::Fault, model::Model};

const MAX_MODELS: usize = 1024;
/// An error can name a field for other reasons, as when it quotes the whole request.
const UNKNOWN_FIELD_WORDS: &[&str] = &[
    "unsupported",
    "not supported",
    "does not support",
    "unrecognized",
    "unknown field",
    "unknown name",
    "unknown parameter",
    "unexpected field",
    "unexpected keyword",
    "not permitted",
    "not allowed",
    "extra_forbidden",
    "extra parameters",
];

/// How an error shows that a feature has the wrong value.
enum Sign {
    /// It refuses the field with this name.
    Field(&'static str),
    /// It has any of these.
    Words(&'static [&'static str]),
}

/// Each feature, the value that it should have, and the sign of that.
const CORRECTIONS: &[(Feature, bool, Sign)] = &[
    (Feature::ShortCallIds, true, Sign::Words(&["length of 9", "with length 9"])),
    (
        Feature::StrictRoles,
        true,
        Sign::Words(&["after role 'tool'", "must alternate", "successive user"]),
    ),
    (Feature::ReasoningWithTools, false, Sign::Words(&["tools with reasoning"])),
    // The field is named both by a server that wants it and by one that does not know it.
    (Feature::MaxCompletionTokens, true, Sign::Field("max_completion_tokens")),
    (Feature::MaxCompletionTokens, false, Sign::Field("max_completion_tokens")),
    (Feature::StreamOptions, false, Sign::Field("stream_options")),
    (Feature::CacheControl, false, Sign::Field("cache_control")),
    (
        Feature::StructuredOutput,
        false,
        Sign::Words(&[
            "response_format",
            "json_schema",
            "text.format",
            "output_config",
            "output_format",
            "output format",
            "structured output",
            "too complex",
            "grammar",
        ]),
    ),
];

type Table = HashMap<(Url, String), Dialect>;

pub(super) fn dialect(model: &Model) -> Dialect {
    table().get(&key(model)).copied().unwrap_or_default()
}

/// Makes `fault` transient if the next request will be without its cause. `sent` is the dialect
/// of the request that failed.
pub(crate) fn learn(model: &Model, sent: Dialect, mut fault: Fault) -> Fault {
    use FailureKind::{InvalidRequest, Transient, Unknown};

    // A chat template's refusal comes as a 500 from some servers.
    if !matches!(fault.kind, InvalidRequest | Transient | Unknown) {
        return fault;
    }
    let text = fault.servers_words().to_lowercase();
    let mut configured = model.options.dialect;
    for (feature, value, sign) in CORRECTIONS {
        if sent.has(*feature) != *value
            && configured.field(*feature).is_none()
            && applies(*feature, model.protocol)
            && sign.is_in(&text)
            && record(model, *feature, *value)
        {
            fault.kind = Transient;
            fault.retry_after = Some(Duration::ZERO);
            return fault.advice("The next request is adapted to that.");
        }
    }
    fault
}

fn applies(feature: Feature, protocol: Protocol) -> bool {
    match feature {
        Feature::StructuredOutput => true,
        Feature::CacheControl => protocol != Protocol::OpenAi,
        _ => protocol == Protocol::OpenAiChat,
    }
}

/// Whether the feature now has this value. The first correction stands, so a server that refuses
/// both values is not asked for ever.
fn record(model: &Model, feature: Feature, value: bool) -> bool {
    let key = key(model);
    let mut table = table();
    if table.len() >= MAX_MODELS && !table.contains_key(&key) {
        // Forgetting costs each model one more refusal.
        table.clear();
    }
    *table.entry(key).or_default().field(feature).get_or_insert(value) == value
}

impl Sign {
    fn is_in(&self, text: &str) -> bool {
        let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
        match self {
            Self::Field(name) => text.contains(name) && says(UNKNOWN_FIELD_WORDS),
            Self::Words(words) => says(words),
        }
    }
}

fn key(model: &Model) -> (Url, String) {
    (model.server.url.clone(), model.name.clone())
}

fn table() -> MutexGuard<'static, Table> {
    static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}
