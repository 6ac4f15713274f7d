//! Turns a `<think>` block at the start of an answer into reasoning. A server without a parser for
//! its model's reasoning sends it that way, in any protocol.

use std::mem;

use abide_schema::StreamItem;

use crate::wire::{Items, push_delta};

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";
const REASONING_ID: &str = "think:0";
/// Bounds the blank text that is held back before the first word.
const MAX_HELD_BYTES: usize = 1024;

/// Follows the first text of one response. `id` is that text's.
#[derive(Default)]
pub(crate) enum ThinkTags {
    #[default]
    NoTextYet,
    /// The text is not announced, because it may still turn out to open with the tag.
    Undecided {
        id: String,
        held: String,
    },
    /// `held` may be the start of the closing tag.
    Reasoning {
        id: String,
        held: String,
    },
    /// The block is closed, and only white space has followed it.
    Closed {
        id: String,
    },
    /// The text after the block has begun.
    Answering {
        id: String,
    },
    Done,
}

impl ThinkTags {
    pub(crate) fn push(&mut self, item: StreamItem, out: &mut Items) {
        match item {
            StreamItem::TextStart { id } if matches!(self, Self::NoTextYet) => {
                *self = Self::Undecided { id, held: String::new() };
            }
            StreamItem::Delta { id, text } if self.follows(&id) => self.take_text(&text, out),
            StreamItem::End { id, opaque } if self.follows(&id) => {
                match self {
                    Self::Undecided { .. } => {
                        self.flush(out);
                        out.push(StreamItem::End { id, opaque });
                    }
                    // The provider's data describes the text with its block, so it is dropped.
                    Self::Answering { .. } => out.push(StreamItem::End { id, opaque: None }),
                    _ => self.flush(out),
                }
                *self = Self::Done;
            }
            StreamItem::Delta { .. } | StreamItem::End { .. } | StreamItem::Usage(_) => {
                out.push(item)
            }
            other => {
                // Parts keep the order in which they began.
                if matches!(self, Self::Undecided { .. }) {
                    self.flush(out);
                }
                out.push(other);
            }
        }
    }

    /// Gives up what is held back, because no more of the text will come in time.
    pub(crate) fn flush(&mut self, out: &mut Items) {
        match mem::replace(self, Self::Done) {
            Self::Undecided { id, held } => start_text(&id, &held, out),
            Self::Reasoning { held, .. } => end_reasoning(&held, out),
            _ => {}
        }
    }

    fn follows(&self, part: &str) -> bool {
        match self {
            Self::Undecided { id, .. }
            | Self::Reasoning { id, .. }
            | Self::Closed { id }
            | Self::Answering { id } => id == part,
            Self::NoTextYet | Self::Done => false,
        }
    }

    fn take_text(&mut self, text: &str, out: &mut Items) {
        *self = match mem::take(self) {
            Self::Undecided { id, held } => Self::undecided(id, held + text, out),
            Self::Reasoning { id, held } => Self::reasoning(id, &(held + text), out),
            Self::Closed { id } => Self::closed(id, text, out),
            Self::Answering { id } => {
                push_delta(out, &id, text);
                Self::Answering { id }
            }
            other => other,
        };
    }

    fn undecided(id: String, held: String, out: &mut Items) -> Self {
        let start = held.trim_start();
        if let Some(rest) = start.strip_prefix(OPEN) {
            out.push(StreamItem::ReasoningStart { id: REASONING_ID.into() });
            Self::reasoning(id, rest, out)
        } else if OPEN.starts_with(start) && held.len() <= MAX_HELD_BYTES {
            Self::Undecided { id, held }
        } else {
            start_text(&id, &held, out);
            Self::Done
        }
    }

    fn reasoning(id: String, text: &str, out: &mut Items) -> Self {
        if let Some((thought, rest)) = text.split_once(CLOSE) {
            end_reasoning(thought, out);
            return Self::closed(id, rest, out);
        }
        let tag_start = text.rfind('<').filter(|start| CLOSE.starts_with(&text[*start..]));
        let (thought, held) = text.split_at(tag_start.unwrap_or(text.len()));
        push_delta(out, REASONING_ID, thought);
        Self::Reasoning { id, held: held.to_owned() }
    }

    fn closed(id: String, text: &str, out: &mut Items) -> Self {
        let answer = text.trim_start();
        if answer.is_empty() {
            return Self::Closed { id };
        }
        start_text(&id, answer, out);
        Self::Answering { id }
    }
}

fn start_text(id: &str, text: &str, out: &mut Items) {
    out.push(StreamItem::TextStart { id: id.to_owned() });
    push_delta(out, id, text);
}

fn end_reasoning(rest: &str, out: &mut Items) {
    push_delta(out, REASONING_ID, rest);
    out.push(StreamItem::End { id: REASONING_ID.into(), opaque: None });
}
