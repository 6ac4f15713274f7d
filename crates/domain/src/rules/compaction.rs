//! When older history gives way to a summary, and where the cut falls. The log keeps everything.

use abide_schema::{Failure, FailureKind, Message, MessageKind, ProviderError, Seq, Usage};
use serde::{Deserialize, Serialize};

use crate::{
    Assembler, Decision, Effect, Event, EventBody as E, Rejection, State,
    context::{
        active::ActiveContext,
        summary::{Summarizer, SummaryProgress},
        tokens, transcript,
    },
    machine::{evolve::Rows, run::Run},
    projection::{Change, MessageRow},
};

/// Compaction begins when a request would fill this share of the window.
const FULL_PERCENT: u64 = 80;
/// Recent messages are kept whole, up to this share of the window.
const KEEP_PERCENT: u64 = 25;
/// What is kept after an overflow that the window did not explain. There is no second compaction,
/// so this must fit the smallest window in use, beside the summary and the tools.
const KEEP_IN_UNKNOWN_WINDOW: u64 = 1000;
/// An automatic compaction must replace at least this share of the window, or it is not worth it.
const GAIN_PERCENT: u64 = 10;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Compaction {
    pub(crate) requested: bool,
    pub(crate) open: Option<OpenCompaction>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct OpenCompaction {
    pub(crate) seq: Seq,
    keep_from: Seq,
    overflow: Option<Failure>,
    /// The model that writes the summary.
    pub(crate) origin: Option<String>,
}

fn percent(whole: u64, share: u64) -> u64 {
    whole.saturating_mul(share) / 100
}

impl ActiveContext {
    /// How many messages a summary would replace, so that about `keep` tokens stay. A message is a
    /// whole step, so no cut separates a call from its result. `None` if there is nothing to gain.
    pub(crate) fn cut(&self, keep: u64) -> Option<usize> {
        let keep = keep.min(self.tokens / 2);
        let mut size = 0;
        let mut unanswered = true;
        let kept = self.history.iter().rev().take_while(|message| {
            size += tokens::of_message(message);
            // What the model has not yet answered is never summarized away.
            unanswered &= message.body.kind() != MessageKind::Assistant;
            (unanswered || size <= keep) && message.body.kind() != MessageKind::Summary
        });
        let replaced = self.history.len() - kept.count();
        let mut old = self.history.iter().take(replaced);
        old.any(|message| message.body.kind() != MessageKind::Summary).then_some(replaced)
    }
}

impl Decision {
    pub(crate) fn request_compaction(&mut self) -> Result<(), Rejection> {
        self.check_takes_input()?;
        if self.state.context.cut(0).is_none() {
            return Err(Rejection::Conflict("the session has no history to summarize".into()));
        }
        if !self.state.compaction.requested {
            self.emit(E::CompactionRequested {});
        }
        self.effects.push(Effect::Wake);
        Ok(())
    }

    pub(crate) fn compact_on_request(&mut self, run: &mut Run) {
        if !self.start_compaction(run, None) {
            let error = Failure::new(FailureKind::Unknown, "There is no history to summarize");
            self.emit(E::CompactionFailed { error, usage: Usage::default(), again: false });
            self.advance(run);
        }
    }

    /// Returns whether it has begun a compaction.
    pub(crate) fn compact_if_full(&mut self, run: &mut Run) -> bool {
        let Some(window) = run.model().context_window else { return false };
        let context = &self.state.context;
        let worth_it = |replaced| {
            let gain: u64 = context.history.iter().take(replaced).map(tokens::of_message).sum();
            gain >= percent(window, GAIN_PERCENT)
        };
        !self.state.turn.attempts.tried_compaction
            && context.size(&run.agent) >= percent(window, FULL_PERCENT)
            && context.cut(percent(window, KEEP_PERCENT)).is_some_and(worth_it)
            && self.start_compaction(run, None)
    }

    /// Returns false if there is nothing to summarize.
    pub(crate) fn start_compaction(&mut self, run: &mut Run, overflow: Option<Failure>) -> bool {
        let context = &self.state.context;
        // An overflow proves that the window is smaller than the request, whatever was configured.
        let proven = overflow.as_ref().map(|_| context.size(&run.agent));
        let window = run.model().context_window.into_iter().chain(proven).min().unwrap_or(u64::MAX);
        let mut keep = percent(window, KEEP_PERCENT);
        if proven == Some(window) {
            keep = keep.min(KEEP_IN_UNKNOWN_WINDOW);
        }
        let Some(replaced) = context.cut(keep) else { return false };
        let keep_from = context.history.get(replaced).map_or(self.state.length, |kept| kept.seq);
        run.summarizer = Some(Summarizer::new(context.history.iter().take(replaced), window));
        let origin = Some(run.model().origin.to_string());
        self.emit(E::CompactionStarted { keep_from, overflow, origin });
        self.request_summary(run);
        true
    }

    fn request_summary(&mut self, run: &mut Run) {
        let working = run.is_working();
        let origin = run.model().origin.clone();
        if let Some(summarizer) = run.summarizer.as_mut().filter(|_| working) {
            let request = summarizer.request(&self.state.profile.key(), &origin);
            self.open_stream(run, request, Assembler::for_summary());
        }
    }

    /// Takes the answer to a summary request, once there is one.
    pub(crate) fn advance_compaction(&mut self, run: &mut Run) {
        let Some(mut summarizer) = run.summarizer.take() else { return };
        let Some(end) = run.take_response_end() else {
            run.summarizer = Some(summarizer);
            return;
        };
        let progress = summarizer.finish_piece(end);
        let usage = summarizer.usage;
        match progress {
            SummaryProgress::More => {
                run.summarizer = Some(summarizer);
                self.request_summary(run);
            }
            SummaryProgress::Done(summary) => {
                self.emit(E::CompactionEnded { summary, usage });
                self.restate_schemas();
            }
            SummaryProgress::Failed(error) => self.fail_compaction(run, &error, usage),
        }
    }

    fn fail_compaction(&mut self, run: &Run, error: &ProviderError, usage: Usage) {
        let overflow = self.state.compaction.open.as_ref().and_then(|open| open.overflow.clone());
        let next_try = self.next_try(run, error);
        let again = next_try.is_some();
        self.emit(E::CompactionFailed { error: error.failure.clone(), usage, again });
        match (next_try, overflow) {
            (Some(next_try), _) => self.emit(next_try),
            (None, Some(overflow)) => self.fail_request(run, &overflow, Usage::default()),
            (None, None) => {}
        }
    }
}

impl State {
    pub(crate) fn on_compaction_started(
        &mut self,
        event: &Event,
        keep_from: Seq,
        overflow: Option<Failure>,
        origin: Option<String>,
    ) {
        let open = OpenCompaction { seq: event.seq, keep_from, overflow, origin };
        self.compaction.open = Some(open);
        self.timer = None;
    }

    pub(crate) fn on_compaction_ended(&mut self, event: &Event, usage: Usage, rows: &mut Rows) {
        let Some(open) = self.compaction.open.clone() else { return };
        let Some(body) = transcript::content(&event.body) else { return };
        self.turn.attempts.compacted_on_overflow |= open.overflow.is_some();
        self.close_compaction(usage);
        let row = MessageRow { seq: event.seq, kind: body.kind(), source_seq: None };
        rows.put(|| Change::Message(row));
        let history = self.context.history.clone();
        let kept = history.iter().filter(|message| {
            message.seq >= open.keep_from && message.body.kind() != MessageKind::Summary
        });
        let summary = Message::new(event.seq, event.time, body);
        self.context.restart([summary].into_iter().chain(kept.cloned()));
    }

    pub(crate) fn on_compaction_failed(&mut self, usage: Usage, again: bool) {
        if again {
            self.add_usage(usage);
            self.compaction.open = None;
        } else {
            self.close_compaction(usage);
        }
    }

    fn close_compaction(&mut self, usage: Usage) {
        self.add_usage(usage);
        self.compaction = Compaction::default();
        if self.turn.is_open() {
            self.turn.attempts.tried_compaction = true;
        } else {
            // No `turn.ended` will follow to reset these counters.
            self.turn.attempts = Default::default();
            self.recovery.attempts = 0;
        }
    }
}
