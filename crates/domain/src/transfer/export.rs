//! Removes credentials from a log that leaves its store.

use std::sync::Arc;

use serde_json::Value;

use crate::{CodecError, Event, EventBody as E, Record};

impl Record {
    /// The record as an export has it: see [`Event::without_credentials`].
    #[doc(hidden)]
    pub fn for_export(self) -> Result<Self, CodecError> {
        match self.decode() {
            Ok(event) => event.without_credentials().map_or(Ok(self), |bare| bare.encode()),
            Err(CodecError::UnknownType { seq, .. }) => {
                // A newer release's event could hold a set-up anywhere.
                let mut data = serde_json::from_str(&self.data)
                    .map_err(|error| CodecError::Malformed { seq, cause: error.to_string() })?;
                strip_urls_in_settings(&mut data);
                Ok(Self { data: data.to_string(), ..self })
            }
            Err(malformed) => Err(malformed),
        }
    }
}

impl Event {
    /// The event as an export has it, if that differs: a URL among its settings loses its user
    /// name, password, query and fragment, which is where gateways take keys.
    #[doc(hidden)]
    pub fn without_credentials(&self) -> Option<Self> {
        if !matches!(self.body, E::Created { .. } | E::Configured { .. }) {
            return None;
        }
        let mut event = self.clone();
        let setup = match &mut event.body {
            E::Created { profile } => &mut Arc::make_mut(profile).setup,
            E::Configured { setup } => setup,
            _ => return None,
        };
        setup.settings.values_mut().for_each(strip_urls);
        (event != *self).then_some(event)
    }
}

fn strip_urls_in_settings(value: &mut Value) {
    for (key, field) in value.as_object_mut().into_iter().flatten() {
        if key == "settings" { strip_urls(field) } else { strip_urls_in_settings(field) }
    }
}

fn strip_urls(value: &mut Value) {
    match value {
        Value::String(text) => *text = bare_url(text).unwrap_or_else(|| text.clone()),
        Value::Array(items) => items.iter_mut().for_each(strip_urls),
        Value::Object(map) => map.values_mut().for_each(strip_urls),
        _ => {}
    }
}

fn bare_url(text: &str) -> Option<String> {
    let (scheme, rest) = text.split_once("://")?;
    let rest = rest.split(['?', '#']).next()?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = authority.rsplit('@').next()?;
    Some(format!("{scheme}://{host}{path}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_url_keeps_only_its_scheme_host_and_path() {
        let mut settings = json!({
            "user": "https://me:p@ss@host:8/v1",
            "nested": [{"query": "https://host?key=a/b@c"}, "http://host/@org/v1#key"],
            "other": "who@where? no URL",
        });
        strip_urls(&mut settings);
        let bare = json!({
            "user": "https://host:8/v1",
            "nested": [{"query": "https://host"}, "http://host/@org/v1"],
            "other": "who@where? no URL",
        });
        assert_eq!(settings, bare);
    }
}
