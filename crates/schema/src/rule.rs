//! Who may run what.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Says whether calls of a tool run, wait for a person, or are refused.
///
/// Any matching `deny` wins. Otherwise the last matching rule decides, and with none the tool's
/// own default does. In both `tool` and `pattern`, `*` stands for any text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Rule {
    /// What happens to a call that matches.
    pub action: Permission,
    /// The tool's name.
    pub tool: String,
    /// What the tool's [`Subject`](crate::Subject) must match. Without one, every call does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
}

impl Rule {
    /// Runs `tool` unasked.
    pub fn allow(tool: impl Into<String>) -> Self {
        Self { action: Permission::Allow, tool: tool.into(), pattern: None }
    }

    /// Has a person approve each call of `tool`.
    pub fn ask(tool: impl Into<String>) -> Self {
        Self { action: Permission::Ask, ..Self::allow(tool) }
    }

    /// Refuses `tool`.
    pub fn deny(tool: impl Into<String>) -> Self {
        Self { action: Permission::Deny, ..Self::allow(tool) }
    }

    /// Narrows the rule to the calls whose [`Subject`](crate::Subject) matches. If the tool names
    /// none, the rule then matches no call. If a rule that denies or asks cannot tell whether a
    /// call matches, a person is asked.
    #[must_use]
    pub fn matching(mut self, pattern: impl Into<String>) -> Self {
        self.pattern = Some(pattern.into());
        self
    }
}

/// What a [`Rule`] does with a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Permission {
    /// Runs it.
    Allow,
    /// Waits for a person.
    Ask,
    /// Refuses it.
    Deny,
}
