//! A new session that begins as a copy of another's log.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use abide_schema::{BlobId, Lineage, Profile, RequestId, Seq};

use crate::{Decision, Event, EventBody as E, Now, Record, Rejection, rules::definition};

impl Decision {
    /// Makes this empty session a copy of `parent`'s `log`, up to the end of the message `at`, or
    /// all of it. It inherits no pending input and no running tool, and runs with what the parent
    /// has now, whatever the copied events say.
    pub fn fork(
        &mut self,
        parent: &Profile,
        mut log: Vec<Event>,
        at: Option<Seq>,
        now: Now,
    ) -> Result<(), Rejection> {
        if self.state.length > 0 {
            let id = &self.state.profile.id;
            return Err(Rejection::Conflict(format!("the session {id} exists; choose another id")));
        }
        let definition = definition::latest_in(&log);
        let rest = log.split_off(at.map_or(log.len(), |at| end_of_message(&log, at)));
        let seq = log.last().ok_or(Rejection::NoSession)?.seq;
        self.adopt(log, Lineage::new(parent.id.clone(), seq), now);

        // What the parent has since learnt about the copied events holds for the fork too.
        let untrusted =
            rest.iter().any(|event| matches!(event.body, E::Detached { untrusted: true, .. }));
        self.detach(parent, untrusted, now);
        self.define(definition.as_ref());
        let reverts = rest.iter().filter_map(|event| match event.body {
            E::RevertCommitted { to, .. } => Some(to),
            _ => None,
        });
        if let Some(to) = reverts.min().filter(|to| Some(*to) < at) {
            self.emit(E::RevertCommitted { to, context: Vec::new() });
        }
        for id in self.state.pending_ids(|_| true) {
            self.emit(E::PromptCancelled { id });
        }
        Ok(())
    }

    /// Records `log` as this session's own. Request ids are globally unique, so it gets new ones.
    fn adopt(&mut self, log: Vec<Event>, lineage: Lineage, now: Now) {
        self.now = now;
        let mut renamed = BTreeMap::new();
        for mut event in log {
            match &mut event.body {
                E::Created { profile } => {
                    let profile = Arc::make_mut(profile);
                    profile.id = self.state.profile.id.clone();
                    profile.parent = Some(lineage.clone());
                    event.time = now.time;
                }
                E::PermissionRequested { id, .. }
                | E::QuestionAsked { id, .. }
                | E::RequestAnswered { id, .. }
                | E::RequestExpired { id } => {
                    let new = || RequestId::from_bits(self.unique_bits());
                    *id = renamed.entry(id.clone()).or_insert_with(new).clone();
                }
                _ => {}
            }
            self.record(event);
        }
    }
}

/// How many events it takes to hold all of the message that begins at `at`.
fn end_of_message(log: &[Event], at: Seq) -> usize {
    let Some(start) = log.iter().position(|event| event.seq == at) else { return log.len() };
    let is_step = matches!(log[start].body, E::StepStarted { .. });
    let is_last = |event: &Event| {
        !is_step || matches!(event.body, E::StepEnded { .. } | E::StepFailed { .. })
    };
    log[start..].iter().position(is_last).map_or(log.len(), |last| start + last + 1)
}

/// A blob is named in an image, or in the text of a tool's output.
pub fn blobs_named_in(log: &[Record]) -> BTreeSet<BlobId> {
    const SHA256_DIGITS: usize = 64;
    let words = log.iter().flat_map(|record| record.data.split(|c: char| !c.is_ascii_hexdigit()));
    words.filter(|word| word.len() == SHA256_DIGITS).filter_map(|word| word.parse().ok()).collect()
}
