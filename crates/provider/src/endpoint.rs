//! Where a server is, and the key that it gets.

use std::{env, fmt};

use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

use crate::{ConfigError, Protocol, redact::redact};

/// A server and its key.
///
/// The default is the vendor's own server, with the key from [`Protocol::key_variable`]. A server
/// at another URL gets that key if it is set, and needs none.
#[derive(Clone, Default)]
pub struct Endpoint {
    base_url: Option<String>,
    key: KeySource,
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

    pub(crate) fn resolve(&self, protocol: Protocol) -> Result<Server, ConfigError> {
        self.resolve_in(protocol, |name| env::var_os(name).map(|key| key.to_string_lossy().into()))
    }

    fn resolve_in(
        &self,
        protocol: Protocol,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Server, ConfigError> {
        let base = parse_url(self.base_url.as_deref().unwrap_or(protocol.vendor_url()))?;
        let is_vendor = base.origin() == parse_url(protocol.vendor_url())?.origin();
        let read = |variable: &str, required: bool| match environment(variable) {
            Some(key) if !key.trim().is_empty() => parse_key(&key).map(Some),
            _ if required => Err(ConfigError::MissingKey(variable.to_owned())),
            _ => Ok(None),
        };
        let usual = protocol.key_variable();
        let (key, key_variable) = match &self.key {
            KeySource::UsualVariable => (read(usual, is_vendor)?, Some(usual.to_owned())),
            KeySource::Variable(variable) => (read(variable, true)?, Some(variable.clone())),
            KeySource::Given(key) => (Some(parse_key(key.expose_secret())?), None),
            KeySource::None => (None, None),
        };
        let mut url = base;
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), protocol.wire().path()));
        Ok(Server { url, is_vendor, key, key_variable })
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
}

impl Server {
    /// `text` without the keys, which a server may have echoed.
    pub(crate) fn redact(&self, text: &str) -> String {
        redact(text, self.url.as_str(), self.key.as_ref().map(ExposeSecret::expose_secret))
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

    fn key(endpoint: &Endpoint, set: &[(&str, &str)]) -> Result<Option<String>, ConfigError> {
        let environment =
            |name: &str| set.iter().find(|(n, _)| *n == name).map(|(_, key)| (*key).to_owned());
        let server = endpoint.resolve_in(Protocol::Anthropic, environment)?;
        Ok(server.key.map(|key| key.expose_secret().to_owned()))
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
