//! Handles that reach one tenant, and the limits on each.

use abide_domain::{
    Rejection,
    ports::{Capability, LocationFilter, Spending, SpendingQuery, Tenants},
};
use abide_schema::{PromptId, Status, Tenant, Timestamp, UsageBy};

use crate::{Error, Runtime, Session};

impl Runtime {
    /// A handle on the same runtime that reaches only the sessions, requests, calls, notices and
    /// usage of the tenant `name`. Two tenants can use the same ids.
    ///
    /// The handle that [`start`](crate::RuntimeBuilder::start) gives names the default tenant's
    /// sessions, and its feed and usage are of all tenants. Every handle runs all tenants' work.
    /// One tenant's handle cannot make another's.
    pub fn tenant(&self, name: impl AsRef<str>) -> Result<Self, Error> {
        self.shared.store.require(Capability::Tenants)?;
        self.narrow_to(Some(name.as_ref().parse()?))
    }

    /// As [`tenant`](Self::tenant), for the sessions that have none.
    pub fn default_tenant(&self) -> Result<Self, Error> {
        self.narrow_to(None)
    }

    fn narrow_to(&self, tenant: Option<Tenant>) -> Result<Self, Error> {
        if !self.tenants.contains(tenant.as_ref()) {
            let message =
                "this handle is limited to another tenant; use the one that `start` returned";
            return Err(Rejection::Invalid(message.into()).into());
        }
        Ok(self.limited_to(tenant))
    }

    /// The tenant whose sessions an id names.
    pub(crate) fn tenant_name(&self) -> Option<&Tenant> {
        match &self.tenants {
            Tenants::All => None,
            Tenants::Only(tenant) => tenant.as_ref(),
        }
    }

    pub(crate) fn own_tenant(&self) -> Tenants {
        Tenants::Only(self.tenant_name().cloned())
    }

    /// Refuses new work of a tenant that has spent what it may today.
    pub(crate) async fn check_spending(&self) -> Result<(), Error> {
        let shared = &self.shared;
        let limits = shared.options.tenant_limits.of(self.tenant_name());
        if !limits.limits_spending() {
            return Ok(());
        }
        let query = SpendingQuery {
            locations: LocationFilter::new(self.own_tenant(), None),
            days: Spending::day_of(shared.clock.now())..Timestamp::LATEST,
            by: UsageBy::Tenant,
        };
        let today = shared.store.spending(&query).await?.pop().unwrap_or_default().1;
        Ok(limits.check_spending(&today)?)
    }
}

impl Session {
    /// Refuses work that would have to wait for a run slot, for a caller that would rather say so
    /// than queue it. A tenant that has less than an even share of the slots is refused only by its
    /// own limit. Steering a running session, and repeating the prompt `id`, always pass.
    pub async fn check_room(&self, id: Option<&PromptId>) -> Result<(), Error> {
        let Err(refusal) = self.runtime.shared.slots.check_room(self.tenant()) else {
            return Ok(());
        };
        let adds_a_run =
            self.info().await?.status != Status::Running && !self.has_admitted(id).await?;
        if adds_a_run { Err(refusal.into()) } else { Ok(()) }
    }

    /// As [`Runtime::check_spending`], but repeating the prompt `id` always passes.
    pub(crate) async fn check_spending(&self, id: Option<&PromptId>) -> Result<(), Error> {
        match self.runtime.check_spending().await {
            Err(Error::Rejected(_)) if self.has_admitted(id).await? => Ok(()),
            checked => checked,
        }
    }

    async fn has_admitted(&self, id: Option<&PromptId>) -> Result<bool, Error> {
        let Some(id) = id else { return Ok(false) };
        Ok(self.store().input(self.key(), id).await?.is_some())
    }
}
