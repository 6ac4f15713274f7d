//! Breaks streaming text between words. The screen could not tell where the cursor is after a line
//! that the terminal has to break.

use unicode_width::UnicodeWidthChar;

pub(super) const TAB: &str = "    ";

#[derive(Debug, Default)]
pub(super) struct Wrapper {
    column: usize,
    /// What has come since the last whole word.
    space: usize,
    word: String,
    word_width: usize,
}

impl Wrapper {
    /// What can be shown of the text so far, in lines of at most `width` columns.
    pub(super) fn push(&mut self, text: &str, width: usize) -> String {
        let mut shown = String::new();
        for c in text.replace('\t', TAB).chars() {
            let c_width = c.width().unwrap_or(0);
            if matches!(c, ' ' | '\n') || self.word_width + c_width > width {
                self.place_word(&mut shown, width);
            }
            match c {
                ' ' => self.space += 1,
                '\n' => {
                    shown.push(c);
                    self.column = 0;
                    self.space = 0;
                }
                _ => {
                    self.word.push(c);
                    self.word_width += c_width;
                }
            }
        }
        shown
    }

    pub(super) fn is_mid_line(&self) -> bool {
        self.column > 0 || !self.word.is_empty()
    }

    fn place_word(&mut self, shown: &mut String, width: usize) {
        if self.word.is_empty() {
            return;
        }
        if self.column + self.space + self.word_width > width {
            shown.extend((self.column > 0).then_some('\n'));
            self.column = 0;
            self.space = 0;
        }
        shown.extend([" ".repeat(self.space), std::mem::take(&mut self.word)]);
        self.column += std::mem::take(&mut self.space) + std::mem::take(&mut self.word_width);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_fit_however_the_text_arrives() {
        let text = "one two three\n  indented\nunbreakableword 日本語の文字\n";
        let expected = "one two\nthree\n  indented\nunbreakabl\neword\n日本語の文\n字\n";
        assert_eq!(Wrapper::default().push(text, 10), expected);
        let mut wrapper = Wrapper::default();
        assert_eq!(
            String::from_iter(text.chars().map(|c| wrapper.push(&c.to_string(), 10))),
            expected
        );
    }
}
