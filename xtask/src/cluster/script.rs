//! The model. It runs commands with visible effects, or holds its answer back.

use std::{
    sync::{Arc, PoisonError, RwLock},
    thread,
    time::Duration,
};

use crate::crash::{
    model::{Received, Reply},
    script::{EFFECTS, new_mark, progress},
};

/// A prompt whose answer waits while the gate is locked for writing.
pub(super) const HELD: &str = "prompt-held";
/// Prompts that each lead to [`COMMANDS`] commands.
pub(super) const BUSY: [&str; 2] = ["prompt-first", "prompt-second"];
const COMMANDS: usize = 2;
/// Leaves time for faults to land inside a response.
const PAUSE: Duration = Duration::from_millis(300);

pub(super) type Gate = Arc<RwLock<()>>;

pub(super) fn reply(request: &Received, gate: Gate) -> Reply {
    let (prompt, results) = progress(request);
    let pause = || thread::sleep(PAUSE);
    if prompt == HELD {
        let wait = move || drop(gate.read().unwrap_or_else(PoisonError::into_inner));
        Reply::text("Done with ").and_wait(wait).and_text(prompt)
    } else if results < COMMANDS {
        let command = format!("echo {} >> {EFFECTS}; sleep 0.3", new_mark());
        let input = serde_json::json!({ "command": command });
        Reply::text("One more.").and_wait(pause).and_call("bash", input)
    } else {
        Reply::text("Done with ").and_wait(pause).and_text(prompt)
    }
}
