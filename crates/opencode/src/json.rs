//! JSON as JavaScript writes it.

use serde::de::DeserializeOwned;

/// opencode shortens text by UTF-16 units, which can leave half of an emoji as a lone `\ud83d`.
/// No Rust string can hold that, so it becomes the replacement character.
pub(crate) fn parse<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(json).or_else(|_| serde_json::from_str(&without_lone_surrogates(json)))
}

fn without_lone_surrogates(mut json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(json.len());
    while let Some(start) = json.find('\\') {
        let (before, escape) = json.split_at(start);
        let (length, is_lone) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (12, false),
            (Some(0xd800..=0xdfff), _) => (6, true),
            _ => (if escape.starts_with(r"\\") { 2 } else { 1 }, false),
        };
        mended.extend([before, if is_lone { "\u{fffd}" } else { &escape[..length] }]);
        json = &escape[length..];
    }
    mended + json
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_surrogate_is_replaced() {
        let text: String =
            parse(r#""\ud83d\ude00 \ud83d... \\ud83d \ude00\n\u00e9\ud83d""#).unwrap();
        assert_eq!(text, "😀 \u{fffd}... \\ud83d \u{fffd}\né\u{fffd}");
        assert!(parse::<String>("\"\\é\\u00é").is_err());
    }
}
