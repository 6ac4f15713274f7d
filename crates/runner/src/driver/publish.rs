//! Tells a session's subscribers and waiters what has committed, with its deltas in their places.

use std::sync::Arc;

use abide_domain::{
    Event, EventBody, Record,
    ports::{Append, RemoteCallChange},
    projection::Change,
};
use abide_schema::{Delta, DeltaKind};

use super::writer::SessionWriter;
use crate::dispatch::channel::Broadcast;

/// Subscribers read a larger event from the log, so that one that has stalled keeps little alive.
const MAX_BROADCAST_BYTES: usize = 64 << 10;

impl SessionWriter {
    /// Publishes a delta at once, or right after the start of its part has committed.
    pub(super) fn publish_delta(&mut self, mut delta: Delta) {
        if !self.channel.has_subscribers() {
            return;
        }
        let state = self.state();
        let started = delta.kind == DeltaKind::Compaction || delta.part < state.open_parts();
        match state.open_message().filter(|_| started) {
            Some(message) => {
                delta.message = message;
                self.channel.publish(|| Broadcast::Delta(state.length(), Arc::new(delta)));
            }
            None => self.held_deltas.push(delta),
        }
    }

    /// Forgets the deltas of parts that will never start.
    pub(super) fn drop_held_deltas(&mut self) {
        self.held_deltas.clear();
    }

    pub(super) fn publish_commit(&mut self, append: &Append, events: &[Event]) {
        self.channel.set_announced(append.next + events.len() as u64);
        if self.channel.has_subscribers() {
            self.publish_events(&append.events, events);
        }
        if append.remote_calls.iter().any(RemoteCallChange::is_offer) {
            self.shared.offered.notify_waiters();
        }
        if !append.notices.is_empty() {
            self.shared.feed_end.send_modify(|_| {});
        }
        // An ordinary step changes only the progress, and wakes no waiter.
        let row_changed = append.changes.iter().any(|change| matches!(change, Change::Session(_)));
        if row_changed || events.iter().any(|event| ends_a_wait(&event.body)) {
            self.channel.notify_waiters();
        }
    }

    fn publish_events(&mut self, records: &[Record], events: &[Event]) {
        let mut message = self.state().open_message().unwrap_or_default();
        for (record, event) in records.iter().zip(events) {
            self.channel.publish(|| {
                if record.data.len() <= MAX_BROADCAST_BYTES {
                    Broadcast::Event(Arc::new(record.clone()))
                } else {
                    Broadcast::Grown((record.seq + 1).into())
                }
            });
            match &event.body {
                EventBody::StepStarted { .. } => message = event.seq,
                EventBody::TextStarted { part, .. }
                | EventBody::ReasoningStarted { part, .. }
                | EventBody::ToolInputStarted { part, .. } => {
                    for mut delta in self.held_deltas.extract_if(.., |delta| delta.part == *part) {
                        delta.message = message;
                        self.channel.publish(|| Broadcast::Delta(event.seq + 1, Arc::new(delta)));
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
