//! Work that a session owes another: starting a child, interrupting it, and handing a parent an
//! outcome.
//!
//! An append touches one session, so what is owed follows from the log, and the session is due
//! until it has recorded the delivery. Each delivery is an action that is harmless to repeat. It
//! names the call's key, so it means nothing to a later session with the same id.

use std::sync::Arc;

use abide_schema::{Blob, Caller, Profile, ResolvedBy, SessionId};

use crate::{
    Action, ChildRequest, Decision, EventBody as E, State,
    rules::child::{self, Child, Delivered},
};

/// An action that is owed to another session.
#[derive(Debug, Clone, PartialEq)]
pub struct Outgoing {
    /// What to record once it is delivered.
    pub id: OutgoingId,
    /// The key of the other session.
    pub to: SessionId,
    /// What that is to do.
    pub action: Action,
    /// A blob that the action names.
    pub blob: Option<Blob>,
}

/// Names an [`Outgoing`] within the session that owes it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OutgoingId {
    /// The start of the child of the call with this key.
    Start(String),
    /// The interrupt of the child of the call with this key.
    Interrupt(String),
    /// This child's outcome.
    Outcome,
}

impl Decision {
    /// Another runtime may have recorded the same deliveries.
    pub(crate) fn record_delivered(&mut self, results: &[(OutgoingId, Result<(), String>)]) {
        for (id, result) in results {
            match id {
                OutgoingId::Start(key) => self.record_delivery(key, Delivered::Start, result),
                OutgoingId::Interrupt(key) => {
                    self.record_delivery(key, Delivered::Interrupt, result)
                }
                OutgoingId::Outcome if self.state.owes_outcome() => {
                    self.emit(E::OutcomeDelivered {})
                }
                OutgoingId::Outcome => {}
            }
        }
    }

    fn record_delivery(&mut self, key: &str, delivered: Delivered, result: &Result<(), String>) {
        let open = self.state.open_child_with(key);
        let Some((part, _)) = open.filter(|(_, known)| *known < delivered) else { return };
        match result {
            Ok(()) if delivered == Delivered::Interrupt => self.emit(E::ChildInterrupted { part }),
            Ok(()) => self.emit(E::ChildStarted { part }),
            Err(refusal) => self.resolve(part, Err(child::not_started(refusal)), ResolvedBy::Child),
        }
    }
}

impl State {
    /// Whether [`outgoing`](Self::outgoing) has anything.
    pub fn has_outgoing(&self) -> bool {
        self.owes_outcome() || self.children_owed_a_delivery().next().is_some()
    }

    /// What it owes other sessions: at most one action to each.
    pub fn outgoing(&self) -> Vec<Outgoing> {
        let interrupt = self.stopping;
        let to_children =
            self.children_owed_a_delivery().map(|(key, Child { request, .. })| Outgoing {
                id: if interrupt {
                    OutgoingId::Interrupt(key.into())
                } else {
                    OutgoingId::Start(key.into())
                },
                to: self.profile.key_of(&request.session),
                action: Action::StartChild {
                    profile: Arc::new(self.profile_of_child(key, request)),
                    definition: self.definition.clone(),
                    prompt: request.prompt.clone(),
                    interrupt,
                },
                blob: None,
            });
        to_children.chain(self.outgoing_to_parent()).collect()
    }

    fn outgoing_to_parent(&self) -> Option<Outgoing> {
        let caller = self.profile.caller.as_ref().filter(|_| self.owes_outcome())?;
        let (outcome, blob) = self.child_outcome()?;
        let action = Action::EndChild(outcome);
        Some(Outgoing {
            id: OutgoingId::Outcome,
            to: self.profile.key_of(&caller.session),
            action,
            blob,
        })
    }

    fn owes_outcome(&self) -> bool {
        self.task_end.as_ref().is_some_and(|end| !end.is_delivered)
    }

    fn children_owed_a_delivery(&self) -> impl Iterator<Item = (&str, &Child)> {
        let wanted = if self.stopping { Delivered::Interrupt } else { Delivered::Start };
        let behind = self.open_children().filter(move |(.., child)| child.delivered < wanted);
        behind.map(|(_, key, child)| (key, child))
    }

    /// A child has its parent's tenant, pool, attributes, model, directory and settings.
    fn profile_of_child(&self, key: &str, request: &ChildRequest) -> Profile {
        let mut caller = Caller::new(self.profile.id.clone(), key.into());
        caller.depth = self.profile.caller.as_ref().map_or(0, |it| it.depth).saturating_add(1);
        caller.root = self.profile.caller.is_some().then(|| self.profile.root().clone());
        caller.deadline = request.deadline;
        caller.max_descendants = request.max_descendants;
        let mut profile = Profile::clone(&self.profile);
        profile.id = request.session.clone();
        profile.agent.clone_from(&request.agent);
        profile.setup.token_budget = request.token_budget;
        profile.setup.cost_budget_micros = request.cost_budget_micros;
        profile.parent = None;
        profile.queue = None;
        profile.caller = Some(caller);
        profile
    }
}
