//! Writing an export.

use std::vec;

use abide_domain::{
    Record, Rejection,
    ports::{Extent, StoreError},
};
use abide_schema::{BlobId, Seq};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde::Serialize;

use super::{BlobLine, Counts, EndLine, FORMAT, Header, VERSION};
use crate::{Error, Session, storage::log::READ_AHEAD_BYTES};

const PAGE: Seq = 256;

impl Session {
    /// The session as it stands now, as lines of JSON that each end in a newline. It may go on
    /// running meanwhile. [`Runtime::import_file`](crate::Runtime::import_file) reads them.
    ///
    /// URLs in its settings lose their credentials. The conversation is left as it is, with any
    /// secret that a prompt or a tool put there, but saved files stay behind. After an error no end marker follows, so the
    /// lines so far never pass for a whole session.
    pub async fn export(&self) -> Result<BoxStream<'static, Result<String, Error>>, Error> {
        // A log only grows, and a blob is stored no later than the event that names it.
        let extent = self.log().extent().await?;
        let blobs = self.store().blob_ids(self.key()).await?;
        let export = Export {
            session: self.clone(),
            counts: Counts { events: extent.length, blobs: 0 },
            extent,
            next: 0,
            page: Vec::new().into_iter(),
            blobs: blobs.into_iter(),
        };
        let header = export.line(&Header { format: FORMAT.into(), version: VERSION });
        let rest = stream::try_unfold(Some(export), |export| async move {
            let Some(mut export) = export else { return Ok(None) };
            Ok(Some(match export.next_line().await? {
                Some(line) => (line, Some(export)),
                None => (export.end().await?, None),
            }))
        });
        Ok(stream::iter([header]).chain(rest).boxed())
    }
}

struct Export {
    session: Session,
    counts: Counts,
    extent: Extent,
    /// The first event of the next page.
    next: Seq,
    page: vec::IntoIter<Record>,
    blobs: vec::IntoIter<BlobId>,
}

impl Export {
    async fn next_line(&mut self) -> Result<Option<String>, Error> {
        let wanted = PAGE.min(self.counts.events - self.next);
        if self.page.len() == 0 && wanted > 0 {
            let page =
                self.session.log().page(self.next, wanted as usize, READ_AHEAD_BYTES).await?;
            self.page = page.records.into_iter();
            self.next += self.page.len() as Seq;
            if self.page.len() == 0 {
                return Err(self.deleted());
            }
        }
        if let Some(record) = self.page.next() {
            return self.event_line(record).map(Some);
        }
        while let Some(id) = self.blobs.next() {
            let blob = self.session.store().blob(self.session.key(), &id).await?;
            let blob = blob.ok_or_else(|| self.deleted())?;
            if blob.saved_file().is_none() {
                self.counts.blobs += 1;
                let base64 = STANDARD.encode(blob.bytes());
                return self.line(&BlobLine { blob: id, base64 }).map(Some);
            }
        }
        Ok(None)
    }

    fn event_line(&self, record: Record) -> Result<String, Error> {
        let bare = record.for_export();
        self.line(&bare.map_err(|cause| Error::unreadable(self.session.key(), cause))?)
    }

    async fn end(self) -> Result<String, Error> {
        if self.session.store().extent(self.session.key()).await?.incarnation
            != self.extent.incarnation
        {
            return Err(self.deleted());
        }
        self.line(&EndLine { end: self.counts })
    }

    fn line(&self, content: &impl Serialize) -> Result<String, Error> {
        let json = serde_json::to_string(content).map_err(|error| {
            StoreError::Damaged(format!("in the session {}, {error}", self.session.id()))
        })?;
        Ok(json + "\n")
    }

    fn deleted(&self) -> Error {
        let message = format!("the session {} was deleted during its export", self.session.id());
        Rejection::Conflict(message).into()
    }
}
