use std::time::Duration;

use abide_schema::Timestamp;
use futures_util::future::BoxFuture;

/// The runner's only source of time.
pub trait Clock: Send + Sync + 'static {
    /// The current time.
    fn now(&self) -> Timestamp;

    /// Completes once [`now`](Self::now) has reached `deadline`.
    fn sleep_until(&self, deadline: Timestamp) -> BoxFuture<'static, ()>;

    /// Completes once `duration` has passed. A clock that can be set back should override this, so
    /// that doing so does not stretch the wait.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.sleep_until(self.now() + duration)
    }
}
