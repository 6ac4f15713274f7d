//! Lets the sessions whose agents have the same tools share one copy of their specs.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, Weak},
};

use abide_schema::ToolSpec;

use crate::shared::lock;

/// How many different lists it remembers.
const MAX_LISTS: usize = 16;

/// It keeps no list alive. The newest comes first.
#[derive(Default)]
pub(crate) struct ToolLists(Mutex<VecDeque<Weak<[ToolSpec]>>>);

impl ToolLists {
    pub(crate) fn share(&self, specs: &[&ToolSpec]) -> Arc<[ToolSpec]> {
        let known = Vec::from_iter(lock(&self.0).iter().filter_map(Weak::upgrade));
        known.into_iter().find(|list| list.iter().eq(specs.iter().copied())).unwrap_or_else(|| {
            let list = Arc::from_iter(specs.iter().copied().cloned());
            let mut lists = lock(&self.0);
            lists.push_front(Arc::downgrade(&list));
            lists.truncate(MAX_LISTS);
            list
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_equal_lists_are_shared() {
        let [a, other_a] =
            ["string", "number"].map(|it| ToolSpec::new("a", "", json!({"type": it})));
        let lists = ToolLists::default();
        let first = lists.share(&[&a]);

        assert_eq!(*lists.share(&[&other_a]), [other_a]);
        assert!(Arc::ptr_eq(&lists.share(&[&a.clone()]), &first));
    }
}
