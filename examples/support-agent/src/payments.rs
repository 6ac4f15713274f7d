//! Stands in for a payment service.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// What the model must give to make a refund. It reads these comments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
pub struct Refund {
    /// The order's number.
    pub order: u32,
    /// How much to pay back, in cents.
    pub cents: u32,
}

/// The order was refunded under another key.
#[derive(Debug, thiserror::Error)]
#[error("Order {0} has already been refunded.")]
pub struct AlreadyRefunded(u32);

/// Each refunded order, with the key that paid it. A real service would keep them on disk.
#[derive(Debug, Clone, Default)]
pub struct Payments(Arc<Mutex<BTreeMap<u32, (String, Refund)>>>);

impl Payments {
    /// Pays `refund`, at most once an order. To repeat a request with its `key` is no error.
    ///
    /// The key covers a call that recovery runs again. A model can also make a new call, with a new
    /// key, and only the service can refuse that.
    pub fn pay(&self, key: &str, refund: Refund) -> Result<(), AlreadyRefunded> {
        let mut orders = self.orders();
        let (paid_by, _) = orders.entry(refund.order).or_insert_with(|| (key.to_owned(), refund));
        if paid_by == key { Ok(()) } else { Err(AlreadyRefunded(refund.order)) }
    }

    /// What has been paid, by order.
    pub fn paid(&self) -> Vec<Refund> {
        self.orders().values().map(|(_, refund)| *refund).collect()
    }

    fn orders(&self) -> MutexGuard<'_, BTreeMap<u32, (String, Refund)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
