//! The one task through which this process changes a session. It lives only while it has a job.
//!
//! The [`Desk`] decides and commits. An [`Owner`] holds the claim, and starts the run's
//! [`Work`](work::Work) once that has committed.

mod announce;
mod begin;
mod blobs;
mod commit;
mod desk;
mod heartbeat;
mod owner;
mod panic;
mod prepare;
mod response;
mod tool;
mod work;

use std::sync::Arc;

pub(crate) use self::commit::append;
use self::desk::Desk;
use crate::{
    channel::{Channel, Job},
    shared::Shared,
};

/// How often a decision is made again because another writer was faster.
const MAX_CONFLICTS: usize = 256;

pub(crate) fn spawn(shared: &Arc<Shared>, channel: Arc<Channel>) {
    shared.spawn(drive(Duty(Some(channel.clone())), Desk::new(shared.clone(), channel)));
}

/// Frees the channel if the driver is dropped before its jobs are done.
struct Duty(Option<Arc<Channel>>);

impl Drop for Duty {
    fn drop(&mut self) {
        if let Some(channel) = &self.0 {
            channel.orphan();
        }
    }
}

async fn drive(mut duty: Duty, mut desk: Desk) {
    while let Some(job) = desk.channel.next_job() {
        match job {
            // Boxed, so that a driver that only admits does not carry a run's state.
            Job::Wake => Box::pin(wake(&mut desk)).await,
            errand => desk.serve(errand).await,
        }
    }
    duty.0 = None;
}

async fn wake(desk: &mut Desk) {
    let shared = desk.shared.clone();
    let channel = desk.channel.clone();
    match begin::run(desk).await {
        Ok(()) => shared.setbacks.clear(&channel.session),
        Err(error) => {
            tracing::warn!(session = %channel.session, %error, "cannot run the session");
            let length = desk.state().length();
            shared.setbacks.record(&channel.session, length, error.clone(), shared.clock.now());
            channel.tell_failure(error);
        }
    }
}
