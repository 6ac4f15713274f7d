//! Time that moves only when a test says so.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use abide_domain::ports::Clock;
use abide_schema::Timestamp;
use futures_util::future::{BoxFuture, pending};
use tokio::sync::oneshot;

use crate::lock;

/// A clock that starts at the epoch and stands still. Clones share one time.
///
/// ```
/// use std::time::Duration;
///
/// use abide_runner::{Clock, Timestamp};
/// use abide_testkit::ManualClock;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let clock = ManualClock::new();
/// let five_hours = clock.sleep_until(Timestamp(5 * 3_600_000));
/// clock.advance(Duration::from_secs(5 * 3600));
/// five_hours.await;
/// # }
/// ```
#[derive(Debug, Clone, Default)]
pub struct ManualClock(Arc<Mutex<Dial>>);

#[derive(Debug, Default)]
struct Dial {
    now: Timestamp,
    /// By deadline, and then in the order in which they fell asleep.
    sleepers: Vec<(Timestamp, oneshot::Sender<()>)>,
}

impl ManualClock {
    /// A clock at the epoch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Jumps forward, and wakes every sleeper whose time has come.
    pub fn advance(&self, duration: Duration) {
        self.set(self.now() + duration);
    }

    /// Jumps to `now`, which may be in the past.
    pub fn set(&self, now: Timestamp) {
        let mut dial = lock(&self.0);
        dial.now = now;
        for (_, sleeper) in dial.sleepers.extract_if(.., |(deadline, _)| *deadline <= now) {
            // A sleeper that has gone needs no waking.
            sleeper.send(()).ok();
        }
    }

    /// The times that something is waiting for, earliest first.
    pub fn deadlines(&self) -> Vec<Timestamp> {
        let dial = lock(&self.0);
        let waiting = dial.sleepers.iter().filter(|(_, sleeper)| !sleeper.is_closed());
        waiting.map(|(deadline, _)| *deadline).collect()
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        lock(&self.0).now
    }

    fn sleep_until(&self, deadline: Timestamp) -> BoxFuture<'static, ()> {
        let mut dial = lock(&self.0);
        if deadline <= dial.now {
            return Box::pin(async {});
        }
        let (sleeper, woken) = oneshot::channel();
        dial.sleepers.retain(|(_, sleeper)| !sleeper.is_closed());
        let place = dial.sleepers.partition_point(|(other, _)| *other <= deadline);
        dial.sleepers.insert(place, (deadline, sleeper));
        Box::pin(async {
            if woken.await.is_err() {
                // The clock is gone, so the time never comes.
                pending::<()>().await;
            }
        })
    }
}
