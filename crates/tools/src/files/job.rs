//! Blocking file work that stops when its call does.

use std::io;

use abide_domain::ports::{Context, ToolError};
use tokio_util::sync::CancellationToken;

/// Runs `work` off the async threads. After a cancellation it still waits for the result, so that
/// a change which did go through is reported as made.
pub(super) async fn blocking<T: Send + 'static>(
    context: Context,
    work: impl FnOnce(&Job) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let stop = CancellationToken::new();
    let job = Job { context: context.clone(), stop: stop.clone() };
    let stop_on_drop = stop.drop_guard();
    let mut task = tokio::task::spawn_blocking(move || work(&job));
    tokio::select! {
        result = &mut task => result?,
        () = context.cancelled() => {
            drop(stop_on_drop);
            task.await?
        }
    }
}

/// The blocking side of a call.
pub(super) struct Job {
    pub(super) context: Context,
    stop: CancellationToken,
}

impl Job {
    /// Fails once the work should stop.
    pub(super) fn check(&self) -> io::Result<()> {
        if self.stop.is_cancelled() {
            return Err(io::Error::other("stopped before it finished"));
        }
        Ok(())
    }

    /// `reader`, failing once the work should stop.
    pub(super) fn watch<R: io::Read>(&self, reader: R) -> impl io::Read {
        Watched { job: self, reader }
    }
}

struct Watched<'a, R> {
    job: &'a Job,
    reader: R,
}

impl<R: io::Read> io::Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.job.check()?;
        self.reader.read(buffer)
    }
}
