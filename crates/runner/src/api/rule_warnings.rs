//! Warnings of rules that can never match.

use std::{collections::BTreeSet, sync::Mutex};

use abide_domain::AgentSpec;
use abide_schema::{Rule, ToolSpec};

use crate::{Agent, shared::lock};

/// Warns once of each rule that can never match.
#[derive(Default)]
pub(crate) struct RuleWarnings(Mutex<BTreeSet<String>>);

impl RuleWarnings {
    const MAX: usize = 256;

    /// The default agent's rules bind every agent, so they may name any agent's tool.
    pub(crate) fn check_static<'a>(
        &self,
        defaults: &'a Agent,
        named: impl Iterator<Item = &'a Agent>,
    ) {
        let specs = |agent: &'a Agent| {
            let inherited = defaults.all_tools().filter(|_| agent.tools.is_none());
            Vec::from_iter(inherited.chain(agent.all_tools()).map(|tool| tool.spec()))
        };
        let mut all_tools = specs(defaults);
        for agent in named {
            self.warn(&specs(agent), &agent.rules);
            all_tools.extend(specs(agent));
        }
        self.warn(&all_tools, &defaults.rules);
    }

    /// A resolver may give the same rules to agents with other tools, so a rule that names none of
    /// this agent's is no mistake.
    pub(crate) fn check_resolved(&self, agent: &AgentSpec) {
        let names_a_tool = |rule: &&Rule| agent.tools.iter().any(|tool| tool.name == rule.tool);
        let rules = Vec::from_iter(agent.rules.iter().filter(names_a_tool).cloned());
        self.warn(&Vec::from_iter(agent.tools.iter()), &rules);
    }

    fn warn(&self, tools: &[&ToolSpec], rules: &[Rule]) {
        for warning in abide_domain::ineffective_rules(tools, rules) {
            let mut given = lock(&self.0);
            if given.len() < Self::MAX && given.insert(warning.clone()) {
                tracing::warn!("{warning}");
            }
        }
    }
}
