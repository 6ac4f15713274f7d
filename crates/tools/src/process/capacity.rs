//! Has programs wait their turn, so that many sessions together do not use up the descriptors.

use std::{io, sync::LazyLock, time::Duration};

use nix::sys::resource::{Resource, getrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

/// A program's pipes and process handles, with those of its watchdog.
const DESCRIPTORS_EACH: u64 = 6;
const USUAL_DESCRIPTOR_LIMIT: u64 = 1024;
const MAX_PROGRAMS: u64 = 1024;
const PAUSE: Duration = Duration::from_millis(200);

/// Programs get half of the descriptors. Connections and the database need the rest.
static PLACES: LazyLock<Semaphore> = LazyLock::new(|| {
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(USUAL_DESCRIPTOR_LIMIT, |(soft, _)| soft);
    Semaphore::new((limit / 2 / DESCRIPTORS_EACH).clamp(1, MAX_PROGRAMS) as usize)
});

/// One of the places for a running program. Dropping it frees the place.
pub(crate) type Place = SemaphorePermit<'static>;

/// Calls `start` once there is a place, and again for as long as the system lacks descriptors or
/// processes. `start` must have run nothing if it fails. The caller bounds the wait.
pub(crate) async fn start_in_turn<T, Started>(
    mut start: impl FnMut() -> Started,
    on_wait: impl Fn(),
) -> io::Result<(T, Place)>
where
    Started: Future<Output = io::Result<T>>,
{
    if PLACES.available_permits() == 0 {
        on_wait();
    }
    let place = PLACES.acquire().await.map_err(io::Error::other)?;
    loop {
        match start().await {
            Err(error) if is_shortage(&error) => on_wait(),
            result => return Ok((result?, place)),
        }
        tokio::time::sleep(PAUSE).await;
    }
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN))
}
