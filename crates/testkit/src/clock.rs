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
    /// In the order in which they fell asleep.
    sleepers: Vec<Sleeper>,
}

#[derive(Debug)]
struct Sleeper {
    deadline: Timestamp,
    /// It waits for a duration, so its deadline moves with a clock that is set back.
    is_relative: bool,
    wake: oneshot::Sender<()>,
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

    /// Jumps to `now`, which may be in the past. As with a real clock, going back does not stretch a
    /// [`sleep`](Clock::sleep).
    pub fn set(&self, now: Timestamp) {
        let mut dial = lock(&self.0);
        let set_back_by = dial.now.since(now).as_millis() as i64;
        dial.now = now;
        for sleeper in dial.sleepers.iter_mut().filter(|sleeper| sleeper.is_relative) {
            sleeper.deadline.0 -= set_back_by;
        }
        let mut due = Vec::from_iter(dial.sleepers.extract_if(.., |it| it.deadline <= now));
        due.sort_by_key(|sleeper| sleeper.deadline);
        for sleeper in due {
            // A sleeper that has gone needs no waking.
            sleeper.wake.send(()).ok();
        }
    }

    /// The times that something is waiting for, earliest first.
    pub fn deadlines(&self) -> Vec<Timestamp> {
        let dial = lock(&self.0);
        let waiting = dial.sleepers.iter().filter(|sleeper| !sleeper.wake.is_closed());
        let mut deadlines = Vec::from_iter(waiting.map(|sleeper| sleeper.deadline));
        deadlines.sort_unstable();
        deadlines
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        lock(&self.0).now
    }

    fn sleep_until(&self, deadline: Timestamp) -> BoxFuture<'static, ()> {
        lock(&self.0).add_sleeper(deadline, false)
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let mut dial = lock(&self.0);
        let deadline = dial.now + duration;
        dial.add_sleeper(deadline, true)
    }
}

impl Dial {
    fn add_sleeper(&mut self, deadline: Timestamp, is_relative: bool) -> BoxFuture<'static, ()> {
        if deadline <= self.now {
            return Box::pin(async {});
        }
        let (wake, woken) = oneshot::channel();
        self.sleepers.retain(|sleeper| !sleeper.wake.is_closed());
        self.sleepers.push(Sleeper { deadline, is_relative, wake });
        Box::pin(async {
            if woken.await.is_err() {
                // The clock is gone, so the time never comes.
                pending::<()>().await;
            }
        })
    }
}
