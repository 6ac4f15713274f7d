//! The application's code may panic or hang, and that must cost only its own call.

use std::{any::Any, panic::AssertUnwindSafe, time::Duration};

use abide_domain::ports::BoxError;
use futures_util::FutureExt;

use crate::shared::Shared;

pub(super) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<&str>().copied();
    text.or_else(|| panic.downcast_ref::<String>().map(String::as_str)).unwrap_or("no message")
}

/// Runs the application's code, which may fail, panic or hang.
pub(crate) async fn contained<T>(
    shared: &Shared,
    limit: Duration,
    call: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, String> {
    tokio::select! {
        biased;
        result = AssertUnwindSafe(call).catch_unwind() => match result {
            Ok(result) => result.map_err(|error| error.to_string()),
            Err(panic) => Err(format!("it panicked: {}", panic_message(&*panic))),
        },
        () = async { shared.sleep(limit).await } => Err(format!("it took longer than {limit:?}")),
    }
}
