//! Reading a session's sub-agents. Each parent comes before its children.

use abide_runner::{
    Error, MessageKind, MessageQuery, Runtime, Session, SessionId, SessionInfo, Status,
};

use crate::{error::Result, view::child::Descendant};

/// All its descendants, finished or not.
pub(crate) async fn all(runtime: &Runtime, root: &Session) -> Result<Vec<Descendant>> {
    let mut found = Vec::new();
    let mut next = root.children(None, usize::MAX).await?;
    next.reverse();
    while let Some(info) = next.pop() {
        let session = runtime.find(&info.profile.id).await?;
        next.extend(session.children(None, usize::MAX).await?.into_iter().rev());
        found.push(read(&session, info).await?);
    }
    Ok(found)
}

/// The sessions in `children`, and the descendants that those wait for.
pub(crate) async fn unfinished(
    runtime: &Runtime,
    mut children: Vec<SessionId>,
) -> Result<Vec<Descendant>> {
    let mut found = Vec::new();
    children.reverse();
    while let Some(id) = children.pop() {
        let session = match runtime.find(&id).await {
            // It has yet to be started.
            Err(Error::NoSession(_)) => continue,
            session => session?,
        };
        let info = session.info().await?;
        children.extend(info.children.iter().rev().cloned());
        found.push(read(&session, info).await?);
    }
    Ok(found)
}

async fn read(session: &Session, info: SessionInfo) -> Result<Descendant> {
    let last = MessageQuery::default().kind(MessageKind::Assistant).newest_first(true).limit(1);
    let step =
        if info.status == Status::Running { session.messages(&last).await?.pop() } else { None };
    Ok(Descendant { info, step })
}
