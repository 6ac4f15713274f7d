//! An amount of US dollars, as a user writes it.

use std::str::FromStr;

use serde::Deserialize;

/// A budget of money.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Budget {
    pub(crate) micros: u64,
}

const ADVICE: &str = "a budget is a number of US dollars above 0, such as 2.50";

impl TryFrom<f64> for Budget {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        let micros = (dollars * 1e6).round();
        (micros.is_finite() && micros >= 1.0)
            .then_some(Self { micros: micros as u64 })
            .ok_or(ADVICE)
    }
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim_start_matches('$').parse::<f64>().map_err(|_| ADVICE)?.try_into()
    }
}
