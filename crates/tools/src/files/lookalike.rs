//! Text that looks the same and is not, as when a model types `'` for `’` or spaces for a tab.

use std::fmt;

use unicode_normalization::UnicodeNormalization;

/// A longer near match is not quoted.
const MAX_QUOTED_BYTES: usize = 4 << 10;

/// A place that would match, but for its quotes, dashes, spaces or Unicode form.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct NearMatch {
    /// The line of the first difference.
    line: usize,
    found: Option<char>,
    wanted: Option<char>,
    /// The text that is there, if it is short.
    text: Option<String>,
}

impl NearMatch {
    /// The first one of `wanted` in `text`.
    pub(super) fn find(text: &str, wanted: &str) -> Option<Self> {
        let folded = fold(wanted);
        let first = fold(text).find(&folded).filter(|_| !folded.trim().is_empty())?;
        let mut start = source_of(text, first)?.0;
        let (last, c) = source_of(text, first + folded.len() - 1)?;
        let mut end = last + c.len_utf8();
        if wanted.starts_with(is_spacing) {
            start = text[..start].trim_end_matches(is_spacing).len();
        }
        if wanted.ends_with(is_spacing) {
            end = text.len() - text[end..].trim_start_matches(is_spacing).len();
        }
        let same = text[start..].chars().zip(wanted.chars()).take_while(|(a, b)| a == b);
        let same: usize = same.map(|(c, _)| c.len_utf8()).sum();
        Some(Self {
            line: text[..start + same].matches('\n').count() + 1,
            found: text[start + same..].chars().next(),
            wanted: wanted[same..].chars().next(),
            text: (end - start <= MAX_QUOTED_BYTES).then(|| text[start..end].to_owned()),
        })
    }
}

impl fmt::Display for NearMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (found, wanted) = (name(self.found), name(self.wanted));
        write!(f, "line {} has {found} where `old` has {wanted}.", self.line)?;
        match &self.text {
            Some(text) => write!(f, " As a JSON string, the text there is {}", quote(text)),
            None => write!(f, " Read it again, and copy a shorter part exactly."),
        }
    }
}

/// `text` without the differences that are easy to miss. It is only for comparing.
pub(super) fn fold(text: &str) -> String {
    text.chars().flat_map(fold_char).collect()
}

/// A JSON string in which each character that could be mistaken is an escape.
pub(super) fn quote(text: &str) -> String {
    let mut quoted = String::new();
    for c in serde_json::Value::from(text).to_string().chars() {
        if c.is_ascii() || (c.is_alphanumeric() && fold_char(c).eq([c])) {
            quoted.push(c);
        } else {
            quoted.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    quoted
}

fn fold_char(c: char) -> impl Iterator<Item = char> {
    let plain = match c {
        '"' | '`' | '´' | 'ʼ' | '‘'..='‟' | '′' | '″' | '«' | '»' | '‹' | '›' => {
            '\''
        }
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        _ => c,
    };
    plain.nfkd().filter(|c| !is_spacing(*c))
}

/// White space within a line, and characters that have no width.
fn is_spacing(c: char) -> bool {
    (c.is_whitespace() && c != '\n')
        || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe0f}' | '\u{feff}')
}

/// The character of `text`, with its offset, that gave the byte at `offset` of its folded form.
fn source_of(text: &str, offset: usize) -> Option<(usize, char)> {
    let mut length = 0;
    text.char_indices().find(|(_, c)| {
        length += fold_char(*c).map(char::len_utf8).sum::<usize>();
        length > offset
    })
}

fn name(c: Option<char>) -> String {
    match c {
        None => "nothing more".into(),
        Some(' ') => "a space".into(),
        Some('\t') => "a tab".into(),
        Some('\n') => "a line end".into(),
        Some(c) if c.is_ascii_graphic() => format!("`{c}`"),
        Some(c) => format!("`{c}` (U+{:04X})", u32::from(c)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_difference_is_named_and_the_quoted_text_matches() {
        for (text, wanted, difference) in [
            ("a\nit’s\u{a0}on", "it's on", "line 2 has `’` (U+2019) where `old` has `'`."),
            ("say “hi”", "\"hi\"", "line 1 has `“` (U+201C) where `old` has `\"`."),
            ("f('a')", "f(\"a\")", "line 1 has `'` where `old` has `\"`."),
            ("if a:\n\tb\n", "if a:\n    b", "line 2 has a tab where `old` has a space."),
            ("  b", "\tb", "line 1 has a space where `old` has a tab."),
            ("a \nb", "a\nb", "line 1 has a space where `old` has a line end."),
            ("a", "a ", "line 1 has nothing more where `old` has a space."),
            ("1–2", "1-2", "line 1 has `–` (U+2013) where `old` has `-`."),
            ("cafe\u{301}", "café", "line 1 has `e` where `old` has `é` (U+00E9)."),
        ] {
            let message = NearMatch::find(text, wanted).unwrap().to_string();
            assert!(message.starts_with(difference), "{message}");
            let quoted = message.split_once("there is ").unwrap().1;
            let there: String = serde_json::from_str(quoted).unwrap();
            assert!(quoted.is_ascii() && text.contains(&there), "{message}");
            assert_eq!(fold(&there), fold(wanted));
        }
    }

    #[test]
    fn other_text_and_mere_white_space_are_no_near_match() {
        assert_eq!(NearMatch::find("one two", "one too"), None);
        assert_eq!(NearMatch::find("one\ntwo", "\t\n"), None);
    }
}
