//! What one tenant may use.

use abide_schema::{Dollars, Usage};

use crate::Rejection;

/// Limits on one tenant. By default there are none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TenantLimits {
    /// How many of its sessions one runtime runs at once. The others wait.
    pub max_runs: Option<usize>,
    /// It may begin no work once it has spent this many tokens on the present day, in UTC.
    pub daily_tokens: Option<u64>,
    /// As `daily_tokens`, in millionths of a US dollar. Spending with no known price is past it.
    pub daily_cost_micros: Option<u64>,
}

impl TenantLimits {
    /// Sets [`max_runs`](field@Self::max_runs).
    #[must_use]
    pub fn max_runs(self, runs: impl Into<Option<usize>>) -> Self {
        Self { max_runs: runs.into(), ..self }
    }

    /// Sets [`daily_tokens`](field@Self::daily_tokens).
    #[must_use]
    pub fn daily_tokens(self, tokens: impl Into<Option<u64>>) -> Self {
        Self { daily_tokens: tokens.into(), ..self }
    }

    /// Sets [`daily_cost_micros`](field@Self::daily_cost_micros).
    #[must_use]
    pub fn daily_cost_micros(self, micros: impl Into<Option<u64>>) -> Self {
        Self { daily_cost_micros: micros.into(), ..self }
    }

    #[doc(hidden)]
    pub fn limits_spending(&self) -> bool {
        self.daily_tokens.is_some() || self.daily_cost_micros.is_some()
    }

    /// Refuses new work of a tenant that has spent `today`.
    #[doc(hidden)]
    pub fn check_spending(&self, today: &Usage) -> Result<(), Rejection> {
        let spent = match (self.daily_tokens, self.daily_cost_micros, today.cost_micros) {
            (Some(limit), ..) if today.total() >= limit => format!("its {limit} tokens"),
            (_, Some(limit), Some(cost)) if cost >= limit => format!("its {}", Dollars(limit)),
            (_, Some(_), None) if today.total() > 0 => {
                "an unknown amount, on a model that has no price,".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Rejection::SpendingLimit(spent))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spending_is_refused_at_a_limit_and_when_its_cost_is_unknown() {
        let limits = TenantLimits::default().daily_tokens(100).daily_cost_micros(50);
        let passes = |tokens, cost_micros| {
            let mut today = Usage::new(tokens, 0);
            today.cost_micros = cost_micros;
            limits.check_spending(&today).is_ok()
        };
        assert!(passes(0, None) && passes(99, Some(49)));
        assert!(!passes(100, Some(0)) && !passes(1, Some(50)) && !passes(1, None));
    }
}
