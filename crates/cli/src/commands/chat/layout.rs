//! How an entry looks on the screen. Only a few rows are drawn, however long it is.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::wrap::TAB;
use crate::{
    terminal::{Safe, style},
    view::count,
};

const CONTINUED: &str = "… ";
/// How much text on each side of the cursor is laid out.
const WINDOW_BYTES: usize = 4096;
const ECHO_LINES: usize = 20;

/// Rows that each fit the terminal's width, so that it breaks none of them.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Layout {
    /// Already escaped.
    pub(super) rows: Vec<String>,
    pub(super) cursor_row: usize,
    pub(super) cursor_column: usize,
}

impl Layout {
    /// At most `height` rows around the cursor, which is between `before` and `after`.
    pub(super) fn new(
        prompt: &str,
        (before, after): (&str, &str),
        width: usize,
        height: usize,
    ) -> Self {
        // The window moves in large steps, so that rows do not shift with every key.
        let start = before.len().saturating_sub(WINDOW_BYTES) / WINDOW_BYTES * WINDOW_BYTES;
        let mut rows = Rows { done: Vec::new(), last: String::new(), column: 0, width };
        rows.push(if start == 0 { prompt } else { CONTINUED });
        rows.push(&before[before.floor_char_boundary(start)..]);
        let cursor_row = rows.done.len();
        let cursor_column = rows.column;
        rows.push(&after[..after.floor_char_boundary(WINDOW_BYTES)]);

        let mut rows = rows.done.into_iter().chain([rows.last]).collect::<Vec<_>>();
        let hidden = cursor_row.saturating_sub(height / 2).min(rows.len().saturating_sub(height));
        rows.drain(..hidden);
        rows.truncate(height);
        Self { rows, cursor_row: cursor_row - hidden, cursor_column }
    }
}

/// What stays on the screen of an entry that was sent.
pub(super) fn echo(prompt: &str, text: &str) -> Safe {
    let start = &text[..text.floor_char_boundary(WINDOW_BYTES)];
    let start = String::from_iter(start.split_inclusive('\n').take(ECHO_LINES));
    let shown = Safe::from(prompt).plain(start.trim_end().replace('\n', &format!("\n{CONTINUED}")));
    if start.len() == text.len() {
        return shown;
    }
    let lines = count(text.lines().count(), "line");
    shown.with(style::FAINT, format!("\n[{lines} and {} bytes in all]", text.len()))
}

struct Rows {
    done: Vec<String>,
    last: String,
    column: usize,
    width: usize,
}

impl Rows {
    fn push(&mut self, text: &str) {
        for grapheme in Safe::from(text).as_str().replace('\t', TAB).graphemes(true) {
            if grapheme == "\n" {
                self.end_row();
                self.push(CONTINUED);
                continue;
            }
            if self.column + grapheme.width() > self.width {
                self.end_row();
            }
            self.last += grapheme;
            self.column += grapheme.width();
        }
    }

    fn end_row(&mut self) {
        self.done.push(std::mem::take(&mut self.last));
        self.column = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(rows: &[&str], cursor_row: usize, cursor_column: usize) -> Layout {
        Layout { rows: rows.iter().map(|row| row.to_string()).collect(), cursor_row, cursor_column }
    }

    #[test]
    fn rows_fit_the_width_and_controls_are_escaped() {
        let expected = layout(&["> a日本", "語b", "…     c", r"… \u{7}"], 1, 2);
        assert_eq!(Layout::new("> ", ("a日本語", "b\n\tc\n\x07"), 8, 5), expected);
    }

    #[test]
    fn a_long_entry_shows_the_rows_around_the_cursor() {
        let lines = String::from_iter((0..100_000).map(|n| format!("{n}\n")));
        assert_eq!(Layout::new("> ", (&lines, ""), 9, 2), layout(&["… 99999", "… "], 1, 2));
        assert_eq!(
            Layout::new("> ", lines.split_at(4), 9, 3),
            layout(&["… 1", "… 2", "… 3"], 1, 2)
        );
    }
}
