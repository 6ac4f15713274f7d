/// A part of [`EventStore`](super::EventStore) that a store need not have.
///
/// A store declares each with [`supports`](super::EventStore::supports). The runner uses a
/// capability's methods only if it is declared, so their defaults just refuse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Capability {
    /// [`event_sizes`](super::EventStore::event_sizes). Without it, a read that is bounded in bytes
    /// takes a few events at a time.
    EventSizes,
    /// [`Append::call_keys`](super::Append::call_keys) and [`find_call`](super::EventStore::find_call).
    /// A runtime whose tools defer needs it.
    CallKeys,
    /// [`Append::remote_calls`](super::Append::remote_calls),
    /// [`remote_calls`](super::EventStore::remote_calls) and
    /// [`renew_remote_call`](super::EventStore::renew_remote_call). A session whose definition has
    /// tools needs it, and `CallKeys` too.
    RemoteCalls,
    /// Sessions and requests are known by their [keys](abide_schema::Profile::key), queries obey
    /// their [`Tenants`](super::Tenants), and it has
    /// [`tenant_requests`](super::EventStore::tenant_requests),
    /// [`due_tenants`](super::EventStore::due_tenants) and
    /// [`tenant_due`](super::EventStore::tenant_due). Without it there is only the default tenant.
    Tenants,
    /// [`Append::notices`](super::Append::notices), [`Append::spending`](super::Append::spending),
    /// and the methods on notices, consumers and spending. The feed, webhooks and usage need it.
    Feed,
    /// [`count_sessions`](super::EventStore::count_sessions). Without it, metrics leave those out.
    SessionCounts,
    /// [`sessions`](super::EventStore::sessions) obeys
    /// [`SessionOrder::Updated`](super::SessionOrder::Updated). Without it, the runner reads all
    /// sessions for each such page.
    UpdatedOrder,
    /// [`foreign_heads`](super::EventStore::foreign_heads). Without it, each poll reads the head of
    /// every session that the runtime is running.
    ForeignHeads,
}
