//! Tells a session's subscribers and waiters what has committed, with its deltas in their places.

use std::sync::Arc;

use abide_domain::{Event, EventBody, Record, ports::Append, projection::Change};
use abide_schema::{Delta, DeltaKind};

use super::desk::Desk;
use crate::channel::Feed;

impl Desk {
    /// Shows a delta at once, or right after the start of its part has committed.
    pub(super) fn show(&mut self, mut delta: Delta) {
        if !self.channel.has_subscribers() {
            return;
        }
        let state = self.state();
        let started = delta.kind == DeltaKind::Compaction || delta.part < state.open_parts();
        match state.open_message().filter(|_| started) {
            Some(message) => {
                delta.message = message;
                self.channel.publish(|| Feed::Delta(state.length(), Arc::new(delta)));
            }
            None => self.held.push(delta),
        }
    }

    pub(super) fn announce(&mut self, append: &Append, events: &[Event]) {
        self.channel.set_announced(append.next + events.len() as u64);
        if self.channel.has_subscribers() {
            self.publish(&append.events, events);
        }
        // Those who wait are not woken by every step of a long turn.
        let stands_anew = append.changes.iter().any(|change| matches!(change, Change::Session(_)));
        if stands_anew || events.iter().any(|event| ends_a_wait(&event.body)) {
            self.channel.tell_waiters();
        }
    }

    fn publish(&mut self, records: &[Record], events: &[Event]) {
        let mut message = self.state().open_message().unwrap_or_default();
        for (record, event) in records.iter().zip(events) {
            self.channel.publish(|| Feed::Event(Arc::new(record.clone())));
            match &event.body {
                EventBody::StepStarted { .. } => message = event.seq,
                EventBody::TextStarted { part, .. }
                | EventBody::ReasoningStarted { part, .. }
                | EventBody::ToolInputStarted { part, .. } => {
                    for mut delta in self.held.extract_if(.., |delta| delta.part == *part) {
                        delta.message = message;
                        self.channel.publish(|| Feed::Delta(event.seq + 1, Arc::new(delta)));
                    }
                }
                _ => {}
            }
        }
    }
}

fn ends_a_wait(event: &EventBody) -> bool {
    matches!(
        event,
        EventBody::TurnEnded { .. }
            | EventBody::PromptCancelled { .. }
            | EventBody::CompactionEnded { .. }
            | EventBody::CompactionFailed { .. }
    )
}
