//! Tokio outlives a task that panics, and so does a session. The simulation must still hear of it.

use std::{cell::Cell, panic, sync::Once};

use crate::{Promise, Violation};

thread_local! {
    static FIRST: Cell<Option<String>> = const { Cell::new(None) };
}

/// Runs `run`, and fails if anything on this thread panics meanwhile.
pub(super) fn forbid(run: impl FnOnce() -> Result<(), Violation>) -> Result<(), Violation> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            // It fails only on a thread that is ending, which runs no simulation.
            FIRST
                .try_with(|first| first.set(first.take().or_else(|| Some(panic.to_string()))))
                .ok();
            earlier(panic);
        }));
    });
    FIRST.take();
    let result = run();
    FIRST.take().map_or(result, |panic| Err(Promise::Progress.broken(format!("a task {panic}"))))
}
