//! A parent's side of a child session: asking for one, and taking its outcome.
//!
//! The request reserves the child's shares of the budgets and of the tree's size, and the
//! outcome returns what was not used. The call ends only with that outcome, also after an
//! interrupt, so a child never outlives it.

use std::sync::Arc;

use abide_schema::{Failure, FailureKind, PartIndex, ResolvedBy, ToolOutput, Usage};
use serde::{Deserialize, Serialize};

use crate::{
    ChildRequest, Decision, EventBody as E, State,
    machine::run::Run,
    ports::Task,
    rules::{deadline, limits},
};

/// What the log knows of a call's child.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Child {
    pub(crate) request: ChildRequest,
    pub(crate) delivered: Delivered,
}

/// What is known to be in the child's log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Delivered {
    Nothing,
    Start,
    Interrupt,
}

/// What a child hands its parent.
#[derive(Debug, Clone, PartialEq)]
pub struct ChildOutcome {
    /// The idempotency key of the parent's call.
    pub(crate) key: String,
    pub(crate) result: Result<ToolOutput, Failure>,
    pub(crate) usage: Usage,
    pub(crate) descendants: u32,
}

pub(crate) fn not_started(why: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Denied, format!("No sub-agent was started: {why}."))
}

impl Decision {
    pub(crate) fn request_child(
        &mut self,
        run: &Run,
        part: PartIndex,
        task: &Task,
    ) -> Result<(), Failure> {
        let key = match (self.tool_of(run, part), self.state.call_record(part)) {
            (Some(tool), Some(record)) if tool.delegates => &record.key,
            _ => return Err(not_started("the tool has not declared that it delegates")),
        };
        if self.state.stopping {
            let message = not_started("the user interrupted the call").message;
            return Err(Failure::new(FailureKind::Interrupted, message));
        }
        let mut prompt = task.prompt();
        prompt.traceparent = self.state.traceparent().map(Into::into);
        limits::check_prompt(&prompt).map_err(not_started)?;
        limits::check_name("agent's name", task.agent.as_deref()).map_err(not_started)?;
        self.check_shape_of_tree()?;

        let siblings = self.calls_that_may_delegate(run);
        let shares = self.state.shares_of_budgets(siblings)?;
        let profile = &self.state.profile;
        let own_deadline = profile.caller.as_ref().and_then(|caller| caller.deadline);
        let timeout = task.timeout.map(|limit| deadline::after(self.now.time, limit));
        let child = ChildRequest {
            session: profile.id.child(self.state.length, key),
            agent: task.agent.clone().or_else(|| profile.agent.clone()),
            prompt: Arc::new(prompt),
            deadline: timeout.into_iter().chain(own_deadline).min(),
            token_budget: shares.tokens,
            cost_budget_micros: shares.micros,
            max_descendants: self.share_of_sessions(siblings)? - 1,
        };
        self.emit(E::ChildRequested { part, child });
        Ok(())
    }

    fn check_shape_of_tree(&self) -> Result<(), Failure> {
        let depth = self.state.profile.caller.as_ref().map_or(0, |caller| caller.depth);
        let (max_depth, max_children) = (self.policy.max_depth, self.policy.max_children);
        if depth >= max_depth {
            let why = format!("sub-agents may be nested {max_depth} deep. Do the work yourself");
            Err(not_started(why))
        } else if self.state.open_children().count() >= max_children {
            Err(not_started(format!("at most {max_children} may work for you at once")))
        } else {
            Ok(())
        }
    }

    /// How many calls of the step have yet to take their share, the present one included.
    fn calls_that_may_delegate(&self, run: &Run) -> u32 {
        let calls = self.state.calls_where(|call| {
            call.state.wait().is_none() && run.agent.tool(&call.name).is_some_and(|it| it.delegates)
        });
        u32::try_from(calls.len()).unwrap_or(u32::MAX).max(1)
    }

    /// At least 1, which is the child itself.
    fn share_of_sessions(&self, siblings: u32) -> Result<u32, Failure> {
        let state = &self.state;
        let caller = state.profile.caller.as_ref();
        let allowed = caller.map_or(self.policy.max_descendants, |caller| caller.max_descendants);
        let reserved =
            state.open_children().map(|(.., it)| it.request.max_descendants.saturating_add(1));
        match reserved.chain([state.turn.descendants]).fold(allowed, u32::saturating_sub) {
            0 => Err(not_started(format!(
                "this task may use {allowed} sub-agents, with theirs. Do the rest yourself"
            ))),
            left => Ok(left.div_ceil(siblings)),
        }
    }

    /// An outcome that no call waits for is a repeat, and changes nothing.
    pub(crate) fn end_child(&mut self, outcome: &ChildOutcome) {
        let ChildOutcome { key, result, usage, descendants } = outcome.clone();
        if let Some((part, _)) = self.state.open_child_with(&key) {
            self.emit(E::ChildEnded { part, usage, descendants });
            self.resolve(part, result, ResolvedBy::Child);
        }
    }
}

impl State {
    /// The children whose outcome it has yet to record, each with its call's place and key.
    pub(crate) fn open_children(&self) -> impl Iterator<Item = (PartIndex, &str, &Child)> {
        self.waits().filter_map(|(part, _)| {
            let record = self.call_record(part)?;
            Some((part, record.key.as_str(), record.child.as_ref()?))
        })
    }

    pub(crate) fn has_open_children(&self) -> bool {
        self.open_children().next().is_some()
    }

    pub(crate) fn open_child_with(&self, key: &str) -> Option<(PartIndex, Delivered)> {
        let mut children = self.open_children();
        children.find(|(_, own, _)| *own == key).map(|(part, _, child)| (part, child.delivered))
    }

    pub(crate) fn on_child_requested(&mut self, part: PartIndex, request: &ChildRequest) {
        if let Some(record) = self.call_record_mut(part) {
            record.child = Some(Child { request: request.clone(), delivered: Delivered::Nothing });
        }
    }

    pub(crate) fn on_child_told(&mut self, part: PartIndex, delivered: Delivered) {
        if let Some(child) = self.call_record_mut(part).and_then(|record| record.child.as_mut()) {
            child.delivered = delivered;
        }
    }

    pub(crate) fn on_child_ended(&mut self, usage: Usage, descendants: u32) {
        self.child_usage += usage;
        self.count_cost(&usage);
        self.turn.descendants = self.turn.descendants.saturating_add(descendants).saturating_add(1);
    }
}

#[cfg(test)]
mod tests;
