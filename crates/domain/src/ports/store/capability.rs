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
}
