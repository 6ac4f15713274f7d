//! A session that begins with a list of user, assistant and tool messages.

use std::iter::Peekable;

use abide_schema::{
    Call, CallState, Failure, FailureKind, Finish, Part, PastCall, PastMessage, Prompt, PromptId,
    ToolSpec, Usage,
};

use crate::{
    LogBuilder, Rejection,
    rules::limits::check_result,
    text::{headline, is_blank, parse_arguments},
};

/// No provider has this origin, so every model gets these messages as another's.
const ORIGIN: &str = "imported";
const MAX_MESSAGES: usize = 100_000;
const MAX_BYTES: usize = 64 << 20;
const MAX_CALLS: usize = 1000;

/// The position of a message, and what is wrong with it.
type Fault = (usize, String);

impl LogBuilder {
    /// Adds a whole conversation. One that no provider would take is refused, with the position of
    /// the message that is at fault.
    pub fn history(&mut self, messages: Vec<PastMessage>) -> Result<(), Rejection> {
        if messages.len() > MAX_MESSAGES {
            return Err(Rejection::Invalid(format!(
                "a history has at most {MAX_MESSAGES} messages"
            )));
        }
        Rejection::check_size("history", messages.iter().map(bytes_of).sum(), MAX_BYTES)?;
        self.add_all(messages.into_iter().enumerate().peekable()).map_err(|(position, cause)| {
            Rejection::Invalid(format!("in messages[{position}], {cause}"))
        })
    }

    fn add_all(
        &mut self,
        mut rest: Peekable<impl Iterator<Item = (usize, PastMessage)>>,
    ) -> Result<(), Fault> {
        let time = self.decision.now.time;
        while let Some((position, message)) = rest.next() {
            let at_fault = |cause: Rejection| (position, cause.to_string());
            match message {
                PastMessage::User { text, .. } => {
                    let id = PromptId::from_bits(position as u128);
                    self.prompt(id, Prompt::new(text), time).map_err(at_fault)?;
                }
                PastMessage::System { text, .. } => {
                    Rejection::check_size("text", text.len(), Prompt::MAX_BYTES)
                        .map_err(at_fault)?;
                    self.synthetic(
                        format!("This conversation had these instructions:\n{text}"),
                        time,
                    );
                }
                PastMessage::Assistant { text, calls, .. } => {
                    check_step(&text, &calls).map_err(at_fault)?;
                    let calls = with_results(position, calls, &mut rest)?;
                    self.add_step(text, calls);
                }
                PastMessage::Tool { call_id, .. } => return Err(unawaited(position, &call_id)),
                _ => return Err((position, "the role is unknown".into())),
            }
        }
        Ok(())
    }

    fn add_step(&mut self, text: String, calls: Vec<Call>) {
        let time = self.decision.now.time;
        let finish = if calls.is_empty() { Finish::Stop } else { Finish::ToolCalls };
        self.begin_step(ORIGIN.into(), time);
        let text = (!is_blank(&text)).then(|| Part::text(text));
        for part in text.into_iter().chain(calls.into_iter().map(Part::Call)) {
            self.part(part, time, time);
        }
        self.end_step(Ok(finish), Usage::default(), time);
    }
}

fn check_step(text: &str, calls: &[PastCall]) -> Result<(), Rejection> {
    let invalid = |message: String| Err(Rejection::Invalid(message));
    Rejection::check_size("text", text.len(), Prompt::MAX_BYTES)?;
    if is_blank(text) && calls.is_empty() {
        return invalid("the assistant has neither text nor a call".into());
    }
    if calls.len() > MAX_CALLS {
        return invalid(format!("the assistant has more than {MAX_CALLS} calls"));
    }
    for PastCall { id, name, arguments, .. } in calls {
        let id = quoted(id);
        Rejection::check_size("text of a call's arguments", arguments.len(), Prompt::MAX_BYTES)?;
        if !ToolSpec::is_valid_name(name) {
            return invalid(format!(
                "the name of the call {id} must be 1 to 64 ASCII letters, digits, `_` or `-`"
            ));
        }
        if parse_arguments(arguments).is_err() {
            return invalid(format!("the arguments of the call {id} are not a JSON object"));
        }
    }
    Ok(())
}

/// Takes the tool messages that follow the assistant message at `position`. Each call needs one.
fn with_results(
    position: usize,
    calls: Vec<PastCall>,
    rest: &mut Peekable<impl Iterator<Item = (usize, PastMessage)>>,
) -> Result<Vec<Call>, Fault> {
    let mut calls =
        Vec::from_iter(calls.into_iter().map(|it| Call::new(it.id, it.name, it.arguments)));
    let is_result =
        |(_, message): &(usize, PastMessage)| matches!(message, PastMessage::Tool { .. });
    while let Some((position, PastMessage::Tool { call_id, text, is_error, .. })) =
        rest.next_if(is_result)
    {
        check_result(&text).map_err(|cause| (position, cause.to_string()))?;
        let call = calls.iter_mut().find(|call| call.id == call_id && !call.state.is_settled());
        call.ok_or_else(|| unawaited(position, &call_id))?.state = if is_error {
            CallState::Failed { error: Failure::new(FailureKind::Tool, text) }
        } else {
            CallState::Completed { output: text.into() }
        };
    }
    match calls.iter().find(|call| !call.state.is_settled()) {
        Some(call) => Err((
            position,
            format!("the call {} has no tool message right after it", quoted(&call.id)),
        )),
        None => Ok(calls),
    }
}

fn unawaited(position: usize, call_id: &str) -> Fault {
    (
        position,
        format!(
            "no call {} right before this tool message is waiting for a result",
            quoted(call_id)
        ),
    )
}

fn quoted(id: &str) -> String {
    format!("{:?}", headline(id, 64))
}

fn bytes_of(message: &PastMessage) -> usize {
    match message {
        PastMessage::User { text, .. } | PastMessage::System { text, .. } => text.len(),
        PastMessage::Tool { call_id, text, .. } => call_id.len() + text.len(),
        PastMessage::Assistant { text, calls, .. } => {
            text.len() + calls.iter().map(|it| it.id.len() + it.arguments.len()).sum::<usize>()
        }
        _ => 0,
    }
}
