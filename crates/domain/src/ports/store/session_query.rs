//! Which sessions a list has, and in which order.

use std::{cmp::Reverse, collections::BTreeMap};

use abide_schema::{Profile, SessionId, Status, Timestamp};

use super::Tenants;

/// The order of a list of sessions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SessionOrder {
    /// The one that the store got last comes first.
    #[default]
    Created,
    /// The one with the latest event comes first. Those of one time are in reverse byte order of
    /// their ids.
    Updated,
}

/// Which sessions to list. Every filter that is set must hold. The default is the first 100.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionQuery {
    /// Whose sessions a store lists. `Runtime::sessions` ignores it, and lists its own tenant's.
    pub tenants: Tenants,
    /// Only those of this status.
    pub status: Option<Status>,
    /// Only those whose last event is older than this.
    pub updated_before: Option<Timestamp>,
    /// Only those that have all these attributes. A store may give others too, or ignore this: the
    /// runner leaves them out.
    pub attributes: BTreeMap<String, String>,
    /// Only those that have this in their id or title, in any case. A store may give others too, or
    /// ignore this: the runner leaves them out.
    pub text: Option<String>,
    /// Their order. A store is asked for [`SessionOrder::Updated`] only if it has
    /// [`Capability::UpdatedOrder`](super::Capability::UpdatedOrder).
    pub order: SessionOrder,
    /// Only those that come after this one in the list. If it does not exist and has no
    /// [`after_updated`](field@Self::after_updated), there are none.
    pub after: Option<SessionId>,
    /// In [`SessionOrder::Updated`], the time that [`after`](field@Self::after) had when it was
    /// listed, since it may have moved. The runner gives a store its present time in place of none.
    pub after_updated: Option<Timestamp>,
    /// The most to return.
    pub limit: usize,
}

impl Default for SessionQuery {
    fn default() -> Self {
        Self {
            tenants: Tenants::default(),
            status: None,
            updated_before: None,
            attributes: BTreeMap::new(),
            text: None,
            order: SessionOrder::Created,
            after: None,
            after_updated: None,
            limit: 100,
        }
    }
}

impl SessionQuery {
    /// Sets [`status`](field@Self::status).
    #[must_use]
    pub fn status(self, status: impl Into<Option<Status>>) -> Self {
        Self { status: status.into(), ..self }
    }

    /// Sets [`updated_before`](field@Self::updated_before).
    #[must_use]
    pub fn updated_before(self, updated_before: impl Into<Option<Timestamp>>) -> Self {
        Self { updated_before: updated_before.into(), ..self }
    }

    /// Adds to [`attributes`](field@Self::attributes).
    #[must_use]
    pub fn attribute(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.attributes.insert(key.into(), value.into());
        self
    }

    /// Sets [`text`](field@Self::text).
    #[must_use]
    pub fn text(self, text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..self }
    }

    /// Sets [`order`](field@Self::order).
    #[must_use]
    pub fn order(self, order: SessionOrder) -> Self {
        Self { order, ..self }
    }

    /// Sets [`after`](field@Self::after).
    #[must_use]
    pub fn after(self, after: impl Into<Option<SessionId>>) -> Self {
        Self { after: after.into(), after_updated: None, ..self }
    }

    /// Sets [`after`](field@Self::after) and [`after_updated`](field@Self::after_updated).
    #[must_use]
    pub fn after_updated(self, after: SessionId, time: Timestamp) -> Self {
        Self { after: Some(after), after_updated: Some(time), ..self }
    }

    /// Sets [`limit`](field@Self::limit).
    #[must_use]
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// What a session's [`search_text`] must contain, if anything.
    pub fn wanted_text(&self) -> Option<String> {
        self.text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(fold_case)
    }

    /// Whether the session with this title has the attributes and the text that are asked for.
    pub fn matches(&self, session: &Profile, title: Option<&str>) -> bool {
        self.attributes.iter().all(|(key, value)| session.attributes.get(key) == Some(value))
            && self.wanted_text().is_none_or(|text| search_text(session, title).contains(&text))
    }

    /// Sorts `sessions` and keeps the requested page, for [`SessionOrder::Updated`]. `place` gives
    /// the time and the id of one.
    #[doc(hidden)]
    pub fn keep_latest<T>(&self, sessions: &mut Vec<T>, place: fn(&T) -> (Timestamp, SessionId)) {
        if let Some(after) = self.after_updated.zip(self.after.clone()) {
            sessions.retain(|session| place(session) < after);
        }
        sessions.sort_by_cached_key(|session| Reverse(place(session)));
        sessions.truncate(self.limit);
    }
}

/// What a [search](field@SessionQuery::text) looks through: a session's id and title, in one case.
pub fn search_text(session: &Profile, title: Option<&str>) -> String {
    fold_case(&format!("{} {}", session.id, title.unwrap_or_default()))
}

/// Each letter is folded alone, so that a part of a text folds as it does within the whole.
fn fold_case(text: &str) -> String {
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(text: &str, title: &str) -> bool {
        let session = Profile::new("Ticket-7".parse().unwrap(), "pool");
        SessionQuery::default().text(text).matches(&session, Some(title))
    }

    #[test]
    fn a_search_finds_any_part_of_the_id_or_the_title_in_any_case() {
        assert!(finds("icket-7", "") && finds("TICKET", "") && finds(" ", ""));
        assert!(finds(" fund ORDER ", "Refund order 7"));
        assert!(
            finds("привет", "Привет") && finds("STRASSE", "Straße") && finds("ΟΔΟΣ", "οδοσήμανση")
        );
        assert!(
            !finds("order 8", "Refund order 7") && !finds("%", "Refund") && !finds("_", "Refund")
        );
    }
}
