//! How sessions look to a person. Nothing here does I/O.

pub(crate) mod call;
pub(crate) mod child;
pub(crate) mod message;
pub(crate) mod narrator;
pub(crate) mod patch;
pub(crate) mod request;
pub(crate) mod restore;

use abide_runner::{Dollars, Reason, Schedule, SessionInfo, Timestamp, Usage, Wait};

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

/// Such as `900 tokens, $0.0027`, or `900 tokens (400 estimated), cost unknown`.
pub(crate) fn tokens(usage: &Usage) -> String {
    let tokens = match usage.estimated {
        0 => format!("{} tokens", usage.total()),
        estimated => format!("{} tokens ({estimated} estimated)", usage.total()),
    };
    match usage.cost_micros {
        Some(micros) => format!("{tokens}, {}", Dollars(micros)),
        None if usage.total() == 0 => tokens,
        None => format!("{tokens}, cost unknown"),
    }
}

/// What a session has spent, with its finished sub-agents.
pub(crate) fn spending(info: &SessionInfo) -> String {
    tokens(&tree_usage(info))
}

pub(crate) fn tree_usage(info: &SessionInfo) -> Usage {
    let mut usage = info.usage;
    usage += info.child_usage;
    usage
}

/// Such as `Context: 9000 of 200000 tokens (4%).`
pub(crate) fn context(used: u64, window: Option<u64>) -> String {
    match window.filter(|window| *window > 0) {
        Some(window) => {
            format!("Context: {used} of {window} tokens ({}%).", used.saturating_mul(100) / window)
        }
        None => format!("Context: {used} tokens."),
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
        (Some(why), _) => format!("{}: {}", info.status, reason(why)),
        (None, Some(error)) => format!("{}: {error}", info.status),
        (None, None) => info.status.to_string(),
    }
}

/// With the time at which the wait ends, if it has one.
pub(crate) fn reason(reason: &Reason) -> String {
    match reason {
        Reason::Sleep { until } => format!("{reason} until {}", time(*until)),
        Reason::Callback { deadline } => format!("{reason}, by {}", time(*deadline)),
        Reason::Delayed { at } => format!("{reason}, {}", time(*at)),
        _ => reason.to_string(),
    }
}

/// What a suspended call waits for.
pub(crate) fn wait(wait: &Wait) -> String {
    match wait {
        Wait::Time { until, .. } => format!("(sleeping until {})", time(*until)),
        Wait::Callback { key, deadline, .. } => {
            format!("(waiting until {} for a callback with the key {key})", time(*deadline))
        }
        Wait::Child { session, .. } => format!("(with the sub-agent {session})"),
        Wait::Worker { claimed: true, .. } => "(with a worker)".into(),
        Wait::Worker { queue, .. } => format!("(waiting for a worker on the queue {queue})"),
        _ => "(waiting)".into(),
    }
}

pub(crate) fn schedule(Schedule { name, cron, timezone, text, next, .. }: &Schedule) -> String {
    format!("{name}  {cron} in {timezone}, next at {}: {}", time(*next), headline(text))
}
