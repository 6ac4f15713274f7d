//! What an append leaves outside its session: notices, and what its responses cost.
//!
//! Neither is a projection. They tell of what happened here, so a copied log gives none, and they
//! stay when their session is deleted.

pub(crate) mod consumer;
pub(crate) mod notices;
pub(crate) mod spending;
