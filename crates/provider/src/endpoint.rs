//! Where a server is, and the key and headers that it gets.

use std::{env, fmt};

use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

use crate::{
    ConfigError, Protocol,
    headers::{Headers, Source},
    redact::redact,
};

const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const ANTHROPIC_HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";

/// A server, its key and any extra headers.
///
/// The default is the vendor's own server, with the key from [`Protocol::key_variable`]. A server
/// at another URL gets that key if it is set, and needs none.
///
/// Anthropic has two more variables, which go where its key would: `ANTHROPIC_AUTH_TOKEN` is sent
/// as a bearer token if there is no key, and `ANTHROPIC_CUSTOM_HEADERS` has a `Name: value` on each
/// line.
#[derive(Clone, Default)]
pub struct Endpoint {
    base_url: Option<String>,
    key: KeySource,
    headers: Vec<(String, Source)>,
}

#[derive(Debug, Clone, Default)]
enum KeySource {
    #[default]
    UsualVariable,
    Variable(String),
    Given(SecretString),
    None,
}

impl Endpoint {
    /// Uses the server at this URL, which usually ends in `/v1`.
    #[must_use]
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Sends this key.
    #[must_use]
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { key: KeySource::Given(key.into().into()), ..self }
    }

    /// Sends the key in this environment variable, which must be set.
    #[must_use]
    pub fn api_key_env(self, variable: impl Into<String>) -> Self {
        Self { key: KeySource::Variable(variable.into()), ..self }
    }

    /// Sends no key, whatever the environment has.
    #[must_use]
    pub fn without_key(self) -> Self {
        Self { key: KeySource::None, ..self }
    }

    /// Adds a header to every request, in place of any other of its name.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), Source::Given(value.into().into())));
        self
    }

    /// As [`header`](Self::header), with the value in this environment variable, which must be
    /// set. Errors hide the value as they hide a key.
    #[must_use]
    pub fn header_env(mut self, name: impl Into<String>, variable: impl Into<String>) -> Self {
        self.headers.push((name.into(), Source::Variable(variable.into())));
        self
    }

    pub(crate) fn resolve(&self, protocol: Protocol) -> Result<Server, ConfigError> {
        self.resolve_in(protocol, |name| env::var_os(name).map(|key| key.to_string_lossy().into()))
    }

    fn resolve_in(
        &self,
        protocol: Protocol,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Server, ConfigError> {
        let environment = |name: &str| environment(name).filter(|value| !value.trim().is_empty());
        let vendor = parse_url(protocol.vendor_url())?.origin();
        let mut url = parse_url(self.base_url.as_deref().unwrap_or(protocol.vendor_url()))?;
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), protocol.wire().path()));
        let is_vendor = url.origin() == vendor;

        // Beside a gateway's URL, the token and the headers are that gateway's and not the vendor's.
        let names_gateway = environment(protocol.base_url_variable())
            .is_some_and(|url| !parse_url(&url).is_ok_and(|url| url.origin() == vendor));
        let takes_extras = protocol == Protocol::Anthropic
            && if is_vendor {
                !names_gateway
            } else {
                matches!(self.key, KeySource::UsualVariable)
            };
        let extra = |variable| environment(variable).filter(|_| takes_extras);

        let mut headers = Headers::default();
        if let Some(lines) = extra(ANTHROPIC_HEADERS) {
            headers.add_lines(ANTHROPIC_HEADERS, &lines)?;
        }
        for (name, source) in &self.headers {
            headers.add(name, source, environment)?;
        }

        let usual = protocol.key_variable();
        let (key, key_variable) = match &self.key {
            KeySource::UsualVariable => match (environment(usual), extra(ANTHROPIC_TOKEN)) {
                (None, Some(token)) => (Some(token), Some(ANTHROPIC_TOKEN)),
                (None, None) if is_vendor && !headers.has_credential() => {
                    return Err(ConfigError::MissingKey(usual.to_owned()));
                }
                (key, _) => (key, Some(usual)),
            },
            KeySource::Variable(variable) => {
                let missing = || ConfigError::MissingKey(variable.clone());
                (Some(environment(variable).ok_or_else(missing)?), Some(variable.as_str()))
            }
            KeySource::Given(key) => (Some(key.expose_secret().to_owned()), None),
            KeySource::None => (None, None),
        };
        let key = key.as_deref().map(parse_key).transpose()?;
        Ok(Server { url, is_vendor, key, key_variable: key_variable.map(str::to_owned), headers })
    }
}

impl fmt::Debug for Endpoint {
    /// The URL is left out: until it is checked, it may hold a password.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("key", &self.key).finish_non_exhaustive()
    }
}

fn parse_url(text: &str) -> Result<Url, ConfigError> {
    let invalid = |problem: &str| ConfigError::InvalidUrl(problem.to_owned());
    let url = Url::parse(text).map_err(|error| invalid(&format!("is not valid ({error})")))?;
    if !matches!(url.scheme(), "http" | "https") {
        Err(invalid("does not start with http:// or https://"))
    } else if !url.username().is_empty() || url.password().is_some() {
        Err(invalid("holds a user name or password, which belongs in the API key"))
    } else {
        Ok(url)
    }
}

fn parse_key(key: &str) -> Result<SecretString, ConfigError> {
    let key = key.trim();
    let valid = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
    valid.then(|| key.into()).ok_or(ConfigError::InvalidKey)
}

/// An [`Endpoint`] that has been checked, for one protocol.
#[derive(Clone)]
pub(crate) struct Server {
    /// Where requests go.
    pub(crate) url: Url,
    /// Whether it is the protocol's own vendor, as opposed to a compatible server.
    pub(crate) is_vendor: bool,
    pub(crate) key: Option<SecretString>,
    /// Where the key is looked for.
    pub(crate) key_variable: Option<String>,
    pub(crate) headers: Headers,
}

impl Server {
    /// Whether the key is Anthropic's other kind, which is sent as a bearer token.
    pub(crate) fn has_bearer_token(&self) -> bool {
        self.key_variable.as_deref() == Some(ANTHROPIC_TOKEN)
    }

    /// `text` without the keys, which a server may have echoed.
    pub(crate) fn redact(&self, text: &str) -> String {
        let key = self.key.iter().map(ExposeSecret::expose_secret);
        redact(text, self.url.as_str(), key.chain(self.headers.secrets()))
    }
}

impl fmt::Display for Server {
    /// The path and the query are left out: some gateways take a key there.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url.origin().ascii_serialization())
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(endpoint: &Endpoint, set: &[(&str, &str)]) -> Result<Server, ConfigError> {
        let environment =
            |name: &str| set.iter().find(|(n, _)| *n == name).map(|(_, key)| (*key).to_owned());
        endpoint.resolve_in(Protocol::Anthropic, environment)
    }

    fn key(endpoint: &Endpoint, set: &[(&str, &str)]) -> Result<Option<String>, ConfigError> {
        Ok(resolve(endpoint, set)?.key.map(|key| key.expose_secret().to_owned()))
    }

    #[test]
    fn a_gateways_token_and_headers_go_neither_to_the_vendor_nor_to_a_server_with_its_own_key() {
        let sent = |endpoint: &Endpoint, set: &[(&str, &str)]| {
            let server = resolve(endpoint, set)?;
            Ok((server.has_bearer_token(), server.headers.map.len()))
        };
        let set = [
            (ANTHROPIC_TOKEN, "token"),
            (ANTHROPIC_HEADERS, "A: 1\r\n\nB: x:y"),
            ("ANTHROPIC_BASE_URL", "http://127.0.0.1:1"),
        ];
        let vendor = Endpoint::default();
        let gateway = Endpoint::default().base_url("http://127.0.0.1:1/v1");

        assert_eq!(sent(&gateway, &set), Ok((true, 2)));
        assert_eq!(sent(&vendor, &set[..2]), Ok((true, 2)));
        assert_eq!(sent(&vendor, &[set[0], ("ANTHROPIC_API_KEY", "key")]), Ok((false, 0)));
        assert_eq!(sent(&vendor, &set), Err(ConfigError::MissingKey("ANTHROPIC_API_KEY".into())));
        assert_eq!(sent(&gateway.api_key("other"), &set), Ok((false, 0)));
    }

    #[test]
    fn a_header_can_stand_in_for_the_vendors_key() {
        let endpoint = Endpoint::default().header_env("X-Api-Key", "MINE");
        assert_eq!(key(&endpoint, &[("MINE", "sk-1")]), Ok(None));
    }

    #[test]
    fn only_the_vendor_or_a_named_variable_needs_a_key() {
        let vendor = Endpoint::default();
        let local = Endpoint::default().base_url("http://127.0.0.1:1/v1");
        let set = [("ANTHROPIC_API_KEY", "sk-1\r\n")];
        let missing = |name: &str| Err(ConfigError::MissingKey(name.into()));

        assert_eq!(key(&vendor, &set), Ok(Some("sk-1".into())));
        assert_eq!(key(&vendor, &[("ANTHROPIC_API_KEY", " ")]), missing("ANTHROPIC_API_KEY"));
        assert_eq!(key(&local, &set), Ok(Some("sk-1".into())));
        assert_eq!(key(&local, &[]), Ok(None));
        assert_eq!(key(&local.clone().without_key(), &set), Ok(None));
        assert_eq!(key(&local.api_key_env("GROQ_KEY"), &set), missing("GROQ_KEY"));
    }
}
