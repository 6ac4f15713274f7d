//! Approvals and questions, and the answers that a person types.

use abide_runner::{Answer, Clock, Request, RequestBody, SystemClock};

use super::call;
use crate::terminal::hint::SAME_PLACE;
use crate::terminal::{Safe, style};

/// All that is asked.
pub(crate) fn describe(request: &Request) -> Safe {
    let (title, detail) = match &request.body {
        RequestBody::Approval { tool, input, reason, .. } => {
            let reason = reason.as_deref().map(|it| format!(": {}", super::headline(it)));
            (
                format!("{tool} needs approval{}", reason.unwrap_or_default()),
                call::in_full(tool, input),
            )
        }
        RequestBody::Question(question) => {
            let options = question.options.iter().zip(1..);
            let options = options.map(|(option, n)| format!("{n}. {}", option.replace('\n', " ")));
            let lines = question.text.lines().map(str::to_owned).chain(options);
            ("The agent asks".into(), call::block(lines.map(Safe::from).collect(), usize::MAX))
        }
        _ => ("A request of a newer kind".into(), Safe::default()),
    };
    let when = if has_expired(request) { "expired at" } else { "until" };
    let expiry = request.expires_at.map(|at| format!(" ({when} {})", super::time(at)));
    Safe::styled(style::NOTICE, format!("? {title}{}\n", expiry.unwrap_or_default())).then(detail)
}

/// It is still listed until a runtime has recorded that.
pub(crate) fn has_expired(request: &Request) -> bool {
    request.expires_at.is_some_and(|at| at <= SystemClock.now())
}

/// The commands that answer it.
pub(crate) fn commands(request: &Request) -> String {
    let id = &request.id;
    match &request.body {
        RequestBody::Question(_) => format!("`abide answer {id} TEXT{SAME_PLACE}`"),
        _ => format!("`abide approve {id}{SAME_PLACE}` or `abide deny {id}{SAME_PLACE}`"),
    }
}

/// What to put before the cursor.
pub(crate) fn prompt(request: &Request) -> &'static str {
    match &request.body {
        RequestBody::Question(_) => "Answer: ",
        RequestBody::Approval { once: true, .. } => "Allow? [y]es, [n]o [reason]: ",
        _ => "Allow? [y]es, [a]lways, [n]o [reason]: ",
    }
}

/// The answer that `line` gives, if it gives one. Only a plain yes approves.
pub(crate) fn parse_answer(request: &Request, line: &str) -> Option<Answer> {
    let line = line.trim();
    if let RequestBody::Question(question) = &request.body {
        let numbered = line.parse::<usize>().ok().and_then(|n| n.checked_sub(1));
        let literal = question.options.iter().find(|option| *option == line);
        let option = literal.or(numbered.and_then(|index| question.options.get(index)));
        let text = option.map_or(line, String::as_str);
        return (!text.is_empty()).then(|| Answer::Text { text: text.to_owned() });
    }
    let (word, rest) = line.split_once([' ', ',', ':']).unwrap_or((line, ""));
    match (word.to_lowercase().as_str(), rest.trim()) {
        ("y" | "yes", "") => Some(Answer::Allow),
        ("a" | "always", "")
            if !matches!(request.body, RequestBody::Approval { once: true, .. }) =>
        {
            Some(Answer::AllowSession)
        }
        ("n" | "no", "") => Some(Answer::Deny { reason: None }),
        ("n" | "no", reason) => Some(Answer::Deny { reason: Some(reason.to_owned()) }),
        _ => None,
    }
}

/// Such as `allowed for the session`.
pub(crate) fn verb(answer: &Answer) -> &'static str {
    match answer {
        Answer::Allow => "allowed",
        Answer::AllowSession => "allowed for the session",
        Answer::Deny { .. } => "denied",
        _ => "answered",
    }
}
