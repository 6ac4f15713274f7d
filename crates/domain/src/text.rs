//! Users', models' and tools' text: how it is read, and how much of it goes into the log.

use abide_schema::{Blob, ToolOutput};
use serde_json::{Map, Value};

/// The deepest JSON that is stored as a value. Parsers stop at 128 levels, envelopes included, and
/// what cannot be read back must never be written.
pub(crate) const MAX_JSON_DEPTH: usize = 64;

/// Whether `value` is nested no deeper than [`MAX_JSON_DEPTH`].
pub(crate) fn is_shallow(value: &Value) -> bool {
    fn fits(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
            Value::Object(map) => levels > 0 && map.values().all(|item| fits(item, levels - 1)),
            _ => true,
        }
    }
    fits(value, MAX_JSON_DEPTH)
}

/// How many values a JSON text holds, at most. It allocates nothing, so a caller can refuse a text
/// that would take thirty times its size to parse.
pub fn count_json_values(json: &[u8]) -> usize {
    let mut count = 1;
    let mut in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => drop(bytes.next()),
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// A call without arguments streams nothing, which means `{}`. Some models encode theirs twice.
pub fn parse_arguments(text: &str) -> Result<Map<String, Value>, serde_json::Error> {
    match text.trim_start().as_bytes() {
        [] => Ok(Map::new()),
        [b'"', ..] => serde_json::from_str(&serde_json::from_str::<String>(text)?),
        _ => serde_json::from_str(text),
    }
}

pub(crate) fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}

/// `text` if it fits in `limit` bytes, or else its head and tail around a note that ends in `hint`.
fn elide(text: &str, limit: usize, hint: &str) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    format!("{}\n[{} bytes left out{hint}]\n{}", &text[..head], tail - head, &text[tail..])
}

/// `text`, or about `limit` bytes of its head and tail.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    elide(text, limit, "")
}

/// The start of the first line that has something on it.
pub(crate) fn headline(text: &str, characters: usize) -> String {
    text.trim_start().lines().next().unwrap_or_default().chars().take(characters).collect()
}

/// Cuts a tool's text down to what the model gets. If it was longer, returns the blob that must be
/// stored for the model to page through.
pub fn spill(text: &mut String) -> Option<Blob> {
    if text.len() <= ToolOutput::INLINE_BYTES {
        return None;
    }
    // The margin spares a tool that bounded its own output a second cut through its note.
    let blob = Blob::new(clip(text, ToolOutput::MAX_BYTES + 1024).into_bytes());
    let hint = format!("; `read` pages through the output at the path blob:{}", blob.id());
    *text = elide(text, ToolOutput::INLINE_BYTES - 256, &hint);
    Some(blob)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_counted_outside_strings_only() {
        assert_eq!(count_json_values(br#"{"a": [1, 2], "b": "\\\",[{"}"#), 5);
    }

    #[test]
    fn a_limit_never_splits_a_character() {
        assert_eq!(clip("éééééé", 6), "é\n[8 bytes left out]\né");
        assert_eq!(clip("ééé", 6), "ééé");
    }

    #[test]
    fn long_output_is_kept_whole_in_the_blob_that_its_note_names() {
        let whole = format!("head{}tail", "é".repeat(ToolOutput::INLINE_BYTES));
        let mut text = whole.clone();
        let blob = spill(&mut text).unwrap();
        assert_eq!(blob.bytes(), whole.as_bytes());
        assert!(text.len() <= ToolOutput::INLINE_BYTES);
        assert!(text.starts_with("head") && text.ends_with("tail"));
        assert!(text.contains(&format!("blob:{}", blob.id())));
    }
}
