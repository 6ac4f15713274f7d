//! Blocking file work that stops when its call does.

use std::io;

use abide_domain::ports::{Context, ToolError};
use abide_schema::FileChange;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

/// Runs `work` off the async threads. After a cancellation it still waits for the result, so that
/// a change which did go through is reported as made.
pub(super) async fn blocking<T: Send + 'static>(
    context: Context,
    work: impl FnOnce(&BlockingCall) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let stop = CancellationToken::new();
    let call = BlockingCall { context: context.clone(), stop: stop.clone() };
    let stop_on_drop = stop.drop_guard();
    let mut task = tokio::task::spawn_blocking(move || work(&call));
    tokio::select! {
        result = &mut task => result?,
        () = context.cancelled() => {
            drop(stop_on_drop);
            task.await?
        }
    }
}

/// The blocking side of a call.
pub(super) struct BlockingCall {
    pub(super) context: Context,
    stop: CancellationToken,
}

impl BlockingCall {
    /// Fails once the work should stop.
    pub(super) fn check(&self) -> io::Result<()> {
        if self.stop.is_cancelled() {
            return Err(io::Error::other("stopped before it finished"));
        }
        Ok(())
    }

    /// Waits until `change` is on disk, so that a revert can undo it.
    pub(super) fn save_file(&self, change: FileChange) -> io::Result<()> {
        let saving = self.stop.run_until_cancelled(self.context.save_file(change));
        match Handle::current().block_on(saving) {
            Some(saved) => saved.map_err(|error| {
                io::Error::other(format!("it is unchanged, because no copy could be kept: {error}"))
            }),
            None => self.check(),
        }
    }

    /// `reader`, failing once the work should stop.
    pub(super) fn watch<R: io::Read>(&self, reader: R) -> impl io::Read {
        Watched { call: self, reader }
    }
}

struct Watched<'a, R> {
    call: &'a BlockingCall,
    reader: R,
}

impl<R: io::Read> io::Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.call.check()?;
        self.reader.read(buffer)
    }
}
