//! Reading a log: in pages, into a state, or as the messages that its rows point at.

use abide_domain::{
    CodecError, Event, Loader, MessageReader, Record, State,
    ports::{Capability, Extent, MessageQuery, StoreError},
    projection::{Checkpoint, MessageRow},
};
use abide_schema::{Message, MessageBody, Seq, SessionId};

use crate::{Error, shared::Shared};

const PAGE: usize = 1024;
/// Enough for a few steps, since a message seldom spans more than a dozen events.
const WINDOW: usize = 64;
/// How many bytes of events are read ahead of a reader that may be slow.
pub(crate) const READ_AHEAD_BYTES: usize = 256 << 10;
/// How many events are read at a time from a store that cannot tell their sizes.
const UNSIZED_PAGE: usize = 4;

pub(crate) struct Page {
    pub(crate) records: Vec<Record>,
    /// Whether the log is known to have had no more events.
    pub(crate) is_last: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Log<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) session: &'a SessionId,
}

impl Log<'_> {
    pub(crate) async fn records(self, from: Seq, limit: usize) -> Result<Vec<Record>, Error> {
        let Self { shared, session } = self;
        let records = shared.store.events(session, from, limit).await?;
        match records.iter().zip(from..=Seq::MAX).find(|(record, seq)| record.seq != *seq) {
            None => Ok(records),
            Some((_, seq)) => Err(self.damaged(format_args!("lacks its event {seq}"))),
        }
    }

    /// As [`records`](Self::records), but it stops after the event that reaches `max_bytes`. So it
    /// gives at least one, if there is one.
    pub(crate) async fn page(
        self,
        from: Seq,
        limit: usize,
        max_bytes: usize,
    ) -> Result<Page, Error> {
        let store = &self.shared.store;
        let mut records = Vec::new();
        let mut bytes = 0;
        let mut fits = |size: usize| {
            let has_room = bytes < max_bytes.max(1);
            bytes = bytes.saturating_add(size);
            has_room
        };
        if store.inner.supports(Capability::EventSizes) {
            let sizes = store.event_sizes(self.session, from, limit).await?;
            let count = sizes.iter().take_while(|size| fits(**size)).count();
            if count > 0 {
                records = self.records(from, count).await?;
            }
            return Ok(Page { records, is_last: count == sizes.len() && count < limit });
        }
        while records.len() < limit {
            let wanted = UNSIZED_PAGE.min(limit - records.len());
            let read = self.records(from + records.len() as Seq, wanted).await?;
            let is_last = read.len() < wanted;
            for record in read {
                if !fits(record.data.len()) {
                    return Ok(Page { records, is_last: false });
                }
                records.push(record);
            }
            if is_last {
                return Ok(Page { records, is_last });
            }
        }
        Ok(Page { records, is_last: false })
    }

    pub(crate) fn decode(self, record: &Record) -> Result<Event, Error> {
        record.decode().map_err(|cause| Error::unreadable(self.session, cause))
    }

    /// Hands `visit` each stored event from `from` to the end.
    pub(crate) async fn read_records(
        self,
        mut from: Seq,
        mut visit: impl FnMut(&Record) -> Result<(), CodecError>,
    ) -> Result<(), Error> {
        loop {
            let page = self.records(from, PAGE).await?;
            let visited = page.iter().try_for_each(&mut visit);
            visited.map_err(|cause| Error::unreadable(self.session, cause))?;
            if page.len() < PAGE {
                return Ok(());
            }
            from += PAGE as Seq;
        }
    }

    /// Hands `visit` each event from `from` to the end. An event of a newer release is an error.
    pub(crate) async fn read(self, from: Seq, mut visit: impl FnMut(Event)) -> Result<(), Error> {
        self.read_records(from, |record| record.decode().map(&mut visit)).await
    }

    /// Which log it is, and how long. It must exist.
    pub(crate) async fn extent(self) -> Result<Extent, Error> {
        let extent = self.shared.store.extent(self.session).await?;
        extent.incarnation.map(|_| extent).ok_or_else(|| Error::NoSession(self.session.clone()))
    }

    /// Fails if the log of `extent` has been deleted, so that later reads may not have been of it.
    pub(crate) async fn confirm(self, extent: Extent) -> Result<(), Error> {
        let same = self.extent().await?.incarnation == extent.incarnation;
        same.then_some(()).ok_or_else(|| Error::NoSession(self.session.clone()))
    }

    pub(crate) async fn all(self) -> Result<Vec<Event>, Error> {
        let mut events = Vec::new();
        self.read(0, |event| events.push(event)).await?;
        Ok(events)
    }

    /// The state, and the checkpoint to store in place of an outdated one. The state may lack
    /// events of a newer release.
    pub(crate) async fn load(self) -> Result<(State, Option<Checkpoint>), Error> {
        let checkpoint = self.shared.store.checkpoint(self.session).await?;
        let mut loader = Loader::new(self.session.clone(), checkpoint.as_ref());
        self.read_records(loader.next(), |record| loader.feed(record)).await?;
        Ok(loader.finish())
    }

    /// Brings an earlier state of this log up to at least `extent`.
    pub(crate) async fn catch_up(self, state: State, extent: Extent) -> Result<State, Error> {
        let mut loader = Loader::from(state);
        if loader.next() < extent.length {
            self.read_records(loader.next(), |record| loader.feed(record)).await?;
        }
        Ok(loader.finish().0)
    }

    /// The state. An event of a newer release is an error.
    pub(crate) async fn state(self) -> Result<State, Error> {
        let (state, _) = self.load().await?;
        state.check_complete().map_err(|cause| Error::rejected(self.session, cause))?;
        Ok(state)
    }

    /// Also returns whether it has stopped early, because the messages' events reached `max_bytes`.
    pub(crate) async fn messages(
        self,
        query: &MessageQuery,
        max_bytes: usize,
    ) -> Result<(Vec<Message>, bool), Error> {
        let rows = self.shared.store.messages(self.session, query).await?;
        let mut window = Window::new(self);
        let mut messages = Vec::new();
        for row in &rows {
            if window.bytes_used >= max_bytes.max(1) {
                return Ok((messages, true));
            }
            messages.push(match window.message(row).await {
                Err(Error::Unreadable {
                    cause: cause @ CodecError::UnknownType { .. }, ..
                }) => {
                    let text = format!("[This message cannot be shown: {cause}.]");
                    let time = window.record(row.seq).await?.map(|record| record.time);
                    Message::new(row.seq, time.unwrap_or_default(), MessageBody::System { text })
                }
                result => result?,
            });
        }
        Ok((messages, false))
    }

    /// The assistant message that begins at `seq`, even if it has been reverted since.
    pub(crate) async fn assistant(self, seq: Seq) -> Result<Message, Error> {
        let row = MessageRow { seq, kind: abide_schema::MessageKind::Assistant, source_seq: None };
        Window::new(self).message(&row).await
    }

    fn damaged(self, fault: std::fmt::Arguments) -> Error {
        StoreError::Damaged(format!("the session {} {fault}", self.session)).into()
    }
}

/// The stretch of the log that was read last.
struct Window<'a> {
    log: Log<'a>,
    records: Vec<Record>,
    /// The size of the events that have been decoded.
    bytes_used: usize,
}

impl<'a> Window<'a> {
    fn new(log: Log<'a>) -> Self {
        Self { log, records: Vec::new(), bytes_used: 0 }
    }

    async fn record(&mut self, seq: Seq) -> Result<Option<&Record>, Error> {
        let has = |records: &[Record]| records.iter().any(|record| record.seq == seq);
        // A reader that goes backwards will next want what lies before this.
        if self.records.first().is_some_and(|first| seq < first.seq) {
            let from = seq.saturating_sub(WINDOW as Seq / 2);
            self.records = self.log.page(from, WINDOW, READ_AHEAD_BYTES).await?.records;
        }
        if !has(&self.records) {
            self.records = self.log.page(seq, WINDOW, READ_AHEAD_BYTES).await?.records;
        }
        Ok(self.records.iter().find(|record| record.seq == seq))
    }

    async fn event(&mut self, seq: Seq) -> Result<Option<Event>, Error> {
        let log = self.log;
        let Some(record) = self.record(seq).await? else { return Ok(None) };
        let size = record.data.len();
        let event = log.decode(record)?;
        self.bytes_used = self.bytes_used.saturating_add(size);
        Ok(Some(event))
    }

    async fn message(&mut self, row: &MessageRow) -> Result<Message, Error> {
        let source = self.event(MessageReader::source(row)).await?;
        let first = self.event(row.seq).await?;
        let reader =
            first.zip(source).and_then(|(first, source)| MessageReader::begin(&first, &source));
        let Some(mut reader) = reader else {
            // That is no damage if the session has just been deleted.
            self.log.extent().await?;
            return Err(self.log.damaged(format_args!("has no message {}", row.seq)));
        };
        let mut next = row.seq + 1;
        while reader.is_open() {
            match self.event(next).await {
                Ok(Some(event)) => reader.feed(&event),
                Ok(None) => break,
                // The message is shown without what a newer release added to it.
                Err(Error::Unreadable { cause: CodecError::UnknownType { .. }, .. }) => {}
                Err(error) => return Err(error),
            }
            next += 1;
        }
        Ok(reader.finish())
    }
}
