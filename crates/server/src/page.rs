//! Lists, a page at a time.

use std::num::NonZeroUsize;

use abide_runner::{Error, ErrorKind, Seq};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::problem::{Code, Problem};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

/// One page of a list.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub(crate) struct Page<T> {
    /// The entries.
    items: Vec<T>,
    /// The `cursor` of the next page, or null at the end.
    next: Option<String>,
}

impl<T> Page<T> {
    /// A list that is always short enough for one page.
    pub(crate) fn whole(items: Vec<T>) -> Self {
        Self { items, next: None }
    }

    /// Cuts `items` to `limit`. Any beyond that show that there is a next page.
    pub(crate) fn cut<C: ToString>(mut items: Vec<T>, limit: usize, cursor: fn(&T) -> C) -> Self {
        let more = items.len() > limit;
        items.truncate(limit);
        let next = items.last().filter(|_| more).map(|last| cursor(last).to_string());
        Self { items, next }
    }
}

/// The store lists nothing after an entry that is gone, which would look like the list's end.
pub(crate) fn cursor_error(error: Error) -> Problem {
    match error.kind() {
        ErrorKind::NotFound => Problem::new(
            Code::Conflict,
            "the entry that `cursor` names has been deleted; read the list from its start",
        ),
        _ => error.into(),
    }
}

/// The query of a list that is in the order of the log.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Paging {
    /// The `next` of the page before.
    pub(crate) cursor: Option<Seq>,
    #[serde(default)]
    pub(crate) limit: Limit,
}

/// The most entries to return. Default: 100.
#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[schemars(inline)]
pub(crate) struct Limit(#[schemars(range(max = MAX_LIMIT))] Option<NonZeroUsize>);

impl Limit {
    pub(crate) fn get(self) -> Result<usize, Problem> {
        match self.0.map_or(DEFAULT_LIMIT, NonZeroUsize::get) {
            limit @ ..=MAX_LIMIT => Ok(limit),
            _ => Err(Problem::new(
                Code::TooLarge,
                format!("a page has at most {MAX_LIMIT} entries; follow `next` for more"),
            )),
        }
    }
}
