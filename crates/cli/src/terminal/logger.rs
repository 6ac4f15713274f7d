//! Traces, as notes on standard error.

use std::io;

use tracing_subscriber::{
    Layer,
    filter::Targets,
    fmt::{self, format::FmtSpan},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use crate::{
    error::{Error, Result},
    telemetry::Exporter,
};

/// Shows what `ABIDE_LOG` selects, such as `abide=debug`. The default is Abide's warnings, and in
/// JSON also its spans.
pub(crate) fn install_logger(json: bool, exporter: Option<&Exporter>) -> Result<()> {
    let default =
        if json { "abide=info,opentelemetry=warn" } else { "abide=warn,opentelemetry=warn" };
    let filter = std::env::var("ABIDE_LOG").unwrap_or_else(|_| default.into());
    let filter: Targets = filter.parse().map_err(|error| {
        Error::usage(format!("ABIDE_LOG is not valid ({error}): write it like abide=debug"))
    })?;
    let layer = fmt::layer().with_span_events(FmtSpan::CLOSE);
    let layer = if json {
        layer.json().with_writer(io::stderr).boxed()
    } else {
        layer.with_writer(|| Notes).boxed()
    };
    let logged = tracing_subscriber::registry().with(layer.with_filter(filter));
    logged.with(exporter.map(Exporter::layer)).try_init().map_err(Error::failed)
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
