use std::{any::Any, fmt, fs::File, sync::Arc, time::Duration};

use abide_schema::Timestamp;

use super::StoreError;

/// Names one runtime, from its start to its end. It is safe in a file name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OwnerId(pub u128);

impl fmt::Display for OwnerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl std::str::FromStr for OwnerId {
    type Err = std::num::ParseIntError;

    fn from_str(id: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(id, 16).map(Self)
    }
}

/// A fencing token. A store's tokens only grow, also when a session is deleted and made again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(pub u64);

/// A claim's lifetime. A store with a clock of its own may use that in place of `now`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lease {
    /// When it begins.
    pub now: Timestamp,
    /// How long it lasts.
    pub duration: Duration,
}

/// The right of one owner to drive a session.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    /// Who holds it.
    pub owner: OwnerId,
    /// Its fencing token.
    pub token: Token,
    /// It has expired from this moment on.
    pub expires_at: Timestamp,
    /// It has not expired, and its owner is not known to be dead.
    pub live: bool,
}

/// What an owner's append needs of the claim, and does to it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fence {
    /// What must hold before the write.
    pub grip: Grip,
    /// What becomes of the claim with the write.
    pub afterwards: Afterwards,
}

/// How an owner comes by the claim.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Grip {
    /// It takes a new claim, with a new token.
    Take {
        /// The new owner.
        owner: OwnerId,
        /// The claim's first lifetime.
        lease: Lease,
        /// The old claim that a recovery clears.
        replacing: Option<Token>,
    },
    /// It holds the claim with this token, expired or not.
    Hold(Token),
}

impl Grip {
    /// Checks this against the claim that the store has, inside the transaction.
    pub fn check(&self, stored: Option<&Claim>) -> Result<(), StoreError> {
        let token = stored.map(|claim| claim.token);
        match self {
            Self::Hold(held) if token == Some(*held) => Ok(()),
            Self::Hold(_) => Err(StoreError::Fenced),
            Self::Take { owner, replacing, .. } => {
                let defended = stored.is_some_and(|claim| claim.live && claim.owner != *owner);
                if token == *replacing && !defended { Ok(()) } else { Err(StoreError::Claimed) }
            }
        }
    }
}

/// What becomes of a claim with an append.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    /// It stays.
    Keep,
    /// It is deleted: the run is over.
    Release,
    /// It expires at [`Timestamp::EPOCH`], and stays for recovery to clear.
    Abandon,
}

/// The result of a heartbeat.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Renewal {
    /// The claim was extended.
    Renewed,
    /// The claim had expired and stays so, but its token still stands.
    Expired,
    /// No claim has this token any more.
    Lost,
}

/// The proof that an owner is alive. It lasts as long as any clone does.
#[derive(Clone, Default)]
pub struct Presence {
    lock: Option<Arc<File>>,
    _guard: Option<Arc<dyn Any + Send + Sync>>,
}

impl Presence {
    pub(crate) const NONE: Self = Self { lock: None, _guard: None };

    /// A presence that keeps `guard` alive. `lock` is a locked file that stands for it to other
    /// processes.
    pub fn new(guard: impl Any + Send + Sync, lock: Option<Arc<File>>) -> Self {
        Self { lock, _guard: Some(Arc::new(guard)) }
    }

    /// The locked file. A process that inherits it keeps the owner from being taken for dead.
    pub fn lock(&self) -> Option<&File> {
        self.lock.as_deref()
    }
}

impl fmt::Debug for Presence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Presence").field("lock", &self.lock).finish_non_exhaustive()
    }
}
