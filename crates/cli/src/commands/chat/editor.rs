//! The text that is being typed, and the entries before it.

use std::{collections::VecDeque, ops::Range};

use abide_runner::Prompt;
use unicode_segmentation::UnicodeSegmentation;

use super::keys::Motion;
use crate::error::{Error, Result};

const HISTORY_ENTRIES: usize = 1000;
const HISTORY_BYTES: usize = 4 * Prompt::MAX_BYTES;
/// A pasted line up to this long can be meant as a command.
const PASTED_COMMAND_BYTES: usize = 1000;

/// What one Enter sends.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) text: String,
    /// It begins with a pasted document, whose leading `!` or `/` is no command.
    pub(super) is_literal: bool,
}

#[derive(Debug, Default)]
pub(super) struct Editor {
    entry: Entry,
    /// A byte offset, always at a character boundary.
    cursor: usize,
    /// Newest first.
    history: VecDeque<Entry>,
    /// The index of the entry that is being shown again, and the one that it has displaced.
    recalled: Option<(usize, Entry)>,
}

impl Editor {
    /// The text before the cursor and after it.
    pub(super) fn halves(&self) -> (&str, &str) {
        self.entry.text.split_at(self.cursor)
    }

    /// The text stops growing just past the limit of a prompt, so that it is refused and not cut.
    pub(super) fn insert(&mut self, c: char) {
        if self.entry.text.len() <= Prompt::MAX_BYTES {
            self.replace(self.cursor..self.cursor, c.encode_utf8(&mut [0; char::MAX_LEN_UTF8]));
        }
    }

    pub(super) fn paste(&mut self, text: &str) -> Result<()> {
        let limit = Prompt::MAX_BYTES;
        if self.entry.text.len() + text.len() > limit {
            return Err(Error::usage(format!(
                "with this paste, the prompt would be larger than the limit of {limit} bytes"
            )));
        }
        let is_first = self.cursor == 0;
        let is_document = text.len() > PASTED_COMMAND_BYTES || text.trim().contains('\n');
        self.replace(self.cursor..self.cursor, text);
        self.entry.is_literal |= is_first && is_document;
        Ok(())
    }

    pub(super) fn move_to(&mut self, motion: Motion) {
        self.cursor = self.offset(motion);
    }

    pub(super) fn delete_to(&mut self, motion: Motion) {
        let other = self.offset(motion);
        self.replace(other.min(self.cursor)..other.max(self.cursor), "");
    }

    pub(super) fn recall_older(&mut self) {
        let index = self.recalled.as_ref().map_or(0, |(index, _)| index + 1);
        if let Some(older) = self.history.get(index).cloned() {
            let shown = self.show(older);
            self.recalled.get_or_insert((index, shown)).0 = index;
        }
    }

    pub(super) fn recall_newer(&mut self) {
        let Some((index, draft)) = self.recalled.take() else { return };
        match index.checked_sub(1) {
            Some(newer) => {
                self.show(self.history[newer].clone());
                self.recalled = Some((newer, draft));
            }
            None => drop(self.show(draft)),
        }
    }

    pub(super) fn clear(&mut self) -> Entry {
        self.recalled = None;
        self.show(Entry::default())
    }

    /// Takes the entry, and adds it to the history.
    pub(super) fn submit(&mut self) -> Entry {
        let entry = self.clear();
        if !entry.text.trim().is_empty() && self.history.front() != Some(&entry) {
            self.history.push_front(entry.clone());
            self.history.truncate(HISTORY_ENTRIES);
            let mut bytes = 0;
            self.history.retain(|kept| {
                bytes += kept.text.len();
                bytes <= HISTORY_BYTES
            });
        }
        entry
    }

    /// Returns the entry that was there.
    fn show(&mut self, entry: Entry) -> Entry {
        self.cursor = entry.text.len();
        std::mem::replace(&mut self.entry, entry)
    }

    fn replace(&mut self, range: Range<usize>, text: &str) {
        self.entry.is_literal &= range.start > 0;
        self.cursor = range.start + text.len();
        self.entry.text.replace_range(range, text);
    }

    fn offset(&self, motion: Motion) -> usize {
        let (before, after) = self.halves();
        let in_word = |c: char| !c.is_whitespace();
        match motion {
            Motion::Left => self.cursor - before.graphemes(true).next_back().map_or(0, str::len),
            Motion::Right => self.cursor + after.graphemes(true).next().map_or(0, str::len),
            Motion::WordLeft => before.trim_end().trim_end_matches(in_word).len(),
            Motion::WordRight => {
                self.entry.text.len() - after.trim_start().trim_start_matches(in_word).len()
            }
            Motion::LineStart => before.rfind('\n').map_or(0, |end| end + 1),
            Motion::LineEnd => self.cursor + after.find('\n').unwrap_or(after.len()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn editor(text: &str) -> Editor {
        let mut editor = Editor::default();
        editor.paste(text).unwrap();
        editor
    }

    #[test]
    fn the_cursor_moves_by_whole_letters_words_and_lines() {
        let mut editor = editor("one\ntwo cafe\u{301}");
        editor.delete_to(Motion::Left);
        editor.move_to(Motion::WordLeft);
        assert_eq!(editor.halves(), ("one\ntwo ", "caf"));
        editor.delete_to(Motion::LineStart);
        editor.move_to(Motion::WordLeft);
        editor.move_to(Motion::LineEnd);
        assert_eq!(editor.halves(), ("one", "\ncaf"));
        editor.delete_to(Motion::WordRight);
        assert_eq!(editor.halves(), ("one", ""));
    }

    #[test]
    fn the_history_gives_the_draft_back() {
        let mut editor = Editor::default();
        for c in ['a', 'b'] {
            editor.insert(c);
            editor.submit();
        }
        editor.insert('c');
        let (older, newer) = (Editor::recall_older as fn(&mut Editor), Editor::recall_newer as _);
        let shown = [older, older, older, newer, newer, newer].map(|recall| {
            recall(&mut editor);
            editor.halves().0.to_owned()
        });
        assert_eq!(shown, ["b", "a", "a", "b", "c", "c"]);
    }

    #[test]
    fn a_pasted_document_is_literal_unless_something_is_typed_before_it() {
        assert!(editor("![logo](a.png)\nText").submit().is_literal);
        assert!(!editor("/model a/b\n").submit().is_literal);
        let mut command = editor("!");
        command.paste("cd a\nmake").unwrap();
        assert!(!command.submit().is_literal);
    }
}
