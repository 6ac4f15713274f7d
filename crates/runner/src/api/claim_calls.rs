//! Giving a worker the calls that are offered on a queue.

use std::{collections::BTreeMap, fmt, pin::pin, sync::Arc, time::Duration};

use abide_domain::{
    Action, ClaimRequest, Rejection, check_name,
    ports::{Capability, RemoteCall, RemoteCallFilter, RemoteCallQuery, Tenants},
};
use abide_schema::{ClaimedCall, Definition, Profile, SessionId, ToolSpec};
use futures_util::future::{BoxFuture, join_all};

use crate::{Error, ErrorKind, Runtime, Session};

const DEFAULT_LEASE: Duration = Duration::from_secs(30);
const MAX_CALLS: usize = 1000;
const MAX_TOOLS: usize = 10_000;
/// How many offers are read and claimed together.
const BATCH: usize = 64;
/// No batch is begun once the arguments of the claimed calls are this large.
const MAX_BYTES: usize = 4 << 20;

type SessionTest = Arc<dyn Fn(&Profile) -> bool + Send + Sync>;

/// A worker's request for calls. Await it for those that it has claimed, which may be none.
#[derive(Clone)]
#[must_use = "calls are claimed only when this is awaited"]
pub struct ClaimCalls {
    runtime: Runtime,
    request: ClaimRequest,
    tenants: Tenants,
    queue: String,
    tools: Option<Vec<String>>,
    limit: usize,
    wait: Duration,
    test: Option<SessionTest>,
}

impl Runtime {
    /// Begins a request for calls of the sessions in this runtime's pool and tenant, oldest first.
    ///
    /// `id` must be new for each request, and unique among all workers. The same one again gives
    /// the calls that it still holds, so a worker that lost the answer loses no call.
    ///
    /// ```
    /// # async fn work(runtime: abide_runner::Runtime) -> Result<(), abide_runner::Error> {
    /// for call in runtime.claim_calls("worker-1.request-1").tools(["refund"]).await? {
    ///     let claim = runtime.find_claim(&call.id, &call.token).await?;
    ///     claim.finish(Ok("Refunded")).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub fn claim_calls(&self, id: impl Into<String>) -> ClaimCalls {
        ClaimCalls {
            runtime: self.clone(),
            request: ClaimRequest { id: id.into(), worker: None, lease: DEFAULT_LEASE },
            tenants: self.own_tenant(),
            queue: Definition::DEFAULT_QUEUE.into(),
            tools: None,
            limit: 1,
            wait: Duration::ZERO,
            test: None,
        }
    }
}

impl ClaimCalls {
    /// The queue to take them from. Default: `default`.
    pub fn queue(self, queue: impl Into<String>) -> Self {
        Self { queue: queue.into(), ..self }
    }

    /// Takes the calls of every tenant, unless the runtime's handle is [limited](Runtime::tenant) to
    /// one. Report on each call through the handle of its tenant.
    pub fn all_tenants(self) -> Self {
        Self { tenants: self.runtime.tenants.clone(), ..self }
    }

    /// Takes only calls of these tools. Default: of any.
    pub fn tools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tools: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// The most to take, up to 1,000. With 0 it gives only what this id has claimed before. Default: 1.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// How long each claim lasts without a [heartbeat](crate::CallClaim::heartbeat). Default: 30 s.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.request.lease = lease;
        self
    }

    /// How long to wait if nothing is on offer. Default: not at all.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// Names the worker, for the log and for [`Runtime::end_claims_of`].
    pub fn worker(mut self, name: impl Into<String>) -> Self {
        self.request.worker = Some(name.into());
        self
    }

    /// Takes only the calls of trees whose root session passes `test`.
    #[doc(hidden)]
    pub fn only_if(self, test: impl Fn(&Profile) -> bool + Send + Sync + 'static) -> Self {
        Self { test: Some(Arc::new(test)), ..self }
    }

    async fn claim(self) -> Result<Vec<ClaimedCall>, Error> {
        self.check()?;
        let shared = &self.runtime.shared;
        let mut end_of_wait = shared.sleep(self.wait);
        loop {
            // Before the read, so that an offer which comes during it is not missed.
            let mut offered = pin!(shared.offered.notified());
            offered.as_mut().enable();
            let calls = self.claim_once().await?;
            if !calls.is_empty() || self.wait.is_zero() || self.limit == 0 {
                return Ok(calls);
            }
            tokio::select! {
                biased;
                () = shared.draining.cancelled() => return Err(Error::ShutDown),
                () = &mut end_of_wait => return Ok(calls),
                () = offered => {}
                () = shared.sleep(shared.options.poll_interval) => {}
            }
        }
    }

    fn check(&self) -> Result<(), Error> {
        self.runtime.shared.store.require(Capability::RemoteCalls)?;
        self.request.check()?;
        check_name("queue's name", Some(&self.queue))?;
        let tools = self.tools.as_deref().unwrap_or_default();
        let fault = if self.limit > MAX_CALLS {
            format!("one request claims at most {MAX_CALLS} calls")
        } else if tools.len() > MAX_TOOLS {
            format!("one request names at most {MAX_TOOLS} tools")
        } else if !tools.iter().all(|name| ToolSpec::is_valid_name(name)) {
            "a tool's name is 1 to 64 ASCII letters, digits, `_` or `-`".into()
        } else {
            return Ok(());
        };
        Err(Rejection::Invalid(fault).into())
    }

    /// An earlier request with this id may still be waiting on another node, so what the id holds is
    /// read each time.
    async fn claim_once(&self) -> Result<Vec<ClaimedCall>, Error> {
        let store = &self.runtime.shared.store;
        let (queue, tools) = (self.queue.clone(), self.tools.clone());
        let held = self.query(RemoteCallFilter::Request(self.request.id.clone()), MAX_CALLS);
        let mut offers = self.query(RemoteCallFilter::Offered { queue, tools }, BATCH);
        let (held, mut page) =
            tokio::try_join!(store.remote_calls(&held), store.remote_calls(&offers))?;
        let again = self.claim_again(held).await?;
        if !again.is_empty() {
            return Ok(again);
        }
        // By key, since a session gives all that this request has claimed in it so far.
        let mut claimed = BTreeMap::new();
        let mut bytes = 0;
        let mut may_have_more = page.len() == BATCH;
        while claimed.len() < self.limit && bytes < MAX_BYTES && !page.is_empty() {
            let batch = Vec::from_iter(page.drain(..page.len().min(self.limit - claimed.len())));
            offers.after = batch.last().map(|last| (last.offered_at, last.key.clone()));
            for call in self.claim_all(batch).await? {
                bytes += serde_json::to_vec(&call.input).map_or(0, |json| json.len());
                claimed.insert(call.id.clone(), call);
            }
            if page.is_empty() && may_have_more && claimed.len() < self.limit {
                page = store.remote_calls(&offers).await?;
                may_have_more = page.len() == BATCH;
            }
        }
        Ok(claimed.into_values().collect())
    }

    fn query(&self, filter: RemoteCallFilter, limit: usize) -> RemoteCallQuery {
        RemoteCallQuery {
            pool: self.runtime.pool().into(),
            tenants: self.tenants.clone(),
            filter,
            after: None,
            limit,
        }
    }

    /// The worker has yet to learn of these claims, so their leases begin again.
    async fn claim_again(&self, mut held: Vec<RemoteCall>) -> Result<Vec<ClaimedCall>, Error> {
        held.retain(|call| call.queue == self.queue);
        let sessions = held.into_iter().map(|call| (call.session, Vec::new()));
        let calls = self.claim_in_each(sessions.collect()).await?;
        let store = &self.runtime.shared.store;
        let renewals = calls.iter().map(|call| async {
            store.renew_remote_call(&call.session.within(call.tenant.as_ref()), &call.token).await
        });
        join_all(renewals).await.into_iter().collect::<Result<(), _>>()?;
        Ok(calls)
    }

    async fn claim_all(&self, offers: Vec<RemoteCall>) -> Result<Vec<ClaimedCall>, Error> {
        let mut keys = BTreeMap::<_, Vec<_>>::new();
        for offer in offers {
            keys.entry(offer.session).or_default().push(offer.key);
        }
        self.claim_in_each(keys).await
    }

    /// A session that cannot give its calls must not hold up the queue.
    async fn claim_in_each(
        &self,
        keys: BTreeMap<SessionId, Vec<String>>,
    ) -> Result<Vec<ClaimedCall>, Error> {
        let claims = keys.into_iter().map(|(id, keys)| async move {
            match self.claim_in(Session::at(&self.runtime, id.clone()), keys).await {
                Err(error) if error.kind() != ErrorKind::Unavailable => {
                    tracing::warn!(session = %id, %error, "cannot give the session's calls to a worker");
                    Ok(Vec::new())
                }
                result => result,
            }
        });
        Ok(join_all(claims).await.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
    }

    async fn claim_in(
        &self,
        session: Session,
        keys: Vec<String>,
    ) -> Result<Vec<ClaimedCall>, Error> {
        if let Some(test) = &self.test
            && !test(&*session.root_profile().await?)
        {
            return Ok(Vec::new());
        }
        Ok(session.waiter().send(Action::ClaimCalls(self.request.clone(), keys)).await?.claimed)
    }
}

impl IntoFuture for ClaimCalls {
    type Output = Result<Vec<ClaimedCall>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.claim())
    }
}

impl fmt::Debug for ClaimCalls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClaimCalls")
            .field("request", &self.request)
            .field("queue", &self.queue)
            .finish_non_exhaustive()
    }
}
