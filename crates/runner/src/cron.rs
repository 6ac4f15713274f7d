//! When a cron expression next fires. The domain cannot tell, because it has no time zone database.

use abide_domain::Rejection;
use abide_schema::Timestamp;
use croner::parser::{CronParser, FixedTimeRule, Year};

/// The first time after `now` that `cron` names in `timezone`.
///
/// A fixed time of day fires once on the days that the clocks change: at the end of the gap if it
/// is skipped, and the first time if it comes twice.
pub(crate) fn next_firing(
    cron: &str,
    timezone: &str,
    now: Timestamp,
) -> Result<Timestamp, Rejection> {
    let invalid = |message: String| Rejection::Invalid(message);
    let parser =
        CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard);
    let pattern = parser.build().parse(cron).map_err(|error| {
        invalid(format!("{cron:?} is not a cron expression, such as \"0 9 * * MON\": {error}"))
    })?;
    let zone = jiff::tz::TimeZone::get(timezone).map_err(|_| {
        invalid(format!(
            "{timezone:?} is not an IANA time zone, such as \"Europe/Paris\" or \"UTC\""
        ))
    })?;
    let now =
        jiff::Timestamp::from_millisecond(now.0).map_err(|error| invalid(error.to_string()))?;
    let next = pattern.find_next_occurrence(&now.to_zoned_datetime(zone), false);
    let next = next.map_err(|_| invalid(format!("the cron expression {cron:?} never fires")))?;
    Ok(Timestamp(next.timestamp().as_millisecond()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Timestamp {
        Timestamp(text.parse::<jiff::Timestamp>().unwrap().as_millisecond())
    }

    fn assert_fires(cron: &str, after: &str, expected: &[&str]) {
        let mut now = time(after);
        for expected in expected {
            now = next_firing(cron, "Europe/Paris", now).unwrap();
            assert_eq!(now, time(expected), "{cron} at {expected}");
        }
    }

    #[test]
    fn a_time_that_the_clocks_skip_fires_at_the_end_of_the_gap() {
        let times = ["2027-03-27T02:30+01", "2027-03-28T03:00+02", "2027-03-29T02:30+02"];
        assert_fires("30 2 * * *", "2027-03-27T00:00Z", &times);
        assert_fires("30 2,14 * * *", "2027-03-28T00:00Z", &[times[1], "2027-03-28T14:30+02"]);
    }

    #[test]
    fn a_time_that_comes_twice_fires_once() {
        let times = ["2027-10-31T02:30+02", "2027-11-01T02:30+01"];
        assert_fires("30 2 * * *", "2027-10-30T12:00Z", &times);
        // A late runtime computes the next firing from inside the repeated hour.
        assert_fires("30 2 * * *", "2027-10-31T02:10+01", &times[1..]);
    }

    #[test]
    fn an_hourly_schedule_keeps_its_pace_through_both_changes() {
        assert_fires("0 * * * *", "2027-03-28T00:30Z", &["2027-03-28T01:00Z", "2027-03-28T02:00Z"]);
        let autumn = ["2027-10-31T00:00Z", "2027-10-31T01:00Z", "2027-10-31T02:00Z"];
        assert_fires("0 * * * *", "2027-10-30T23:30Z", &autumn);
    }

    #[test]
    fn a_firing_is_on_the_second_and_always_later_than_now() {
        assert_fires("* * * * *", "2027-01-01T00:00:00.250Z", &["2027-01-01T00:01Z"]);
        assert_fires("* * * * * *", "2027-01-01T00:00:00.999Z", &["2027-01-01T00:00:01Z"]);
    }

    #[test]
    fn a_schedule_that_cannot_work_is_refused_with_its_cause() {
        for (cron, zone, cause) in [
            ("every day", "UTC", "not a cron expression"),
            ("0 9 * * *", "Paris", "not an IANA time zone"),
            ("0 9 30 2 *", "UTC", "never fires"),
        ] {
            let error = next_firing(cron, zone, Timestamp::EPOCH).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
