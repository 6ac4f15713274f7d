//! The result of a search.

use std::ops::ControlFlow;

/// The lines that a search found, up to a limit.
pub(super) struct Findings {
    text: String,
    count: usize,
    limit: usize,
}

impl Findings {
    pub(super) fn new(limit: usize) -> Self {
        Self { text: String::new(), count: 0, limit }
    }

    pub(super) fn push(&mut self, line: &str) {
        self.count += 1;
        if self.count <= self.limit {
            self.text.extend([line, "\n"]);
        }
    }

    /// Breaks once it is known that there is more than fits.
    pub(super) fn flow(&self) -> ControlFlow<()> {
        if self.count > self.limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub(super) fn finish(self, notes: &str) -> String {
        let Self { text, count, limit } = self;
        match count {
            0 => format!(
                "[no matches; what git ignores is searched only if `path` names it]\n{notes}"
            ),
            _ if count > limit => {
                format!("{text}[only the first {limit}: narrow the search]\n{notes}")
            }
            _ => text + notes,
        }
    }
}
