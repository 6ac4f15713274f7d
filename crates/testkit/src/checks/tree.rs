//! What must be true between a parent's log and its children's.

use std::collections::BTreeMap;

use abide_domain::ports::Append;
use abide_schema::SessionId;

use super::{Promise::Children, Violation, witness::Seen};

/// Judges a commit, after which `sessions` is all that has been seen. Before it, the session waited
/// for `children`.
pub(super) fn check_commit(
    sessions: &BTreeMap<SessionId, Seen>,
    append: &Append,
    children: &[SessionId],
) -> Result<(), Violation> {
    let checker = |id| sessions.get(id).map(|seen| &seen.checker);
    let Some(own) = checker(&append.session) else { return Ok(()) };
    let still_open = own.children();
    for id in children.iter().filter(|id| !still_open.contains(id)) {
        // A user can have made an ordinary session under a child's id.
        let child = checker(id).filter(|child| child.parent().is_some());
        let has_finished = child.is_none_or(|child| child.check_finished().is_ok());
        Children
            .demand(has_finished, format_args!("its call has ended, and {id} is still working"))?;
    }
    let works = append
        .events
        .iter()
        .any(|it| ["prompted", "step.started", "tool.called"].contains(&it.name()));
    match own.parent().filter(|_| works) {
        Some(parent) => {
            let is_awaited =
                checker(parent).is_some_and(|it| it.children().contains(&append.session));
            Children.demand(is_awaited, format_args!("it works, and {parent} does not wait for it"))
        }
        None => Ok(()),
    }
}
