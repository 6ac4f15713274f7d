//! Real time.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use abide_domain::ports::Clock;
use abide_schema::Timestamp;
use futures_util::future::BoxFuture;

/// The system's wall clock, which is a runtime's default.
#[derive(Debug, Clone, Copy, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::EPOCH + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
    }

    fn sleep_until(&self, deadline: Timestamp) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            // Timers count elapsed time, and the wall clock may be set back meanwhile.
            while Self.now() < deadline {
                tokio::time::sleep(deadline.since(Self.now())).await;
            }
        })
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }
}
