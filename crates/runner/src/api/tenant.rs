//! Handles that reach one tenant, and the limits on each.

use std::collections::BTreeMap;

use abide_domain::{
    TenantLimits,
    ports::{Capability, OriginFilter, Spending, SpendingQuery, Tenants},
};
use abide_schema::{PromptId, Status, Tenant, Timestamp, UsageBy};

use crate::{Error, Runtime, Session};

/// The default tenant has no limits.
#[derive(Debug, Clone, Default)]
pub(crate) struct LimitsByTenant {
    pub(crate) named: BTreeMap<Tenant, TenantLimits>,
    pub(crate) others: TenantLimits,
}

impl LimitsByTenant {
    pub(crate) fn of(&self, tenant: Option<&Tenant>) -> TenantLimits {
        tenant.map(|name| *self.named.get(name).unwrap_or(&self.others)).unwrap_or_default()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &TenantLimits> {
        self.named.values().chain([&self.others])
    }
}

impl Runtime {
    /// A handle on the same runtime that reaches only the sessions, requests, calls, notices and
    /// usage of the tenant `name`. Two tenants can use the same ids.
    ///
    /// The handle that [`start`](crate::RuntimeBuilder::start) gives names the default tenant's
    /// sessions, and its feed and usage are of all tenants. Every handle runs all tenants' work.
    pub fn tenant(&self, name: impl AsRef<str>) -> Result<Self, Error> {
        self.shared.store.require(Capability::Tenants)?;
        Ok(self.limited_to(Some(name.as_ref().parse()?)))
    }

    /// As [`tenant`](Self::tenant), for the sessions that have none.
    #[must_use]
    pub fn default_tenant(&self) -> Self {
        self.limited_to(None)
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
            origins: OriginFilter::new(self.own_tenant(), None),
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
