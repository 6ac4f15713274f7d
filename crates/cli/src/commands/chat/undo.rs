//! `/undo`: takes the last prompt back, with all that followed it and the files that it changed.

use abide_runner::{MessageBody, MessageKind, MessageQuery, Seq, Session};

use crate::{
    error::{Error, Result},
    terminal::Safe,
    view,
};

/// Returns what to tell the user.
pub(super) async fn undo(session: &Session) -> Result<Safe> {
    let newest = MessageQuery::default().newest_first(true).limit(1);
    let last = session.messages(&newest.clone().kind(MessageKind::User)).await?.pop();
    let Some((seq, MessageBody::User { prompt, .. })) = last.map(|it| (it.seq, it.body)) else {
        return Err(Error::usage("there is no prompt to undo"));
    };
    let restored = session.revert_with_files(message_before(session, seq).await?).await?;
    let undone = Safe::from(format!("Undone: {}\n", view::headline(&prompt.text)));
    Ok(undone.then(view::restore::describe(&restored)))
}

/// A revert drops system messages, so it cannot stop at one. 0 stands for the start.
async fn message_before(session: &Session, mut seq: Seq) -> Result<Seq> {
    loop {
        let query = MessageQuery::default().newest_first(true).after(seq).limit(1);
        match session.messages(&query).await?.pop() {
            Some(message) if message.body.kind() == MessageKind::System => seq = message.seq,
            message => return Ok(message.map_or(0, |message| message.seq)),
        }
    }
}
