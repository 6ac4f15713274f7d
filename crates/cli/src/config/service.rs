//! `[feed]`, `[webhooks.NAME]` and `[tenants]`.

use std::{
    collections::BTreeMap,
    env,
    num::{NonZeroU64, NonZeroUsize},
    time::Duration,
};

use abide_runner::{RuntimeBuilder, Tenant, TenantLimits};
use abide_server::Webhook;
use serde::Deserialize;

use super::is_from;
use crate::{
    error::{Error, Result},
    money::Budget,
};

/// The built-in tools that touch nothing outside their session.
const HARMLESS_TOOLS: [&str; 4] = ["question", "todo", "sleep", "task"];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FeedTable {
    #[serde(with = "humantime_serde")]
    pub(crate) retention: Option<Duration>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WebhookTable {
    url: String,
    pub(super) secret_env: String,
    types: Option<Vec<String>>,
}

impl WebhookTable {
    pub(crate) fn webhook(&self, name: &str) -> Result<Webhook> {
        let unusable = |why: &dyn std::fmt::Display| {
            Error::usage(format!("cannot use [webhooks.{name}]: {why}"))
        };
        let variable = &self.secret_env;
        let secret = env::var(variable).ok().filter(|secret| !secret.trim().is_empty());
        let secret =
            secret.ok_or_else(|| unusable(&format!("{variable} is not set, or is empty")))?;
        let webhook = Webhook::new(&self.url, secret.trim());
        webhook
            .and_then(|it| self.types.iter().try_fold(it, Webhook::types))
            .map_err(|it| unusable(&it))
    }
}

/// What every tenant but the default one gets.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TenantsTable {
    /// The server's shell, file and MCP tools that their sessions may have.
    pub(super) tools: Vec<String>,
    limits: LimitsTable,
    /// By tenant. A limit that is left out is the common one.
    overrides: BTreeMap<Tenant, LimitsTable>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LimitsTable {
    max_runs: Option<NonZeroUsize>,
    daily_tokens: Option<NonZeroU64>,
    daily_cost: Option<Budget>,
}

impl LimitsTable {
    fn over(&self, common: TenantLimits) -> TenantLimits {
        common
            .max_runs(self.max_runs.map(NonZeroUsize::get).or(common.max_runs))
            .daily_tokens(self.daily_tokens.map(NonZeroU64::get).or(common.daily_tokens))
            .daily_cost_micros(self.daily_cost.map(|it| it.micros).or(common.daily_cost_micros))
    }
}

impl TenantsTable {
    pub(super) fn limit(&self, builder: RuntimeBuilder) -> RuntimeBuilder {
        let common = self.limits.over(TenantLimits::default());
        self.overrides.iter().fold(builder.tenant_limits(common), |builder, (tenant, own)| {
            builder.limits_for_tenant(tenant.clone(), own.over(common))
        })
    }

    pub(crate) fn may_have(&self, tool: &str) -> bool {
        HARMLESS_TOOLS.contains(&tool)
            || self.tools.iter().any(|it| it == tool || is_from(it, tool))
    }

    /// Whether they may learn of the server's files, as the context sources would tell them.
    pub(crate) fn may_see_files(&self) -> bool {
        self.may_have("read") || self.may_have("bash")
    }
}
