//! Traces, as notes on standard error.

use std::io;

use tracing_subscriber::{filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

use crate::error::{Error, Result};

/// Shows what `ABIDE_LOG` selects, such as `abide=debug`. The default is Abide's warnings.
pub(crate) fn install_logger() -> Result<()> {
    let filter = std::env::var("ABIDE_LOG").unwrap_or_else(|_| "abide=warn".into());
    let filter: Targets = filter.parse().map_err(|error| {
        Error::usage(format!("ABIDE_LOG is not valid ({error}): write it like abide=debug"))
    })?;
    let layer = fmt::layer().with_writer(|| Notes);
    tracing_subscriber::registry().with(layer).with(filter).try_init().map_err(Error::failed)
}

struct Notes;

impl io::Write for Notes {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        super::note(String::from_utf8_lossy(line).trim_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
