//! Gives a server's error its class. Codes and statuses decide before wording does.

use std::time::{Duration, SystemTime};

use abide_schema::FailureKind;
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

use crate::{
    fault::Fault,
    wire::{elements, filled},
};

/// How the codes for spent credit end. Anthropic has one for each kind of spending limit.
const QUOTA_CODES: &[&str] = &[
    "insufficient_quota",
    "insufficient_balance",
    "credit_balance_exhausted",
    "spend_limit_reached",
    "spend_limit_exceeded",
    "usage_limit_reached",
    "budget_exceeded",
    "exceeded_current_quota_error",
    "billing_error",
    "billing_not_active",
    "billing_hard_limit_reached",
];
const QUOTA_WORDS: &[&str] =
    &["credit balance is too low", "insufficient balance", "specified api usage limits"];
/// The server could not parse what its model wrote, and another try may well succeed.
const MISTAKE_WORDS: &[&str] =
    &["tool_use_failed", "output_parse_failed", "json_validate_failed", "error parsing tool call"];
const AUTH_WORDS: &[&str] = &["api key not valid", "pass a valid api key", "incorrect api key"];
const RATE_WORDS: &[&str] = &[
    "rate limit",
    "rate_limit",
    "too many requests",
    "throttl",
    "per minute",
    "per day",
    "please wait",
];
const OVERFLOW_WORDS: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "too_many_prompt_tokens",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "exceeds the context window",
    "exceed context limit",
    "exceeds the available context size",
    "context size has been exceeded",
    "maximum context length",
    "maximum prompt length",
    "longer than the context length",
    "reduce the length of the messages",
    "exceeds the maximum number of tokens",
    "prompt exceeds max",
    "too many tokens",
    "too many total text bytes",
    "prompt: expected maxlength",
    "range of input length",
    "`inputs` must have less than",
    // Compaction is also the cure for too many images.
    "too many images",
    "too much media",
    "many-image requests",
];
/// One of these with one of [`EXCESS_WORDS`] is an overflow too, however the server joins them.
const WINDOW_WORDS: &[&str] = &[
    "context length",
    "context window",
    "context size",
    "context limit",
    "context_length",
    "context_window",
    "n_ctx",
    "model length",
    "max_model_len",
    "max_seq_len",
    "sequence length",
    "model token limit",
    "input length",
    "input token",
    "`inputs` tokens",
    "prompt length",
    "prompt token",
];
const EXCESS_WORDS: &[&str] = &[
    "exceed",
    "overflow",
    "too long",
    "too large",
    "too many",
    "longer than",
    "larger than",
    "greater than",
    "not enough",
    "must be <",
    "must not be more",
];
const REASONING_WORDS: &[&str] = &[
    "`signature` in `thinking`",
    "signature in thinking",
    "thinking.signature",
    "redacted_thinking",
    "bound to a different conversation",
    "invalid_encrypted_content",
    "encrypted content",
    "of type 'reasoning' was provided without",
    "without its required 'reasoning' item",
    "items are not persisted",
    "thought signature",
    "thought_signature",
];
const IMAGE_WORDS: &[&str] = &[
    "image input",
    "image_url",
    "support image",
    "could not process image",
    "invalid image",
    "valid image",
    "not a multimodal model",
];
/// Some servers answer a part that they do not know, such as a PDF, with a 500.
const UNKNOWN_PART_WORDS: &[&str] =
    &["unsupported content[].type", "unsupported content part", "unknown part type"];
/// The status that an error's code stands for, when it comes inside a stream.
const STATUS_OF_CODE: &[(&str, u64)] = &[
    ("invalid_api_key", 401),
    ("authentication_error", 401),
    ("permission_error", 403),
    ("not_found_error", 404),
    ("request_too_large", 413),
    ("rate_limit_error", 429),
    ("rate_limit_exceeded", 429),
    ("too_many_requests", 429),
    ("api_error", 500),
    ("server_error", 500),
    ("internal_error", 500),
    ("server_is_overloaded", 503),
    ("service_unavailable_error", 503),
    ("timeout_error", 504),
    ("overloaded_error", 529),
    ("invalid_prompt", 400),
    ("invalid_request_error", 400),
];

/// The fault of a response that is not a stream of events.
pub(crate) fn response(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Fault {
    let what = format!("answered {}", status.as_u16());
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    if status.is_redirection() {
        let target = header("location").and_then(|url| url.split('?').next()).unwrap_or_default();
        return Fault::new(FailureKind::InvalidRequest, format!("{what}, a redirect"))
            .detail(target)
            .advice("A redirect could give the key away, so set the base URL to its target.");
    }
    let body =
        serde_json::from_slice(body).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(body)));
    if status.is_success() {
        return event(&body).unwrap_or_else(|| {
            Fault::invalid_stream(format!("{what} with no stream of events"))
                .advice("Check the protocol and the base URL, which usually ends in /v1.")
        });
    }
    let mut report = Report::new(&body);
    report.status = Some(status.as_u16().into());
    let asked = wait_in_headers(header("retry-after-ms"), header("retry-after"), SystemTime::now());
    report.retry_after = asked.or(report.retry_after);
    let mut fault = report.fault(what);
    match (header("x-should-retry"), fault.kind) {
        (Some("true"), _) => fault.kind = FailureKind::Transient,
        (Some("false"), FailureKind::Transient) => fault.kind = FailureKind::Unknown,
        _ => {}
    }
    fault
}

/// The fault that an event of a stream reports, if any.
pub(crate) fn event(event: &Value) -> Option<Fault> {
    let is_error = matches!(event["type"].as_str(), Some("error" | "response.failed"))
        || event["object"] == "error"
        || event["error"].as_object().is_some_and(|error| !error.is_empty())
        || filled(&event["error"]).is_some();
    is_error.then(|| error_event(event))
}

/// The fault of an event that is known to be an error.
pub(crate) fn error_event(event: &Value) -> Fault {
    Report::new(event).fault("reported an error".to_owned())
}

/// An error's facts, from wherever this server puts them.
struct Report<'a> {
    status: Option<u64>,
    codes: Vec<&'a str>,
    message: String,
    retry_after: Option<Duration>,
}

impl<'a> Report<'a> {
    fn new(body: &'a Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let places = [&body["error"], &body["response"]["error"], &body["detail"]];
        let error = places.into_iter().find(|error| !error.is_null()).unwrap_or(body);
        let codes = [&error["details"]["error_code"], &error["code"], &error["type"]];
        let codes: Vec<&str> = codes.into_iter().filter_map(Value::as_str).collect();

        let words = error.as_str().or_else(|| filled(&error["message"]));
        let mut message = words.map_or_else(|| error.to_string(), str::to_owned);
        if let Some(upstream) = filled(&error["metadata"]["raw"]) {
            message = format!("{message}: {upstream}");
        }

        let numbers = [&error["status_code"], &error["code"]].into_iter().filter_map(Value::as_u64);
        let by_code = STATUS_OF_CODE.iter().filter(|(code, _)| codes.contains(code));
        let status = numbers.chain(by_code.map(|(_, status)| *status)).next();
        let delays = elements(&error["details"]).iter().filter_map(|d| d["retryDelay"].as_str());
        let retry_after = delays.filter_map(|delay| wait(delay.strip_suffix('s')?, 1.0)).next();
        Self { status, codes, message, retry_after }
    }

    fn fault(self, what: String) -> Fault {
        use FailureKind::{Auth, ContextOverflow, InvalidRequest, Quota, Transient, Unknown};

        let text = format!("{} {}", self.codes.join(" "), self.message).to_lowercase();
        let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
        let is_quota_code = |code: &&str| QUOTA_CODES.iter().any(|end| code.ends_with(end));
        let overflows = says(OVERFLOW_WORDS) || (says(WINDOW_WORDS) && says(EXCESS_WORDS));
        let out_of_credit = self.codes.iter().any(is_quota_code)
            || says(QUOTA_WORDS)
            || (self.status == Some(402) && self.retry_after.is_none());
        let fault = |kind| Fault::new(kind, what).detail(self.message);
        let mut fault = match self.status {
            _ if out_of_credit => fault(Quota)
                .advice("Add credit to the account or raise its limit, or use another model."),
            Some(401 | 403) => fault(Auth),
            Some(413) => fault(ContextOverflow),
            Some(402 | 429) => fault(Transient),
            _ if says(MISTAKE_WORDS) => {
                let mut fault = fault(Transient);
                fault.model_mistake = true;
                fault
            }
            _ if says(RATE_WORDS) => fault(Transient),
            _ if says(AUTH_WORDS) => fault(Auth),
            _ if overflows => fault(ContextOverflow),
            _ if says(REASONING_WORDS) => {
                let mut fault = fault(InvalidRequest);
                fault.refused_reasoning = true;
                fault
            }
            _ if says(IMAGE_WORDS) => {
                let mut fault = fault(InvalidRequest);
                fault.refused_images = true;
                fault
            }
            _ if says(UNKNOWN_PART_WORDS) => fault(InvalidRequest),
            Some(408 | 409 | 500..=599) => fault(Transient),
            Some(404 | 405) => fault(InvalidRequest)
                .advice("Check the model's name and the base URL, which usually ends in /v1."),
            Some(400) if text.contains("/v1/responses") => fault(InvalidRequest)
                .advice("The protocol `openai` uses that endpoint, and `openai-chat` does not."),
            Some(400..=499) => fault(InvalidRequest),
            _ => fault(Unknown),
        };
        fault.retry_after = self.retry_after;
        fault
    }
}

fn wait_in_headers(millis: Option<&str>, after: Option<&str>, now: SystemTime) -> Option<Duration> {
    let until =
        |date| Some(httpdate::parse_http_date(date).ok()?.duration_since(now).unwrap_or_default());
    millis
        .and_then(|millis| wait(millis, 1000.0))
        .or_else(|| wait(after?, 1.0))
        .or_else(|| until(after?))
}

fn wait(count: &str, per_second: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(count.trim().parse::<f64>().ok()? / per_second).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_retry_after_is_read() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:37 GMT").unwrap();
        let cases = [
            (Some("250"), Some("9"), Some(250)),
            (Some("soon"), Some("1.5"), Some(1500)),
            (None, Some("0"), Some(0)),
            (None, Some("18000"), Some(18_000_000)),
            (None, Some("Sun, 06 Nov 1994 08:50:37 GMT"), Some(60_000)),
            (None, Some("Sun, 06 Nov 1994 08:00:00 GMT"), Some(0)),
            (None, Some("-1"), None),
            (None, Some("NaN"), None),
            (None, Some("1e99"), None),
            (None, None, None),
        ];
        for (millis, after, expected) in cases {
            let wait = wait_in_headers(millis, after, now);
            assert_eq!(wait, expected.map(Duration::from_millis), "{millis:?} {after:?}");
        }
    }
}
