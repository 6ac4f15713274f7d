//! A point at which a test holds the code under test.

use tokio_util::sync::CancellationToken;

/// Holds a stream, a tool or an append until the test opens it. Once open it stays open, and
/// clones are the same gate.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let gate = abide_testkit::Gate::new();
/// let held = tokio::spawn(gate.pass());
/// gate.reached().await;
/// assert!(!held.is_finished());
/// gate.open();
/// held.await.unwrap();
/// # }
/// ```
#[derive(Debug, Clone, Default)]
pub struct Gate {
    reached: CancellationToken,
    opened: CancellationToken,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// For the code under test: arrives, and waits until the gate is open.
    pub fn pass(&self) -> impl Future<Output = ()> + use<> {
        let Self { reached, opened } = self.clone();
        async move {
            reached.cancel();
            opened.cancelled().await;
        }
    }

    /// Waits until something has arrived.
    pub async fn reached(&self) {
        self.reached.cancelled().await;
    }

    /// Whether something has arrived.
    pub fn is_reached(&self) -> bool {
        self.reached.is_cancelled()
    }

    /// Lets everything through, now and later.
    pub fn open(&self) {
        self.opened.cancel();
    }
}
