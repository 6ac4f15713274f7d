//! Budgets of tokens and of money. Each is checked before a request, and covers a session's tree.

use abide_schema::{Dollars, Failure, FailureKind, OutcomeStatus, Reason, Usage};

use crate::{Decision, EventBody as E, ModelSpec, State, rules::child::not_started};

/// What a parent reserves for one child.
pub(crate) struct Shares {
    pub(crate) tokens: Option<u64>,
    pub(crate) micros: Option<u64>,
}

impl Decision {
    /// Ends the run. A root session is parked. A child fails instead, so that its parent can go on.
    pub(crate) fn stop_for_budget(&mut self, reason: Reason) {
        if self.state.profile.caller.is_some() {
            if !self.state.turn.is_open() {
                self.promote();
            }
            let message = match reason {
                Reason::TokenBudget { budget } => {
                    format!("Its share of the token budget, {budget} tokens, is spent")
                }
                Reason::CostBudget { micros } => {
                    format!("Its share of the budget, {}, is spent", Dollars(micros))
                }
                other => format!("It cannot run, because {other}"),
            };
            self.end_turn(OutcomeStatus::Failed, Some(Failure::new(FailureKind::Budget, message)));
        } else {
            self.emit(E::Parked { reason });
        }
        self.release();
    }

    /// Why `model` may not be asked, if the session has a budget of money that it could not keep.
    pub(crate) fn unpriced_model(&self, model: &ModelSpec) -> Option<Reason> {
        let has_budget = self.state.profile.setup.cost_budget_micros.is_some();
        (has_budget && !model.has_price(self.now.time))
            .then(|| Reason::UnpricedModel { model: model.origin.to_string() })
    }
}

impl State {
    /// The budget that is spent, if one is.
    pub(crate) fn spent_budget(&self) -> Option<Reason> {
        let setup = &self.profile.setup;
        let tokens = setup.token_budget.filter(|budget| self.tree_usage().total() >= *budget);
        let money = setup.cost_budget_micros.filter(|budget| self.priced_micros >= *budget);
        let tokens = tokens.map(|budget| Reason::TokenBudget { budget });
        tokens.or(money.map(|micros| Reason::CostBudget { micros }))
    }

    /// An equal part, for one of `siblings` children, of all that is neither spent nor reserved.
    pub(crate) fn shares_of_budgets(&self, siblings: u32) -> Result<Shares, Failure> {
        let children = || self.open_children().map(|(.., child)| &child.request);
        let share = |budget: u64, used: Vec<u64>, amount: String| match used
            .into_iter()
            .fold(budget, u64::saturating_sub)
        {
            0 => Err(not_started(format!("the budget of {amount} is spent"))),
            left => Ok(left.div_ceil(siblings.into())),
        };
        let tokens = self.profile.setup.token_budget.map(|budget| {
            let reserved = children().filter_map(|child| child.token_budget);
            let used = reserved.chain([self.tree_usage().total(), self.open_usage.total()]);
            share(budget, used.collect(), format!("{budget} tokens"))
        });
        let micros = self.profile.setup.cost_budget_micros.map(|budget| {
            let reserved = children().filter_map(|child| child.cost_budget_micros);
            let used = reserved.chain([self.priced_micros]).chain(self.open_usage.cost_micros);
            share(budget, used.collect(), Dollars(budget).to_string())
        });
        Ok(Shares { tokens: tokens.transpose()?, micros: micros.transpose()? })
    }

    /// What it and its finished descendants have spent.
    pub(crate) fn tree_usage(&self) -> Usage {
        let mut usage = self.usage;
        usage += self.child_usage;
        usage
    }

    pub(crate) fn count_cost(&mut self, usage: &Usage) {
        self.priced_micros = self.priced_micros.saturating_add(usage.cost_micros.unwrap_or(0));
    }

    pub(crate) fn is_parked_for_budget(&self) -> bool {
        matches!(
            self.parked,
            Some(
                Reason::TokenBudget { .. }
                    | Reason::CostBudget { .. }
                    | Reason::UnpricedModel { .. }
            )
        )
    }

    /// Whether only a higher budget can unpark it. Once one budget is raised, a run must begin, so
    /// that the session is parked again for the other.
    pub(crate) fn awaits_budget(&self) -> bool {
        matches!(
            (&self.parked, self.spent_budget()),
            (Some(Reason::TokenBudget { .. }), Some(Reason::TokenBudget { .. }))
                | (Some(Reason::CostBudget { .. }), Some(Reason::CostBudget { .. }))
        )
    }
}

#[cfg(test)]
mod tests;
