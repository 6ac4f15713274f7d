//! Text that a terminal shows and never obeys.

use std::fmt::Display;

use anstyle::Style;

/// Escaped text, with no terminal sequence in it but our own styles.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub(crate) struct Safe(String);

impl Safe {
    pub(crate) fn styled(style: Style, text: impl Display) -> Self {
        Self::default().with(style, text)
    }

    pub(crate) fn plain(self, text: impl Display) -> Self {
        self.with(Style::new(), text)
    }

    pub(crate) fn with(mut self, style: Style, text: impl Display) -> Self {
        self.0 += &format!("{style}{}{style:#}", escape(&text.to_string()));
        self
    }

    pub(crate) fn then(mut self, next: Self) -> Self {
        self.0 += &next.0;
        self
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl<T: AsRef<str>> From<T> for Safe {
    fn from(text: T) -> Self {
        Self(escape(text.as_ref()))
    }
}

/// Controls, and the marks that reorder what follows them.
pub(super) fn is_active(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_active(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_shown_and_ordinary_text_is_kept() {
        let shown = |text: &str| Safe::from(text).0;
        assert_eq!(shown("é\t日本\r\n\\n"), "é\t日本\n\\n");
        assert_eq!(shown("\x1b[2J\x07a\rb"), r"\u{1b}[2J\u{7}a\rb");
        assert_eq!(shown("\u{9b}1m\u{202e}\x7f"), r"\u{9b}1m\u{202e}\u{7f}");
    }
}
