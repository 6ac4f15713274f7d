//! Keeps a part's opaque data lean. Its text is left out, so that the log holds that once.

use serde_json::{Value, json};

use crate::wire::{Object, present};

/// Stands for a range of the part's text, in bytes.
const RANGE: &str = "$text";
/// The fields in which providers repeat what they streamed.
const TEXT_FIELDS: &[&str] = &["text", "summary"];

pub(crate) fn unless_empty(fields: Object) -> Option<Value> {
    (!fields.is_empty()).then(|| fields.into())
}

/// The fields that were kept beside a part's canonical ones.
pub(crate) fn fields(kept: Option<Value>) -> Object {
    present(kept.unwrap_or_default())
}

/// `canonical` with the fields that were kept beside it.
pub(crate) fn extend(canonical: Value, kept: Option<Value>) -> Value {
    let mut all = present(canonical);
    all.extend(fields(kept));
    all.into()
}

/// Replaces the consecutive pieces of `text` in `value` with their ranges.
pub(crate) fn elide(value: &mut Value, text: &str) {
    elide_from(value, text, &mut 0);
}

fn elide_from(value: &mut Value, text: &str, start: &mut usize) {
    match value {
        Value::Array(values) => values.iter_mut().for_each(|value| elide_from(value, text, start)),
        Value::Object(fields) => {
            for (key, value) in fields {
                match value.as_str().filter(|_| TEXT_FIELDS.contains(&key.as_str())) {
                    Some(piece) if !piece.is_empty() && text[*start..].starts_with(piece) => {
                        let end = *start + piece.len();
                        *value = json!({ RANGE: [*start, end] });
                        *start = end;
                    }
                    _ => elide_from(value, text, start),
                }
            }
        }
        _ => {}
    }
}

/// Undoes [`elide`]. Gives nothing if `text` does not have a range.
pub(crate) fn restore(mut value: Value, text: &str) -> Option<Value> {
    fill(&mut value, text).map(|()| value)
}

fn fill(value: &mut Value, text: &str) -> Option<()> {
    if let Some(range) = value.get(RANGE) {
        let bound = |index: usize| usize::try_from(range[index].as_u64()?).ok();
        *value = text.get(bound(0)?..bound(1)?)?.into();
    }
    match value {
        Value::Array(values) => values.iter_mut().try_for_each(|value| fill(value, text)),
        Value::Object(fields) => fields.values_mut().try_for_each(|value| fill(value, text)),
        _ => Some(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_stored_once_and_comes_back_whole() {
        let whole = json!({"summary": [{"text": "café "}, {"text": "other"}, {"text": "noir"}]});
        let mut lean = whole.clone();
        elide(&mut lean, "café noir");

        let ranges = [json!({"$text": [0, 6]}), json!("other"), json!({"$text": [6, 10]})];
        assert_eq!(lean, json!({"summary": ranges.map(|text| json!({"text": text}))}));
        assert_eq!(restore(lean.clone(), "café noir"), Some(whole));
        assert_eq!(restore(lean, "café"), None);
    }
}
