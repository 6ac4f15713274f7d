//! Keeps keys out of text that is shown or stored.

const MARK: &str = "[key]";
/// A shorter API key is a placeholder, and hiding it would garble ordinary words.
const MIN_KEY_LENGTH: usize = 4;
/// A shorter part of a URL is taken for a word, such as `deployments`.
const MIN_URL_KEY_LENGTH: usize = 16;

/// `url` with `[key]` in place of each part of its path or query that has 16 or more characters.
/// Some gateways take their key there.
///
/// ```
/// let url = "https://gateway.example/f3a9c1d27b8e4056/v1";
/// assert_eq!(abide_provider::redact_url(url), "https://gateway.example/[key]/v1");
/// ```
pub fn redact_url(url: &str) -> String {
    redact(url, url, None)
}

/// `text` without the API key, and without what may be a key in `url`.
pub(crate) fn redact(text: &str, url: &str, api_key: Option<&str>) -> String {
    let after_host = url.split(['/', '?', '&', '=', '#']).skip(3);
    let in_url = after_host.filter(|part| part.len() >= MIN_URL_KEY_LENGTH);
    let keys = api_key.filter(|key| key.len() >= MIN_KEY_LENGTH).into_iter().chain(in_url);
    keys.fold(text.to_owned(), |text, key| text.replace(key, MARK))
}
