use abide_schema::Seq;

use super::StoreError;

/// Tells apart the logs that one id has had, for a session can be deleted and made again. A store
/// never gives two of them the same number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Incarnation(pub u64);

/// Which log a session has, and how long that is. A write names the one that it was decided on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Extent {
    /// Absent if there is no log. A write that leaves it out is content with any.
    pub incarnation: Option<Incarnation>,
    /// How many events the log has.
    pub length: Seq,
}

impl Extent {
    /// Checks what a write expects against what the store has, inside the transaction.
    pub fn check(self, stored: Self) -> Result<(), StoreError> {
        let same_log = self.incarnation.is_none() || self.incarnation == stored.incarnation;
        if same_log && self.length == stored.length { Ok(()) } else { Err(StoreError::Conflict) }
    }
}

impl From<Seq> for Extent {
    /// Any log of this length.
    fn from(length: Seq) -> Self {
        Self { incarnation: None, length }
    }
}
