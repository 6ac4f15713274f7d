//! Runs an agent's guards. One that fails, panics or hangs refuses the call, or withholds its result.

use std::sync::Arc;

use abide_domain::{
    GuardVerdict, GuardedTools, pattern_matches,
    ports::{CallResult, Guard, GuardCode, GuardedCall},
};

use super::panic::contained;
use crate::shared::Shared;

/// What the model is told in place of a result that its guards have not passed.
pub(super) const WITHHELD: &str = "The call has run and may have taken effect, but its result is withheld: a guard could not check it.";

/// The guards of an agent's ancestors, and then its own. A clone shares them.
#[derive(Clone)]
pub(crate) struct Guards(Arc<[Guard]>);

impl Guards {
    /// A guard that the child has too, such as the default agent's, runs once.
    pub(crate) fn new(parents: Option<&Self>, own: &[Guard]) -> Self {
        let inherited = parents.map_or(&[][..], |guards| &guards.0);
        let is_new = |guard: &&Guard| inherited.iter().all(|it| !is_same(it, guard));
        Self(inherited.iter().chain(own.iter().filter(is_new)).cloned().collect())
    }

    pub(crate) fn tools(&self) -> GuardedTools {
        let mut tools = GuardedTools::default();
        for guard in self.0.iter() {
            match guard.code {
                GuardCode::Before(_) => tools.before.push(guard.tools.clone()),
                GuardCode::After(_) => tools.after.push(guard.tools.clone()),
            }
        }
        tools
    }

    /// The strictest of their verdicts. None is asked after a denial.
    pub(super) async fn verdict(&self, shared: &Shared, call: &GuardedCall) -> GuardVerdict {
        let mut verdict = GuardVerdict::allow();
        for guard in self.for_tool(&call.tool) {
            if let GuardCode::Before(check) = &guard.code
                && !verdict.denies()
            {
                let said = contained(shared, guard.time_limit, async { check(call.clone()).await });
                let failed =
                    |cause| GuardVerdict::deny(format!("a guard could not check it: {cause}"));
                verdict = verdict.and(said.await.unwrap_or_else(failed));
            }
        }
        verdict
    }

    /// Passes `result` through each of them in turn.
    pub(crate) async fn rewrite(
        &self,
        shared: &Shared,
        call: &GuardedCall,
        mut result: CallResult,
    ) -> CallResult {
        for guard in self.for_tool(&call.tool) {
            let GuardCode::After(rewrite) = &guard.code else { continue };
            let rewriting = async { rewrite(call.clone(), result).await };
            result = match contained(shared, guard.time_limit, rewriting).await {
                Ok(rewritten) => rewritten,
                Err(cause) => {
                    // The cause may quote the result, so it is not stored.
                    tracing::warn!(session = %call.session.id, tool = call.tool, cause, "a guard has failed");
                    return CallResult::error(WITHHELD);
                }
            };
        }
        result
    }

    fn for_tool(&self, tool: &str) -> impl Iterator<Item = &Guard> {
        self.0.iter().filter(move |guard| pattern_matches(&guard.tools, tool))
    }
}

fn is_same(one: &Guard, other: &Guard) -> bool {
    match (&one.code, &other.code) {
        (GuardCode::Before(one), GuardCode::Before(other)) => Arc::ptr_eq(one, other),
        (GuardCode::After(one), GuardCode::After(other)) => Arc::ptr_eq(one, other),
        _ => false,
    }
}
