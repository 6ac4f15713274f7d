//! Ties the runner's spans to distributed traces, without knowing any exporter.

use tracing::Span;

use crate::shared::Shared;

/// Reads and sets the W3C trace context of a span. With `tracing-opentelemetry`, each method is a
/// propagator and one call of its `OpenTelemetrySpanExt`.
pub trait TraceContext: Send + Sync + 'static {
    /// Makes `span`, which has not been entered yet, a child of the span that `traceparent` names.
    fn set_parent(&self, span: &Span, traceparent: &str);

    /// The `traceparent` that names `span`, if it is part of a trace.
    fn traceparent(&self, span: &Span) -> Option<String>;
}

impl Shared {
    pub(crate) fn continue_trace(&self, span: &Span, traceparent: Option<&str>) {
        if let Some((context, traceparent)) = self.trace_context.as_ref().zip(traceparent) {
            context.set_parent(span, traceparent);
        }
    }

    /// The `traceparent` to store with a prompt. Without one from the caller it is that of a new
    /// span, so that all runs for the prompt still share a trace.
    pub(crate) fn trace_of_prompt(&self, callers: Option<String>) -> Option<String> {
        let own = || self.trace_context.as_ref()?.traceparent(&tracing::info_span!("admit_prompt"));
        callers.or_else(own).filter(|it| abide_domain::is_traceparent(it))
    }
}
