//! The span of a run. One run can serve several prompts in turn, each in a trace of its own.

use abide_domain::{Event, EventBody};
use tracing::{Span, field::Empty};

use super::writer::SessionWriter;

pub(super) struct RunSpan {
    span: Span,
    traceparent: Option<String>,
}

impl RunSpan {
    pub(super) fn new(writer: &SessionWriter) -> Self {
        let profile = writer.state().profile();
        let agent = profile.agent.as_deref();
        let span = tracing::info_span!(
            parent: None,
            "invoke_agent",
            otel.name = agent.map(|name| format!("invoke_agent {name}")),
            otel.status_code = Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.conversation.id = %profile.id,
            gen_ai.agent.name = agent,
            abide.tenant = profile.tenant.as_ref().map(|tenant| tenant.as_str()),
            "error.type" = Empty,
        );
        let traceparent = writer.state().traceparent();
        writer.shared.continue_trace(&span, traceparent);
        Self { span, traceparent: traceparent.map(Into::into) }
    }

    pub(super) fn get(&self) -> &Span {
        &self.span
    }

    /// Notes a turn that these committed events have failed, and moves on to the next prompt's trace.
    pub(super) fn follow(&mut self, writer: &SessionWriter, events: &[Event]) {
        for event in events {
            if let EventBody::TurnEnded { verdict, .. } = &event.body
                && let Some(error) = &verdict.error
            {
                mark_failed(&self.span, tracing::field::debug(error.kind));
            }
        }
        if writer.machine.is_running()
            && writer.state().traceparent() != self.traceparent.as_deref()
        {
            *self = Self::new(writer);
        }
    }
}

/// Only the class of an error goes into a trace, since its text is content.
pub(super) fn mark_failed(span: &Span, class: impl tracing::Value) {
    span.record("error.type", class).record("otel.status_code", "ERROR");
}
