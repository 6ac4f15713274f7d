//! PDFs: which are admitted, and which a model is sent.
//!
//! Servers refuse a PDF in too many ways to recognize. So any refusal of a request with a PDF that
//! is new to the model is put down to that PDF, and only that model loses it.

use std::sync::Arc;

use abide_schema::{Blob, CallState, Failure, FailureKind, Message, MessageBody, Pdf, Seq};

use crate::{Decision, EventBody as E, LeftOutPdfs, ModelSpec, Rejection, State};

/// How far from its end a PDF's trailer may be. Some programs pad their files.
const TRAILER_BYTES: usize = 64 << 10;

/// Checks that `bytes` are within the limit, and begin and end as a PDF does.
pub fn check_pdf(bytes: &[u8]) -> Result<(), Rejection> {
    Rejection::check_size("PDF", bytes.len(), Blob::MAX_BYTES)?;
    let end = &bytes[bytes.len().saturating_sub(TRAILER_BYTES)..];
    let has = |mark: &[u8]| end.windows(mark.len()).any(|window| window == mark);
    if !Pdf::begins(bytes) {
        Err(Rejection::Invalid("the file is not a PDF: it does not begin with `%PDF-`".into()))
    } else if !has(b"startxref") || !has(b"%%EOF") {
        Err(Rejection::Invalid("the PDF is damaged or cut off: it has no trailer".into()))
    } else {
        Ok(())
    }
}

impl Decision {
    /// Has `model` get notes for the PDFs that it has yet to accept. Returns whether there were any.
    pub(crate) fn drop_new_pdfs(&mut self, model: &ModelSpec, error: Failure) -> bool {
        let is_refusal = matches!(
            error.kind,
            FailureKind::InvalidRequest | FailureKind::ContextOverflow | FailureKind::Unknown
        );
        let messages = if is_refusal { self.state.pdfs_new_to(model) } else { Vec::new() };
        let has_any = !messages.is_empty();
        if has_any {
            self.emit(E::PdfsDropped { origin: model.origin.to_string(), messages, error });
        }
        has_any
    }
}

impl State {
    pub(crate) fn pdfs_left_out_for(&self, model: &ModelSpec) -> LeftOutPdfs {
        if !model.takes_pdfs {
            return LeftOutPdfs::All;
        }
        let refused =
            self.context.refused_pdfs.iter().filter(|(origin, _)| **origin == *model.origin);
        LeftOutPdfs::Of(refused.map(|(_, message)| *message).collect())
    }

    /// The messages whose PDFs `model` is sent, and has answered no request with.
    fn pdfs_new_to(&self, model: &ModelSpec) -> Vec<Seq> {
        let left_out = self.pdfs_left_out_for(model);
        let mut messages = Vec::new();
        for message in self.context.history.iter().rev() {
            if has_pdfs(message) && !left_out.contains(message.seq) {
                messages.push(message.seq);
            }
            // Its own results came after it, and so are new all the same.
            if let MessageBody::Assistant(step) = &message.body
                && step.origin == *model.origin
                && step.error.is_none()
            {
                break;
            }
        }
        messages
    }

    pub(crate) fn on_pdfs_dropped(&mut self, origin: &str, messages: &[Seq]) {
        let refused = messages.iter().map(|message| (origin.to_owned(), *message));
        Arc::make_mut(&mut self.context.refused_pdfs).extend(refused);
    }
}

fn has_pdfs(message: &Message) -> bool {
    match &message.body {
        MessageBody::User { prompt, .. } => !prompt.pdfs.is_empty(),
        MessageBody::Assistant(step) => step.calls().any(
            |call| matches!(&call.state, CallState::Completed { output } if !output.pdfs.is_empty()),
        ),
        _ => false,
    }
}

#[cfg(test)]
mod tests;
