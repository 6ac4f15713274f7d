//! A moment, as a user writes it.

use abide_runner::Timestamp;
use jiff::tz::TimeZone;

/// Without an offset it is in the user's time zone.
pub(crate) fn parse(text: &str) -> Result<Timestamp, String> {
    parse_in(&TimeZone::system(), text)
}

/// Without an offset it is in UTC.
pub(crate) fn parse_utc(text: &str) -> Result<Timestamp, String> {
    parse_in(&TimeZone::UTC, text)
}

fn parse_in(zone: &TimeZone, text: &str) -> Result<Timestamp, String> {
    let in_zone = || zone.to_timestamp(text.parse()?);
    let time = text.parse().or_else(|_| in_zone()).map_err(|cause: jiff::Error| {
        format!("write it as \"2030-01-31 09:00\" or 2030-01-31T09:00:00Z ({cause})")
    })?;
    Ok(Timestamp(time.as_millisecond()))
}
