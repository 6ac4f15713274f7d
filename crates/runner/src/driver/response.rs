//! A provider's open stream.

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    task::{Context, Poll},
    time::Instant,
};

use abide_domain::{
    Assembled, Assembler, Output, ProviderRequest,
    ports::{Blobs, Provider, ResponseStream},
};
use abide_schema::{Failure, FailureKind, ProviderError, StreamItem};
use futures_util::{StreamExt, stream};
use tracing::{Span, field::Empty};

use super::{panic::panic_message, span::mark_failed};
use crate::{api::next_request, shared::Shared};

pub(super) struct Response {
    stream: ResponseStream,
    assembler: Assembler,
    span: Span,
    /// The model, and when it was asked. Absent if the request was not sent.
    sent: Option<(Arc<dyn Provider>, Instant)>,
}

/// What the stream did next.
pub(super) enum StreamStep {
    Item(Option<Assembled>),
    /// It is over, with this error or none.
    End(Option<ProviderError>),
}

impl Response {
    pub(super) fn open(
        shared: &Arc<Shared>,
        provider: Arc<dyn Provider>,
        request: ProviderRequest,
        assembler: Assembler,
        blobs: Arc<dyn Blobs>,
    ) -> Self {
        let origin = provider.origin();
        if let Some(Failure { kind, message, .. }) = &request.skippable_after
            && !shared.breakers.admits_retry(origin, shared.clock.now())
        {
            let skipped = stream::iter([Err(ProviderError::new(*kind, message))]);
            return Self { stream: skipped.boxed(), assembler, span: Span::none(), sent: None };
        }
        let (protocol, model) = origin.split_once('/').unwrap_or((origin, origin));
        let span = tracing::info_span!(
            "chat",
            otel.name = format!("chat {model}"),
            otel.kind = "client",
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = protocol,
            gen_ai.request.model = model,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            otel.status_code = Empty,
            "error.type" = Empty,
        );
        let report = report_to_breaker(shared.clone(), provider.clone());
        let sent = Some((provider.clone(), Instant::now()));
        let recorder = shared.recorder.clone();
        let lazy = stream::once(async move {
            if let Some(recorder) = recorder {
                Box::pin(next_request::record(&recorder, &*provider, &request, &blobs)).await;
            }
            provider.stream(request, blobs)
        });
        let lazy = lazy.flatten().inspect(report);
        let stream = AssertUnwindSafe(lazy).catch_unwind().map(|item| {
            item.unwrap_or_else(|panic| {
                let message = format!("The provider panicked: {}", panic_message(&*panic));
                Err(ProviderError::new(FailureKind::Unknown, message))
            })
        });
        Self { stream: stream.boxed(), assembler, span, sent }
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<StreamStep> {
        let _entered = self.span.enter();
        self.stream.poll_next_unpin(cx).map(|item| {
            match item.map(|item| self.assembler.push(item?)) {
                Some(Ok(assembled)) => StreamStep::Item(assembled),
                Some(Err(error)) => StreamStep::End(Some(error)),
                None => StreamStep::End(None),
            }
        })
    }

    /// Drops the stream, which cancels the request, and yields its unfinished parts and its end.
    pub(super) fn close(
        self,
        shared: &Shared,
        error: Option<ProviderError>,
    ) -> impl Iterator<Item = Output> {
        let Self { assembler, span, sent, .. } = self;
        assembler.close(error).inspect(move |output| {
            if let Output::Closed(result, usage) = output {
                span.record("gen_ai.usage.input_tokens", usage.input);
                span.record("gen_ai.usage.output_tokens", usage.output);
                if let Err(error) = result {
                    mark_failed(&span, tracing::field::debug(error.failure.kind));
                }
                if let Some((provider, began)) = &sent {
                    let has_failed = result
                        .as_ref()
                        .is_err_and(|it| it.failure.kind != FailureKind::Interrupted);
                    shared.meters.record_response(provider.origin(), began.elapsed(), has_failed);
                }
            }
        })
    }
}

/// Tells the model's circuit breaker of a response's first output, and of a transient error.
fn report_to_breaker(
    shared: Arc<Shared>,
    provider: Arc<dyn Provider>,
) -> impl FnMut(&Result<StreamItem, ProviderError>) {
    let mut has_output = false;
    move |item| match item {
        // An overloaded server can send the usage before its error.
        Ok(StreamItem::Usage(_)) => {}
        Ok(_) if !has_output => {
            has_output = true;
            shared.breakers.record_success(provider.origin());
        }
        Err(error) if error.failure.kind == FailureKind::Transient && !error.model_mistake => {
            shared.breakers.record_transient_error(provider.origin());
        }
        _ => {}
    }
}
