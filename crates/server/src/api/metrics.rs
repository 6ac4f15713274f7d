//! The runtime's figures, in Prometheus's text format. No label names a session or a tenant.

use abide_runner::{Histogram, Metrics, Status};
use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::{
    auth::caller::Caller,
    openapi::{Describe, Operation},
    problem::Problem,
};

const STATUSES: [Status; 5] =
    [Status::Idle, Status::Running, Status::Waiting, Status::Failed, Status::Parked];

type Labels<'a> = &'a [(&'a str, &'a str)];

/// The text of a scrape, and the family that samples are being added to.
#[derive(Default)]
pub(crate) struct Exposition {
    text: String,
    family: &'static str,
}

pub(crate) async fn get(caller: Caller) -> Result<Exposition, Problem> {
    let metrics = caller.runtime.metrics().await?;
    let mut out = Exposition::default();
    out.add_store(&metrics);
    out.add_node(&metrics);
    out.add_models(&metrics);
    Ok(out)
}

impl Exposition {
    fn add_store(&mut self, metrics: &Metrics) {
        self.begin("sessions", "gauge", "The sessions of this pool in the store.");
        for it in &metrics.sessions {
            let reason = it.reason.as_deref().unwrap_or("none");
            self.sample(
                "",
                &[("status", &it.status.to_string()), ("reason", reason)],
                it.count as f64,
            );
        }
        // An alert on a status needs its series to exist.
        for status in STATUSES
            .into_iter()
            .filter(|status| metrics.sessions.iter().all(|it| it.status != *status))
        {
            self.sample("", &[("status", &status.to_string()), ("reason", "none")], 0.0);
        }
        self.begin(
            "oldest_due_seconds",
            "gauge",
            "How long the oldest work that no node has taken has been due.",
        );
        self.sample("", &[], metrics.oldest_due.as_secs_f64());
        self.begin(
            "webhook_lag_seconds",
            "gauge",
            "The age of the oldest notice that a webhook has yet to get.",
        );
        for (name, lag) in &metrics.consumer_lag {
            self.sample("", &[("webhook", name)], lag.as_secs_f64());
        }
    }

    fn add_node(&mut self, metrics: &Metrics) {
        self.begin("runs", "gauge", "The sessions that this node is running.");
        self.sample("", &[], metrics.running as f64);
        self.begin("recoveries_total", "counter", "The sessions that this node has recovered.");
        self.sample("", &[], metrics.recoveries as f64);
        self.begin("commit_duration_seconds", "histogram", "How long this node's commits take.");
        self.histogram(&[], &metrics.commits);
    }

    fn add_models(&mut self, Metrics { models, .. }: &Metrics) {
        self.begin(
            "provider_duration_seconds",
            "histogram",
            "How long responses take, to their end.",
        );
        models.iter().for_each(|(name, it)| self.histogram(&[("model", name)], &it.responses));
        self.begin(
            "provider_failures_total",
            "counter",
            "The requests to a model that have failed.",
        );
        models
            .iter()
            .for_each(|(name, it)| self.sample("", &[("model", name)], it.failures as f64));
        self.begin(
            "tokens_total",
            "counter",
            "The tokens that this node has spent. Input includes the cached ones.",
        );
        for (name, usage) in models.iter().map(|(name, it)| (name, it.usage)) {
            let kinds = [
                ("input", usage.input),
                ("output", usage.output),
                ("cache_read", usage.cache_read),
                ("cache_write", usage.cache_write),
                ("estimated", usage.estimated),
            ];
            for (kind, count) in kinds {
                self.sample("", &[("model", name), ("kind", kind)], count as f64);
            }
        }
        self.begin(
            "cost_dollars_total",
            "counter",
            "What this node has spent on responses with a known price.",
        );
        for (name, it) in models {
            if let Some(micros) = it.usage.cost_micros {
                self.sample("", &[("model", name)], micros as f64 / 1e6);
            }
        }
    }

    fn begin(&mut self, family: &'static str, kind: &str, help: &str) {
        self.family = family;
        self.text += &format!("# HELP abide_{family} {help}\n# TYPE abide_{family} {kind}\n");
    }

    fn histogram(&mut self, labels: Labels, histogram: &Histogram) {
        let buckets = histogram.buckets().map(|(bound, count)| (bound.to_string(), count));
        for (bound, count) in buckets.chain([("+Inf".into(), histogram.count())]) {
            self.sample("_bucket", &[labels, &[("le", &bound)]].concat(), count as f64);
        }
        self.sample("_sum", labels, histogram.sum().as_secs_f64());
        self.sample("_count", labels, histogram.count() as f64);
    }

    fn sample(&mut self, suffix: &str, labels: Labels, value: f64) {
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels = Vec::from_iter(
            labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escape(text))),
        );
        let labels =
            if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        self.text += &format!("abide_{}{suffix}{labels} {value}\n", self.family);
    }
}

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], self.text)
            .into_response()
    }
}

impl Describe for Exposition {
    fn describe(operation: &mut Operation) {
        operation.respond(
            200,
            "Prometheus's text format.",
            json!({ "text/plain": { "schema": { "type": "string" } } }),
        );
    }
}
