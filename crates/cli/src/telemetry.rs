//! Exports traces over OTLP, if the standard `OTEL_*` variables ask for that.

use std::{collections::HashMap, env};

use abide_runner::TraceContext;
use opentelemetry::{propagation::TextMapPropagator, trace::TracerProvider};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tracing::{Level, Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::filter_fn, registry::LookupSpan};

use crate::{
    error::{Error, Result},
    terminal,
};

/// They hold the collector's key, so no tool may see them.
pub(crate) const SECRETS: [&str; 2] =
    ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"];
const TRACEPARENT: &str = "traceparent";

/// Sends spans in batches from a thread of its own, and the last ones when it is dropped.
pub(crate) struct Exporter(SdkTracerProvider);

impl Exporter {
    /// It blocks, so call it outside the async runtime.
    pub(crate) fn from_env() -> Result<Option<Self>> {
        let of_traces = |name| variable(&format!("TRACES_{name}")).or_else(|| variable(name));
        let is_wanted = match env::var("OTEL_TRACES_EXPORTER").ok().filter(|it| !it.is_empty()) {
            Some(names) => names.split(',').any(|name| name.trim() == "otlp"),
            None => of_traces("ENDPOINT").is_some(),
        };
        if !is_wanted
            || env::var("OTEL_SDK_DISABLED").is_ok_and(|it| it.eq_ignore_ascii_case("true"))
        {
            return Ok(None);
        }
        if of_traces("PROTOCOL").is_some_and(|protocol| protocol != "http/protobuf") {
            terminal::note(
                "warning: no traces are exported, because the OTLP protocol must be http/protobuf",
            );
            return Ok(None);
        }
        let exporter = SpanExporter::builder().with_http().build();
        let exporter =
            exporter.map_err(|error| Error::usage(format!("cannot export traces: {error}")))?;
        let mut resource = Resource::builder();
        let is_named = env::var_os("OTEL_SERVICE_NAME").is_some()
            || env::var("OTEL_RESOURCE_ATTRIBUTES").is_ok_and(|it| it.contains("service.name="));
        if !is_named {
            resource = resource.with_service_name("abide");
        }
        let provider = SdkTracerProvider::builder().with_batch_exporter(exporter);
        Ok(Some(Self(provider.with_resource(resource.build()).build())))
    }

    /// Takes only Abide's spans. Log lines can quote an error's text, which is content.
    pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("abide"));
        layer.with_location(false).with_threads(false).with_filter(filter_fn(|it| {
            it.is_span() && *it.level() <= Level::INFO && it.target().starts_with("abide")
        }))
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown() {
            terminal::note(format!("warning: the last traces were not exported: {error}"));
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(format!("OTEL_EXPORTER_OTLP_{name}")).ok().filter(|value| !value.is_empty())
}

/// Reads and sets the trace of a span. Without an [`Exporter`], spans have none.
pub(crate) struct W3cContext;

impl TraceContext for W3cContext {
    fn set_parent(&self, span: &Span, traceparent: &str) {
        let headers = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
        if let Err(error) = span.set_parent(TraceContextPropagator::new().extract(&headers)) {
            tracing::trace!(%error, "the span is in no trace");
        }
    }

    fn traceparent(&self, span: &Span) -> Option<String> {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
        headers.remove(TRACEPARENT)
    }
}
