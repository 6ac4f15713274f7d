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
    redact(url, url, [])
}

/// `text` without the secrets, and without what may be a key in `url`.
pub(crate) fn redact<'a>(
    text: &str,
    url: &'a str,
    secrets: impl IntoIterator<Item = &'a str>,
) -> String {
    let after_host = url.split(['/', '?', '&', '=', '#']).skip(3);
    let in_url = after_host.filter(|part| part.len() >= MIN_URL_KEY_LENGTH);
    let secrets = secrets.into_iter().filter(|secret| secret.len() >= MIN_KEY_LENGTH);
    let mut keys: Vec<&str> = secrets.chain(in_url).collect();
    // Hiding a key that is part of another first would leave the rest of the other.
    keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
    keys.into_iter().fold(text.to_owned(), |text, key| text.replace(key, MARK))
}
