//! News of commits, from node to node, by NOTIFY.
//!
//! A payload is words: the sender, then `due`, `offered` or `<session>=<head>` for each piece of news.

use std::{
    future::poll_fn,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use abide_domain::{
    ports::{Afterwards, Append, Hint, RemoteCallChange, StoreError},
    projection::Change,
};
use abide_schema::SessionId;
use abide_store_sql::Write;
use futures_util::future::try_join;
use tokio::sync::mpsc;
use tokio_postgres::{AsyncMessage, Config, types::Type};

use crate::{
    argument::argument, connector::Connector, database::Database, error::store_error,
    pipeline::Pipeline,
};

/// So many of the longest words fit in a payload's 8,000 bytes.
const WORDS: usize = 25;
const RECONNECT: Duration = Duration::from_millis(500);

pub(crate) struct Channel {
    config: Config,
    connector: Connector,
    notify: String,
    listen: String,
    /// Random, so that a store can skip its own news.
    sender: String,
}

impl Channel {
    pub(crate) fn new(config: Config, connector: Connector, name: &str) -> Self {
        Self {
            config,
            connector,
            notify: format!("SELECT pg_notify('{name}', payload) FROM unnest($1) AS payload"),
            listen: format!("LISTEN \"{name}\""),
            sender: format!("{:x}", RandomState::new().hash_one(name)),
        }
    }

    /// Has the news of these writes sent when they commit.
    pub(crate) fn announce<'a>(&'a self, pipeline: &mut Pipeline<'a>, writes: &[&Write]) {
        let appends = writes.iter().filter_map(|write| match write {
            Write::Append(append) => Some(&**append),
            _ => None,
        });
        let grown = appends.clone().filter(|append| !append.events.is_empty());
        let mut words =
            Vec::from_iter(grown.map(|it| format!("{}={}", it.session, it.length() - 1)));
        words.extend(appends.clone().any(may_leave_work).then(|| "due".into()));
        let mut remote_calls = appends.flat_map(|append| &append.remote_calls);
        words.extend(remote_calls.any(RemoteCallChange::is_offer).then(|| "offered".into()));
        if !words.is_empty() {
            let payload = |words: &[String]| format!("{} {}", self.sender, words.join(" "));
            let payloads = Vec::from_iter(words.chunks(WORDS).map(payload));
            pipeline.query(&self.notify, [argument(payloads, Type::TEXT_ARRAY)]);
        }
    }

    fn hints(&self, payload: &str) -> Vec<Hint> {
        let hint = |word: &str| match word.split_once('=') {
            Some((id, head)) => Some(Hint::Appended {
                session: SessionId::from_key(id).ok()?,
                head: head.parse().ok()?,
            }),
            None if word == "offered" => Some(Hint::Offered),
            None => (word == "due").then_some(Hint::Due),
        };
        match payload.split_once(' ') {
            Some((sender, _)) if sender == self.sender => Vec::new(),
            Some((_, words)) => {
                words.split(' ').map(|it| hint(it).unwrap_or(Hint::Anything)).collect()
            }
            None => vec![Hint::Anything],
        }
    }
}

/// Whether the session may be due afterwards, with no owner at work on it.
fn may_leave_work(append: &Append) -> bool {
    let due = append.changes.iter().rev().find_map(|change| match change {
        Change::Session(row) => Some(row.due_at.is_some()),
        _ => None,
    });
    match &append.fence {
        None => due == Some(true) && !append.attended,
        Some(fence) => fence.afterwards != Afterwards::Keep && due != Some(false),
    }
}

/// Listens, on a connection of its own, until `hints` is closed.
pub(crate) async fn listen(database: Arc<Database>, hints: mpsc::Sender<Hint>) {
    let forever = async {
        loop {
            if let Err(error) = listen_once(&database, &hints).await {
                tracing::debug!(%error, "not listening for other nodes' commits");
            }
            tokio::time::sleep(RECONNECT).await;
        }
    };
    tokio::select! {
        () = hints.closed() => {}
        () = forever => {}
    }
}

async fn listen_once(database: &Database, hints: &mpsc::Sender<Hint>) -> Result<(), StoreError> {
    let channel = &database.channel;
    let connect = async { channel.connector.open(&channel.config).await.map_err(store_error) };
    let (client, mut connection) = database.in_time(connect).await?;
    // A listener that falls behind loses hints, rather than fill the server's queue.
    let forward = |hint| drop(hints.try_send(hint));
    let subscribe = async {
        client.batch_execute(&channel.listen).await?;
        // Anything may have happened while nobody listened.
        forward(Hint::Anything);
        Ok(())
    };
    let receive = async {
        while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(news) = message? {
                channel.hints(news.payload()).into_iter().for_each(forward);
            }
        }
        Ok(())
    };
    try_join(subscribe, receive).await.map(drop).map_err(store_error)
}
