//! Lists, a page at a time.

use std::num::NonZeroUsize;

use abide_runner::{Error, ErrorKind, Seq};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::problem::{Code, Problem};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
/// A page ends with the entry that brings it to this size.
pub(crate) const MAX_BYTES: usize = 4 << 20;

/// One page of a list.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub(crate) struct Page<T> {
    /// The entries.
    items: Vec<T>,
    /// The `cursor` of the next page, or null at the end.
    next: Option<String>,
}

impl<T: Serialize> Page<T> {
    /// A list that is always short enough for one page.
    pub(crate) fn whole(items: Vec<T>) -> Self {
        Self { items, next: None }
    }

    /// Cuts `items` to `limit`, and to [`MAX_BYTES`]. Any beyond that show that there is a next page.
    pub(crate) fn cut<C: ToString>(items: Vec<T>, limit: usize, cursor: fn(&T) -> C) -> Self {
        let mut page = PageBuilder::new(limit);
        let has_more = items.into_iter().any(|item| !page.push(item));
        page.finish(has_more, cursor)
    }

    /// A page of `items`, which a reader has already bounded in bytes. It may have `stopped_early`.
    pub(crate) fn read<C: ToString>(
        mut items: Vec<T>,
        limit: usize,
        stopped_early: bool,
        cursor: fn(&T) -> C,
    ) -> Self {
        let has_more = stopped_early || items.len() > limit;
        items.truncate(limit);
        let next = items.last().filter(|_| has_more).map(|last| cursor(last).to_string());
        Self { items, next }
    }
}

/// A page that entries are still being added to.
pub(crate) struct PageBuilder<T> {
    items: Vec<T>,
    limit: usize,
    bytes: usize,
}

impl<T: Serialize> PageBuilder<T> {
    pub(crate) fn new(limit: usize) -> Self {
        Self { items: Vec::new(), limit, bytes: 0 }
    }

    /// Returns false, and drops the entry, if the page was full.
    pub(crate) fn push(&mut self, item: T) -> bool {
        let has_room = self.items.len() < self.limit && self.bytes < MAX_BYTES;
        if has_room {
            // An entry that cannot be written fails the response later.
            self.bytes += serde_json::to_vec(&item).map_or(0, |json| json.len());
            self.items.push(item);
        }
        has_room
    }

    pub(crate) fn finish<C: ToString>(self, has_more: bool, cursor: fn(&T) -> C) -> Page<T> {
        Page::read(self.items, self.limit, has_more, cursor)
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

/// The most entries to return. Default: 100. A page of large entries has fewer, so follow `next`.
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
