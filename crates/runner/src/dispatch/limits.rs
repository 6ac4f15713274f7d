//! Which limits hold for which tenant.

use std::collections::BTreeMap;

use abide_domain::TenantLimits;
use abide_schema::Tenant;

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
