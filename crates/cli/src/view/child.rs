//! Sub-agents, and how far they have come.

use abide_runner::{Message, MessageBody, SessionInfo, Status};
use serde::Serialize;

use super::{call, headline};
use crate::terminal::{Safe, style};

/// A session below the one that is shown.
#[derive(Debug, Serialize)]
pub(crate) struct Descendant {
    #[serde(flatten)]
    pub(crate) info: SessionInfo,
    /// Its latest step, if it is still working.
    #[serde(skip)]
    pub(crate) step: Option<Message>,
}

impl Descendant {
    /// Its task, its id and its progress.
    pub(crate) fn describe(&self) -> Safe {
        let facts = format!("  {}, {}", self.info.profile.id, super::tokens(&self.info.usage));
        self.progress().with(style::FAINT, facts)
    }

    /// One line, which changes only when it does something else.
    pub(crate) fn progress(&self) -> Safe {
        let info = &self.info;
        let indent = "  ".repeat(info.profile.caller.as_ref().map_or(0, |it| it.depth as usize));
        let task = format!("{:.48}", headline(info.title.as_deref().unwrap_or_default()));
        let state = match (info.status, self.last_call()) {
            (Status::Running, Some(call)) => call,
            (Status::Idle, _) => "ended".into(),
            (Status::Waiting, _) if !info.children.is_empty() => {
                "waiting for its sub-agents".into()
            }
            _ => headline(&super::status(info)),
        };
        Safe::styled(style::CALL, format!("{indent}↳ {task}"))
            .with(style::FAINT, format!(" · {state}"))
    }

    fn last_call(&self) -> Option<String> {
        let MessageBody::Assistant(step) = &self.step.as_ref()?.body else { return None };
        let last = step.calls().last().filter(|call| !call.arguments.is_empty())?;
        Some(call::title(&last.name, &call::parse(&last.arguments)))
    }
}
