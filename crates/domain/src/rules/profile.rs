//! Creating a session, and changing what it runs with.

use std::sync::Arc;

use abide_schema::{Definition, Profile, Reason, Setup};

use crate::{
    Decision, Effect, Event, EventBody as E, Rejection, State,
    rules::{retry::Retries, timer::Timer},
};

/// The event that begins a log. It leaves the tenant out, so that an export fits any.
pub(crate) fn created(mut profile: Profile) -> E {
    profile.tenant = None;
    E::Created { profile: Arc::new(profile) }
}

impl Decision {
    pub(crate) fn create(&mut self, profile: &Arc<Profile>, definition: Option<&Arc<Definition>>) {
        if self.state.length == 0 {
            self.emit(created(Profile::clone(profile)));
            self.define(definition);
        }
    }

    pub(crate) fn switch_agent(&mut self, agent: Option<&str>) {
        if self.state.profile.agent.as_deref() != agent {
            self.emit(E::AgentSwitched { agent: agent.map(Into::into) });
        }
    }

    pub(crate) fn switch_model(&mut self, model: Option<&str>) {
        if self.state.profile.model.as_deref() != model {
            self.emit(E::ModelSwitched { model: model.map(Into::into) });
            // The old model's errors say nothing about the new one.
            if matches!(self.state.timer, Some(Timer { reason: Reason::Retry { .. }, .. })) {
                self.end_wait();
            }
            if matches!(self.state.parked, Some(Reason::UnpricedModel { .. })) {
                self.emit(E::Unparked {});
                self.effects.push(Effect::Wake);
            }
        }
    }

    pub(crate) fn configure(&mut self, from: &Setup, to: &Setup) -> Result<(), Rejection> {
        if self.state.profile.setup != *from {
            return Err(Rejection::SetupChanged);
        }
        if from != to {
            self.state.check_is_root("have its own set-up")?;
        }
        self.set_up(to);
        Ok(())
    }

    /// Raising a spent budget lets the session go on.
    pub(crate) fn set_up(&mut self, to: &Setup) {
        if self.state.profile.setup != *to {
            self.emit(E::Configured { setup: to.clone() });
        }
        if self.state.is_parked_for_budget() && !self.state.awaits_budget() {
            self.emit(E::Unparked {});
            self.effects.push(Effect::Wake);
        }
    }
}

impl State {
    /// A child takes its agent and its limits from its parent's agent for as long as it works.
    pub(crate) fn check_may_switch_to(&self, agent: Option<&str>) -> Result<(), Rejection> {
        if self.profile.agent.as_deref() == agent { Ok(()) } else { self.check_no_child_works() }
    }

    pub(crate) fn check_no_child_works(&self) -> Result<(), Rejection> {
        if self.has_open_children() {
            let message = "the session's sub-agents are working; wait for them, or interrupt it";
            return Err(Rejection::Conflict(message.into()));
        }
        Ok(())
    }

    pub(crate) fn on_profile(&mut self, event: &Event) {
        self.revision = event.seq;
        let profile = Arc::make_mut(&mut self.profile);
        match &event.body {
            E::Created { profile: created } if event.seq == 0 => {
                self.time_created = event.time;
                let tenant = profile.tenant.take();
                *profile = Profile::clone(created);
                profile.tenant = tenant;
                // Only a definition gives it a queue.
                profile.queue = None;
            }
            E::AgentSwitched { agent } => {
                profile.agent.clone_from(agent);
                self.forget_fallback();
            }
            E::ModelSwitched { model } => {
                profile.model.clone_from(model);
                self.turn.attempts.retries = Retries::default();
                self.forget_fallback();
            }
            E::Configured { setup } => profile.setup.clone_from(setup),
            _ => {}
        }
    }
}
