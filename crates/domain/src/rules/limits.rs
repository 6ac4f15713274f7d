//! Checks and size limits on input that need no session.

use std::{collections::BTreeMap, time::Duration};

use abide_schema::{
    Answer, Blob, MessageBody, Profile, Prompt, PromptId, Question, Schedule, Setup, Timestamp,
    ToolOutput,
};

use crate::{
    Action, ClaimRequest, EventBody as E, GuardVerdict, Rejection, Report, check_definition,
    rules::structured, text::is_blank,
};

const MAX_NAME_BYTES: usize = 256;
const MAX_LABEL_BYTES: usize = 16 << 10;
const MAX_ANSWER_BYTES: usize = 64 << 10;
const MAX_SCHEDULE_NAME_BYTES: usize = 64;
const MAX_SCHEDULE_TEXT_BYTES: usize = 256 << 10;
const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_LEASE: Duration = Duration::from_hours(24);
const MAX_IMAGES: usize = 20;
const MAX_PDFS: usize = 20;
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

impl Action {
    /// Checks all that can be checked without a session.
    pub(crate) fn validate(&self) -> Result<(), Rejection> {
        match self {
            Self::Create(profile) => check_profile(profile),
            Self::CreateDefined(profile, definition) => {
                check_profile(profile).and_then(|()| check_definition(definition))
            }
            Self::Define(definition) => check_definition(definition),
            Self::ClaimCalls(request, _) => request.check(),
            Self::Report {
                report: Report::Verdict(GuardVerdict { reason: Some(reason), .. }),
                ..
            } => Rejection::check_size("reason", reason.len(), MAX_ANSWER_BYTES),
            Self::Admit(admission) => check_prompt(&admission.prompt),
            Self::Configure { to, .. } => check_directory(to).and_then(|()| check_setup(to)),
            Self::SwitchAgent(name) => check_name("agent's name", name.as_deref()),
            Self::SwitchModel(name) => check_name("model's name", name.as_deref()),
            Self::Synthetic(text) => check_text("message", text, Prompt::MAX_BYTES),
            Self::Shell { command, .. } => check_text("command", command, MAX_ANSWER_BYTES),
            Self::Ask(_, question) => check_question(question),
            Self::SetSchedule(schedule) => check_schedule(schedule),
            Self::Answer { answer, by, .. } => {
                check_name("name of who answers", Some(by))?;
                match answer {
                    Answer::Text { text } => check_text("answer", text, MAX_ANSWER_BYTES),
                    Answer::Deny { reason: Some(reason) } => {
                        Rejection::check_size("reason", reason.len(), MAX_ANSWER_BYTES)
                    }
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }
}

impl ClaimRequest {
    /// Checks it before any call is looked for.
    pub fn check(&self) -> Result<(), Rejection> {
        check_name("claim's id", Some(&self.id))?;
        check_name("worker's name", self.worker.as_deref())?;
        if !(SHORTEST_LEASE..=LONGEST_LEASE).contains(&self.lease) {
            let message = format!(
                "a lease is from {} to {} ms; heartbeats make a claim last longer",
                SHORTEST_LEASE.as_millis(),
                LONGEST_LEASE.as_millis()
            );
            return Err(Rejection::Invalid(message));
        }
        Ok(())
    }
}

/// Checks a prompt before any session is made or changed for it.
pub fn check_prompt(prompt: &Prompt) -> Result<(), Rejection> {
    check_text("prompt", &prompt.text, Prompt::MAX_BYTES)?;
    if prompt.images.len() > MAX_IMAGES {
        return Err(Rejection::Invalid(format!("a prompt has at most {MAX_IMAGES} images")));
    }
    if prompt.images.iter().any(|image| !IMAGE_TYPES.contains(&image.media_type.as_str())) {
        let types = IMAGE_TYPES.join(", ");
        return Err(Rejection::Invalid(format!("an image's type must be one of {types}")));
    }
    if prompt.pdfs.len() > MAX_PDFS {
        return Err(Rejection::Invalid(format!("a prompt has at most {MAX_PDFS} PDFs")));
    }
    prompt.pdfs.iter().try_for_each(|pdf| check_name("PDF's name", Some(&pdf.name)))?;
    if prompt.at > Some(Timestamp::LATEST) {
        return Err(Rejection::Invalid("the prompt's time is after the year 9999".into()));
    }
    if !prompt.traceparent.as_deref().is_none_or(super::trace::is_traceparent) {
        return Err(Rejection::Invalid("the prompt's `traceparent` is not a W3C one".into()));
    }
    prompt.output_schema.as_ref().map_or(Ok(()), structured::check_schema)
}

/// Checks a profile before a session is made with it.
pub fn check_profile(profile: &Profile) -> Result<(), Rejection> {
    check_directory(&profile.setup).and_then(|()| check_sizes(profile))
}

/// Checks a blob before it is stored. `what` is the user's word for it.
pub fn check_blob(what: &'static str, blob: &Blob) -> Result<(), Rejection> {
    Rejection::check_size(what, blob.bytes().len(), Blob::MAX_BYTES)
}

pub(crate) fn check_result(text: &str) -> Result<(), Rejection> {
    Rejection::check_size("result", text.len(), ToolOutput::MAX_BYTES)
}

pub(crate) fn check_question(question: &Question) -> Result<(), Rejection> {
    let options = question.options.iter().map(String::len).sum();
    Rejection::check_size("list of options", options, MAX_ANSWER_BYTES)?;
    check_text("question", &question.text, MAX_ANSWER_BYTES)
}

/// Checks all of a schedule but the meaning of its cron expression and time zone.
pub fn check_schedule(schedule: &Schedule) -> Result<(), Rejection> {
    let name = &schedule.name;
    if name.len() > MAX_SCHEDULE_NAME_BYTES || name.parse::<PromptId>().is_err() {
        return Err(Rejection::Invalid(format!(
            "a schedule's name is 1 to {MAX_SCHEDULE_NAME_BYTES} ASCII letters, digits or \
             `_ - . : @`, starting with a letter or digit"
        )));
    }
    check_name("cron expression", Some(&schedule.cron))?;
    check_name("time zone", Some(&schedule.timezone))?;
    check_text("schedule's text", &schedule.text, MAX_SCHEDULE_TEXT_BYTES)
}

/// Each process would resolve a relative directory differently, and path rules would not match.
fn check_directory(setup: &Setup) -> Result<(), Rejection> {
    match setup.directory.as_deref().filter(|directory| directory.is_relative()) {
        Some(path) => Err(Rejection::Invalid(format!("the directory {path:?} must be absolute"))),
        None => Ok(()),
    }
}

/// Holds an event from elsewhere to the limits of the action that would have led to it.
pub(crate) fn check_event(event: &E) -> Result<(), Rejection> {
    match event {
        E::Created { profile } => check_sizes(profile),
        E::Detached { pool, attributes, .. } => check_labels(pool, attributes),
        E::Configured { setup } => check_setup(setup),
        E::Defined { definition } => check_definition(definition),
        E::ScheduleSet { schedule } => check_schedule(schedule),
        E::ChildRequested { child, .. } => check_prompt(&child.prompt),
        E::AgentSwitched { agent } => check_name("agent's name", agent.as_deref()),
        E::ModelSwitched { model } => check_name("model's name", model.as_deref()),
        E::PromptAdmitted { prompt, .. } | E::Prompted { prompt: Some(prompt), .. } => {
            check_prompt(prompt)
        }
        E::RevertCommitted { context, .. } => {
            context.iter().try_for_each(|message| match &message.body {
                MessageBody::User { prompt, .. } => check_prompt(prompt),
                _ => Ok(()),
            })
        }
        E::RetryAdmitted { output_schema: Some(schema), .. } => structured::check_schema(schema),
        _ => Ok(()),
    }
}

fn check_labels(pool: &str, attributes: &BTreeMap<String, String>) -> Result<(), Rejection> {
    let labels = attributes.iter().map(|(key, value)| key.len() + value.len() + 1).sum();
    Rejection::check_size("set of attributes", labels, MAX_LABEL_BYTES)?;
    check_name("pool's name", Some(pool))
}

fn check_sizes(profile: &Profile) -> Result<(), Rejection> {
    check_labels(&profile.pool, &profile.attributes)?;
    check_name("agent's name", profile.agent.as_deref())?;
    check_name("model's name", profile.model.as_deref())?;
    check_setup(&profile.setup)
}

fn check_setup(setup: &Setup) -> Result<(), Rejection> {
    let json = serde_json::to_value(setup)
        .map_err(|error| Rejection::Invalid(format!("the set-up cannot be stored: {error}")))?;
    if !crate::text::is_shallow(&json) {
        return Err(Rejection::Invalid("the settings are nested too deeply".into()));
    }
    Rejection::check_size("set-up", json.to_string().len(), MAX_LABEL_BYTES)
}

/// Checks a name that is stored and shown. `what` is the user's word for it.
pub fn check_name(what: &'static str, name: Option<&str>) -> Result<(), Rejection> {
    let Some(name) = name else { return Ok(()) };
    if name.contains(char::is_control) {
        return Err(Rejection::Invalid(format!("the {what} has a control character")));
    }
    check_text(what, name, MAX_NAME_BYTES)
}

fn check_text(what: &'static str, text: &str, limit: usize) -> Result<(), Rejection> {
    Rejection::check_size(what, text.len(), limit)?;
    if is_blank(text) {
        Err(Rejection::Invalid(format!("the {what} is empty; give it some text")))
    } else {
        Ok(())
    }
}
