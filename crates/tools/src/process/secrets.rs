use std::ffi::OsString;

/// The names of the environment variables that child processes do not inherit.
///
/// By default: `ANTHROPIC_API_KEY`, `ANTHROPIC_AUTH_TOKEN`, `ANTHROPIC_CUSTOM_HEADERS`,
/// `OPENAI_API_KEY`, `ABIDE_TOKEN`, `ABIDE_SIGNING_KEY` and `ABIDE_DB`.
#[derive(Debug, Clone, PartialEq)]
pub struct Secrets(pub(super) Vec<OsString>);

impl Secrets {
    /// Adds a name.
    #[must_use]
    pub fn with(mut self, name: impl Into<OsString>) -> Self {
        self.0.push(name.into());
        self
    }
}

impl Default for Secrets {
    fn default() -> Self {
        let names = [
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "ANTHROPIC_CUSTOM_HEADERS",
            "OPENAI_API_KEY",
            "ABIDE_TOKEN",
            "ABIDE_SIGNING_KEY",
            "ABIDE_DB",
        ];
        Self(names.map(Into::into).into())
    }
}
