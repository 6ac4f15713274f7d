//! The headers that a user adds to a server's requests.

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use crate::ConfigError;

/// These describe the connection or the body, so another value breaks the request.
const RESERVED: &[&str] = &[
    "host",
    "connection",
    "content-length",
    "content-encoding",
    "transfer-encoding",
    "accept-encoding",
    "keep-alive",
    "te",
    "trailer",
    "upgrade",
    "expect",
];
/// A header with one of these in its name is taken for a credential.
const CREDENTIAL_WORDS: &[&str] = &["key", "auth", "token", "secret", "cookie"];

/// Where a header's value comes from.
#[derive(Debug, Clone)]
pub(crate) enum Source {
    Given(SecretString),
    Variable(String),
}

/// Headers that have been checked. A later one replaces an earlier one of its name.
#[derive(Clone, Default)]
pub(crate) struct Headers {
    pub(crate) map: HeaderMap,
    secrets: Vec<SecretString>,
}

impl Headers {
    pub(crate) fn add(
        &mut self,
        name: &str,
        source: &Source,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<(), ConfigError> {
        let name = parse_name(name)?;
        match source {
            Source::Given(value) => {
                let is_secret = CREDENTIAL_WORDS.iter().any(|word| name.as_str().contains(word));
                self.insert(name, value.expose_secret(), is_secret)
            }
            Source::Variable(variable) => match environment(variable) {
                Some(value) => self.insert(name, &value, true),
                None => Err(invalid(&name, &format!("has no value: set {variable}"))),
            },
        }
    }

    /// Adds the `Name: value` on each line of a variable.
    pub(crate) fn add_lines(&mut self, variable: &str, lines: &str) -> Result<(), ConfigError> {
        for line in lines.lines().filter(|line| !line.trim().is_empty()) {
            let malformed = || ConfigError::InvalidHeader {
                problem: format!("each line of {variable} must be `Name: value`"),
            };
            let (name, value) = line.split_once(':').ok_or_else(malformed)?;
            self.insert(parse_name(name.trim())?, value, true)?;
        }
        Ok(())
    }

    /// Whether one of them can stand in for the API key.
    pub(crate) fn has_credential(&self) -> bool {
        ["authorization", "x-api-key", "api-key"].iter().any(|name| self.map.contains_key(*name))
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(ExposeSecret::expose_secret)
    }

    fn insert(&mut self, name: HeaderName, text: &str, is_secret: bool) -> Result<(), ConfigError> {
        let text = text.trim();
        let value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii());
        let mut value = value.ok_or_else(|| {
            invalid(&name, "has characters other than printable ASCII: copy it again")
        })?;
        if is_secret {
            value.set_sensitive(true);
            self.secrets.push(text.into());
            // A server may echo the token without its scheme, such as `Bearer`.
            self.secrets.extend(text.split_once(' ').map(|(_, token)| token.trim().into()));
        }
        self.map.insert(name, value);
        Ok(())
    }
}

fn parse_name(name: &str) -> Result<HeaderName, ConfigError> {
    // The name is not repeated: a whole header may have been put in its place.
    let name = HeaderName::try_from(name).map_err(|_| ConfigError::InvalidHeader {
        problem: "a name must be one word of ASCII letters, digits and `-`".to_owned(),
    })?;
    if RESERVED.contains(&name.as_str()) {
        return Err(invalid(&name, "is set by the HTTP client: remove it"));
    }
    Ok(name)
}

fn invalid(name: &HeaderName, problem: &str) -> ConfigError {
    ConfigError::InvalidHeader { problem: format!("`{name}` {problem}") }
}
