//! How sessions look to a person. Nothing here does I/O.

pub(crate) mod call;
pub(crate) mod message;
pub(crate) mod narrator;
pub(crate) mod request;

use abide_runner::{SessionInfo, Timestamp, Usage};

const HEADLINE_CHARACTERS: usize = 160;

/// The start of `text`, on one line.
pub(crate) fn headline(text: &str) -> String {
    let text = text.trim();
    let line: String =
        text.chars().take_while(|c| !matches!(c, '\n' | '\r')).take(HEADLINE_CHARACTERS).collect();
    if line.len() < text.len() { line + " …" } else { line }
}

/// Such as `1 session` or `2 sessions`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as `900 tokens`, or `900 tokens (400 estimated)`.
pub(crate) fn tokens(usage: &Usage) -> String {
    match usage.estimated {
        0 => format!("{} tokens", usage.total()),
        estimated => format!("{} tokens ({estimated} estimated)", usage.total()),
    }
}

/// In the user's time zone, to the second.
pub(crate) fn time(time: Timestamp) -> String {
    match jiff::Timestamp::from_millisecond(time.0) {
        Ok(time) => jiff::tz::TimeZone::system().to_datetime(time).strftime("%F %T").to_string(),
        Err(_) => time.0.to_string(),
    }
}

/// The status, with its reason or its error.
pub(crate) fn status(info: &SessionInfo) -> String {
    match (&info.reason, &info.error) {
        (Some(reason), _) => format!("{}: {reason}", info.status),
        (None, Some(error)) => format!("{}: {error}", info.status),
        (None, None) => info.status.to_string(),
    }
}
