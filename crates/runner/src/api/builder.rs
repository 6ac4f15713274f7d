//! Setting a runtime up.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use abide_domain::{
    Policy, TenantLimits,
    ports::{
        Capability, Clock, ContextSource, EventStore, Files, Guard, OwnerId, Presence, Provider,
        Tool,
    },
};
use abide_schema::{Rule, Tenant};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{
    Agent, Error, Resolver, Runtime, SentRequest, SystemClock, TraceContext,
    api::{next_request::Recorder, resolver::Registry, rule_warnings::RuleWarnings},
    dispatch::{scanner, slots::Slots, worker_leases},
    feed,
    shared::{Options, Shared},
    storage::{retrying::RetryingStore, state_cache::StateCache},
};

const SHORTEST_LEASE: Duration = Duration::from_millis(300);

/// About how much memory the states of idle sessions may take, so that a prompt or a result need
/// not replay the log.
const STATE_CACHE_BYTES: usize = 64 << 20;

/// Which sessions of its pool a runtime runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// Every one that is due: what a crash left, and what other processes admit.
    #[default]
    All,
    /// Only those that it is asked to prompt, resume, await or follow, and their descendants.
    Requested,
    /// None. It reads, admits and answers, and other runtimes do the work.
    Nothing,
}

/// Sets up a [`Runtime`]. The methods that [`Agent`] also has set up the default agent.
#[must_use]
pub struct RuntimeBuilder {
    store: Arc<dyn EventStore>,
    clock: Arc<dyn Clock>,
    entropy: Box<dyn Fn() -> u128 + Send + Sync>,
    policy: Policy,
    options: Options,
    defaults: Agent,
    registry: Registry,
    resolver: Option<Box<dyn Resolver>>,
    files: Option<Box<dyn Files>>,
    recorder: Option<Recorder>,
    trace_context: Option<Box<dyn TraceContext>>,
}

impl RuntimeBuilder {
    /// As [`Runtime::builder`], for a store that is chosen at run time.
    pub fn new(store: Arc<dyn EventStore>) -> Self {
        Self {
            store,
            clock: Arc::new(SystemClock),
            entropy: Box::new(|| uuid::Uuid::new_v4().as_u128()),
            policy: Policy::default(),
            options: Options {
                scope: Scope::All,
                lease: Duration::from_secs(30),
                poll_interval: Duration::from_millis(250),
                commit_delay: Duration::from_millis(20),
                commit_delay_in_response: Duration::from_millis(500),
                cancel_grace: Duration::from_secs(5),
                max_runs: 10_000,
                feed_retention: Duration::from_hours(7 * 24),
                tenant_limits: Default::default(),
            },
            defaults: Agent::new(),
            registry: Registry::default(),
            resolver: None,
            files: None,
            recorder: None,
            trace_context: None,
        }
    }

    /// The default model.
    pub fn provider(self, provider: impl Provider) -> Self {
        Self { defaults: self.defaults.provider(provider), ..self }
    }

    /// Adds a model that answers while the default one is unavailable: see [`Agent::fallback`].
    pub fn fallback(self, provider: impl Provider) -> Self {
        Self { defaults: self.defaults.fallback(provider), ..self }
    }

    /// The default system text.
    pub fn system(self, text: impl Into<Arc<str>>) -> Self {
        Self { defaults: self.defaults.system(text), ..self }
    }

    /// Adds a tool.
    pub fn tool(self, tool: impl Tool) -> Self {
        Self { defaults: self.defaults.tool(tool), ..self }
    }

    /// Adds tools.
    pub fn tools(self, tools: impl IntoIterator<Item = Arc<dyn Tool>>) -> Self {
        Self { defaults: self.defaults.tools(tools), ..self }
    }

    /// Adds a tool that runs `agent` in a child session: see [`Agent::subagent`].
    pub fn subagent<Input, Output>(
        self,
        name: impl Into<String>,
        description: impl Into<String>,
        agent: Agent,
    ) -> Self
    where
        Input: DeserializeOwned + JsonSchema,
        Output: JsonSchema,
    {
        Self { defaults: self.defaults.subagent::<Input, Output>(name, description, agent), ..self }
    }

    /// Adds a context source.
    pub fn context(self, source: impl ContextSource) -> Self {
        Self { defaults: self.defaults.context(source), ..self }
    }

    /// Adds a rule on who may run what, for every agent.
    pub fn rule(self, rule: Rule) -> Self {
        Self { defaults: self.defaults.rule(rule), ..self }
    }

    /// Adds a guard, for every agent.
    pub fn guard(self, guard: Guard) -> Self {
        Self { defaults: self.defaults.guard(guard), ..self }
    }

    /// How many steps may follow a prompt. Default: any number.
    pub fn max_steps(self, steps: u32) -> Self {
        Self { defaults: self.defaults.max_steps(steps), ..self }
    }

    /// The model's window in tokens, in place of what its provider says.
    pub fn context_window(self, tokens: u64) -> Self {
        Self { defaults: self.defaults.context_window(tokens), ..self }
    }

    /// Adds an agent that sessions can name.
    pub fn agent(mut self, name: impl Into<String>, agent: Agent) -> Self {
        self.registry.agents.insert(name.into(), agent);
        self
    }

    /// Adds a model that sessions can name.
    pub fn model(mut self, name: impl Into<String>, provider: impl Provider) -> Self {
        self.registry.models.insert(name.into(), Arc::new(provider));
        self
    }

    /// Chooses each session's agent by code, in place of the named agents and models.
    pub fn resolver(mut self, resolver: impl Resolver) -> Self {
        self.resolver = Some(Box::new(resolver));
        self
    }

    /// The pool of the sessions that this runtime creates and runs. Default: `default`.
    pub fn pool(mut self, pool: impl Into<String>) -> Self {
        self.policy.pool = pool.into();
        self
    }

    /// Changes how it retries, recovers and limits.
    pub fn policy(mut self, change: impl FnOnce(&mut Policy)) -> Self {
        change(&mut self.policy);
        self
    }

    /// Has sessions wait out a provider's outage for up to this long, and not fail after a few
    /// retries. They wait durably, and when many wait for one model, only a few keep trying it.
    pub fn max_outage(self, outage: Duration) -> Self {
        self.policy(|policy| policy.max_outage = Some(outage))
    }

    /// Has approvals and questions expire after this long, which denies them. A tool can have a
    /// limit of its own.
    pub fn approval_timeout(self, limit: Duration) -> Self {
        self.policy(|policy| policy.approval_timeout = Some(limit))
    }

    /// Which sessions it runs. Default: [`Scope::All`].
    pub fn scope(mut self, scope: Scope) -> Self {
        self.options.scope = scope;
        self
    }

    /// A claim's lifetime. It is renewed every third of that. Default: 30 s.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.options.lease = lease;
        self
    }

    /// How often it looks for due work and for other processes' events. Default: 250 ms.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.options.poll_interval = interval;
        self
    }

    /// How long an event that nothing waits for may wait to share a flush. Default: 20 ms, and 500 ms
    /// while a response is streaming.
    pub fn commit_delay(mut self, delay: Duration) -> Self {
        self.options.commit_delay = delay;
        self.options.commit_delay_in_response = delay;
        self
    }

    /// How long a cancelled call has to clean up before it is dropped. Default: 5 s.
    pub fn cancel_grace(mut self, grace: Duration) -> Self {
        self.options.cancel_grace = grace;
        self
    }

    /// How many sessions it runs at once. Others wait: tenants take turns, and in each the oldest
    /// goes first. Default: 10,000.
    pub fn max_runs(mut self, runs: usize) -> Self {
        self.options.max_runs = runs;
        self
    }

    /// The limits of each [tenant](Runtime::tenant) that has none of its own. The default tenant has none.
    pub fn tenant_limits(mut self, limits: TenantLimits) -> Self {
        self.options.tenant_limits.others = limits;
        self
    }

    /// One tenant's own limits.
    pub fn limits_for_tenant(mut self, tenant: Tenant, limits: TenantLimits) -> Self {
        self.options.tenant_limits.named.insert(tenant, limits);
        self
    }

    /// How long the [feed](Runtime::feed) keeps a notice. Runtimes with [`Scope::All`] delete older
    /// ones, so of those the shortest time holds. Default: 7 days.
    pub fn feed_retention(mut self, retention: Duration) -> Self {
        self.options.feed_retention = retention;
        self
    }

    /// Lets its spans continue the traces of their prompts.
    pub fn trace_context(mut self, context: impl TraceContext) -> Self {
        self.trace_context = Some(Box::new(context));
        self
    }

    /// Hands `record` the body of each request, which is sent once that has returned. Bodies hold the
    /// whole conversation, and each is then built twice.
    pub fn record_requests<Fut>(
        mut self,
        record: impl Fn(SentRequest) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = ()> + Send + 'static,
    {
        self.recorder = Some(Arc::new(move |request| Box::pin(record(request))));
        self
    }

    /// Replaces the system's clock, as a test does.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.clock = Arc::new(clock);
        self
    }

    /// Lets [`Session::revert_with_files`](crate::Session::revert_with_files) reach the sessions'
    /// files. Every runtime of the pool needs it, since any may finish a restore after a crash.
    pub fn files(mut self, files: impl Files) -> Self {
        self.files = Some(Box::new(files));
        self
    }

    /// Replaces the source of the random bits behind ids, keys and jitter, as a simulation does.
    /// No two runtimes may get the same bits.
    pub fn entropy(mut self, source: impl Fn() -> u128 + Send + Sync + 'static) -> Self {
        self.entropy = Box::new(source);
        self
    }

    /// Starts the runtime, which at once begins to recover unfinished work. It needs Tokio.
    pub async fn start(self) -> Result<Runtime, Error> {
        self.check().map_err(Error::Config)?;
        let rule_warnings = RuleWarnings::default();
        // A resolver's agents are checked when it first gives them.
        if self.resolver.is_none() && self.options.scope != Scope::Nothing {
            rule_warnings.check_static(&self.defaults, self.registry.agents.values());
        }
        let owner = OwnerId((self.entropy)());
        let presence = match self.options.scope {
            Scope::Nothing => Presence::default(),
            _ => self.store.enlist(&owner).await?,
        };
        let shared = Arc::new(Shared {
            store: RetryingStore::new(self.store, self.clock.clone()),
            clock: self.clock,
            entropy: self.entropy,
            policy: Arc::new(self.policy),
            defaults: self.defaults,
            resolver: self.resolver.unwrap_or_else(|| Box::new(self.registry)),
            files: self.files,
            recorder: self.recorder,
            trace_context: self.trace_context,
            meters: Default::default(),
            feed_end: Default::default(),
            feed_reads: Default::default(),
            owner,
            presence: Mutex::new(presence),
            hub: Arc::default(),
            states: StateCache::new(STATE_CACHE_BYTES),
            offered: Default::default(),
            backoff: Default::default(),
            slots: Slots::new(self.options.max_runs, self.options.tenant_limits.clone()),
            isolation: Default::default(),
            breakers: Default::default(),
            rule_warnings,
            tool_lists: Default::default(),
            options: self.options,
            tasks: Default::default(),
            draining: Default::default(),
            aborting: Default::default(),
            stopped: Default::default(),
        });
        shared.spawn(scanner::run(shared.clone()));
        shared.spawn(scanner::watch_clock(shared.clone()));
        shared.spawn(worker_leases::watch(shared.clone()));
        shared.spawn(feed::retention::enforce(shared.clone()));
        Ok(Runtime::new(shared))
    }

    fn check(&self) -> Result<(), String> {
        let Self { options, registry, defaults, resolver, .. } = self;
        let agents = || registry.agents.values().chain([defaults]);
        let named = !registry.agents.is_empty() || !registry.models.is_empty();
        let has_model = agents().any(Agent::has_provider) || !registry.models.is_empty();
        if resolver.is_some() && named {
            Err("a resolver replaces named agents and models; give one or the other".into())
        } else if resolver.is_none() && !has_model && options.scope != Scope::Nothing {
            Err("the runtime has no model: give it a provider, or the scope `Nothing`".into())
        } else if options.lease < SHORTEST_LEASE {
            Err(format!("the lease must be at least {SHORTEST_LEASE:?}"))
        } else if options.poll_interval.as_millis() == 0 || options.max_runs == 0 {
            Err("the poll interval and the number of runs must be more than zero".into())
        } else if options.tenant_limits.all().any(TenantLimits::limits_spending)
            && !self.store.supports(Capability::Feed)
        {
            Err("a limit on spending needs a store with the capability `Feed`".into())
        } else {
            if resolver.is_none() && options.scope != Scope::Nothing {
                self.check_guards_name_tools()?;
            }
            defaults.check(&*self.store)?;
            registry.agents.values().try_for_each(|it| it.clone().or(defaults).check(&*self.store))
        }
    }

    /// A guard whose tool is misspelt would let that tool's calls through unnoticed.
    fn check_guards_name_tools(&self) -> Result<(), String> {
        let mut tools = BTreeSet::new();
        let mut guarded = Vec::new();
        for agent in self.registry.agents.values().chain([&self.defaults]) {
            agent.clone().for_each_agent(&mut |agent| {
                tools.extend(agent.all_tools().map(|tool| tool.spec().name.clone()));
                guarded.extend(agent.guards.iter().map(|guard| guard.tools.clone()));
            });
        }
        match guarded.iter().find(|name| !name.contains('*') && !tools.contains(*name)) {
            None => Ok(()),
            Some(name) => Err(format!(
                "a guard is for the tool `{name}`, which no agent has; if workers run it, write `{name}*`"
            )),
        }
    }
}

impl fmt::Debug for RuntimeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuntimeBuilder")
            .field("policy", &self.policy)
            .field("options", &self.options)
            .field("defaults", &self.defaults)
            .finish_non_exhaustive()
    }
}
