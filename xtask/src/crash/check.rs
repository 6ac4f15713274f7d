//! What must hold of a session, however often its processes were killed.

use std::collections::{BTreeMap, BTreeSet};

use abide_schema::{CallState, FailureKind, Finish, Message, MessageBody};
use anyhow::{Result, bail, ensure};

use super::{model::Received, script};

/// Each prompt is in the transcript once, in order, with one whole answer.
pub(crate) fn prompts(sent: &[String], messages: &[Message]) -> Result<()> {
    let found = messages.iter().filter_map(|message| match &message.body {
        MessageBody::User { prompt, .. } => Some(prompt.text.clone()),
        MessageBody::Assistant(step) if step.finish == Some(Finish::Stop) => Some(step.text()),
        _ => None,
    });
    let found: Vec<_> = found.collect();
    let expected: Vec<_> =
        sent.iter().flat_map(|it| [it.clone(), format!("Done with {it}")]).collect();
    ensure!(found == expected, "the transcript has {found:?}, and should have {expected:?}");
    Ok(())
}

/// Every history was valid, and none had a prompt twice.
pub(crate) fn requests(requests: &[Received]) -> Result<()> {
    for request in requests {
        if let Some(fault) = request.history_fault() {
            bail!("{fault}, in {}", request.body);
        }
        let mut seen = BTreeSet::new();
        let mut prompts =
            request.texts("user").into_iter().filter(|it| it.starts_with(script::PROMPT_PREFIX));
        ensure!(prompts.all(|it| seen.insert(it)), "a prompt came twice in {}", request.body);
    }
    Ok(())
}

/// No effect came twice, and the transcript tells the truth about each. Returns how many belong
/// to a call whose outcome it has as unknown.
pub(crate) fn effects(effects: &str, messages: &[Message]) -> Result<usize> {
    let steps = messages.iter().filter_map(|message| match &message.body {
        MessageBody::Assistant(step) => Some(step),
        _ => None,
    });
    let calls = steps.flat_map(|step| step.calls());
    let mut calls: BTreeMap<_, _> =
        calls.filter_map(|call| Some((script::mark_in(&call.arguments)?, &call.state))).collect();
    let mut cut_off = 0;
    for mark in effects.lines() {
        match calls.remove(mark) {
            Some(CallState::Completed { .. }) => {}
            Some(CallState::Failed { error }) if error.kind == FailureKind::UnknownOutcome => {
                cut_off += 1
            }
            Some(state) => bail!("{mark} took effect, but its call is {state:?}"),
            None => bail!("{mark} took effect twice, or its call was never stored"),
        }
    }
    match calls.iter().find(|(_, state)| !matches!(state, CallState::Failed { .. })) {
        Some((mark, state)) => bail!("{mark} had no effect, but its call is {state:?}"),
        None => Ok(cut_off),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_repeated_unrecorded_or_missing_effect_is_caught_and_so_is_a_lost_prompt() {
        let state = json!({"status": "completed", "output": {"text": ""}});
        let call = json!({"type": "call", "id": "c", "name": "bash", "arguments": "echo mark-1 >>", "state": state});
        let step = json!({"seq": 1, "time": 0, "type": "assistant", "origin": "", "parts": [call], "usage": {}});
        let messages = [serde_json::from_value(step).unwrap()];

        assert_eq!(effects("mark-1\n", &messages).unwrap(), 0);
        for wrong in ["mark-1\nmark-1\n", "mark-1\nmark-2\n", ""] {
            assert!(effects(wrong, &messages).is_err(), "{wrong:?}");
        }
        assert!(prompts(&["prompt-0".into()], &messages).is_err());
    }
}
