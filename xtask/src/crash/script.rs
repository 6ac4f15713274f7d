//! The model: it runs commands with visible effects for each prompt, and then answers it.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Duration,
};

use serde_json::json;

use super::model::{Received, Reply};

/// Each command adds its own mark to this file.
pub(crate) const EFFECTS: &str = "effects";
pub(super) const PROMPT_PREFIX: &str = "prompt-";
/// Leaves time for kills to land before a response and inside one.
const PAUSE: Duration = Duration::from_millis(25);

pub(super) fn reply(request: &Received) -> Reply {
    let (prompt, results) = progress(request);
    let pause = || thread::sleep(PAUSE);
    let reply = Reply::default().and_wait(pause);
    let command = || json!({ "command": format!("echo {} >> {EFFECTS}; sleep 0.03", new_mark()) });
    let read = json!({ "path": EFFECTS });
    match results {
        0 => reply.and_text("First one.").and_wait(pause).and_call("bash", command()),
        1 | 2 => {
            reply.and_call("bash", command()).and_call("read", read).and_call("bash", command())
        }
        _ => reply.and_text("Done with ").and_wait(pause).and_text(prompt),
    }
}

/// The last prompt, and how many results have followed it.
pub(crate) fn progress(request: &Received) -> (&str, usize) {
    let is_prompt = |text: &&str| text.starts_with(PROMPT_PREFIX);
    let prompt = request.texts("user").into_iter().rfind(is_prompt).unwrap_or_default();
    let since = request.messages().iter().rev().take_while(|message| message["content"] != prompt);
    let results = since.filter(|message| message["role"] == "tool").count();
    (prompt, results)
}

/// No two calls share a mark, so one that appears twice is a call that ran twice.
pub(crate) fn new_mark() -> String {
    static MARKS: AtomicUsize = AtomicUsize::new(0);
    format!("mark-{}", MARKS.fetch_add(1, Ordering::Relaxed))
}

/// The mark in the arguments of a call that [`reply`] made.
pub(super) fn mark_in(arguments: &str) -> Option<&str> {
    arguments.split(' ').find(|word| word.starts_with("mark-"))
}
