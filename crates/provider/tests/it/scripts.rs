//! Arbitrary things that can happen to a session, with the responses in each protocol's own words.

use abide_provider::Protocol;
use abide_schema::{PastCall, PastMessage};
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::{anthropic, chat, harness::sse, responses, server::Reply};

#[derive(Debug, Clone)]
pub(crate) enum Step {
    /// The server answers the request in hand, and the tools that it calls return `output`.
    Answer {
        answer: Answer,
        output: &'static str,
        interrupted: bool,
    },
    Prompt {
        with_image: bool,
        with_pdf: bool,
    },
    Switch {
        protocol: Protocol,
        has_tools: bool,
    },
    ChangeContext,
    Compact,
    /// It goes back over this many prompts, if the session is idle.
    Revert {
        prompts: usize,
    },
    /// The process dies, and its last events never reached the disk.
    Crash {
        lost: usize,
    },
}

#[derive(Debug, Clone)]
pub(crate) enum Answer {
    /// With `lost` events missing at the end.
    Stream {
        pieces: Vec<Piece>,
        stop: Stop,
        lost: usize,
    },
    Error {
        status: u16,
        message: &'static str,
    },
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Piece {
    Text(&'static str),
    Reasoning { text: &'static str, signature: &'static str },
    Call { id: &'static str, name: &'static str, arguments: &'static str },
    Search { id: &'static str, settled: bool },
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Stop {
    Done,
    Length,
    Pause,
    Refusal,
}

const TEXTS: &[&str] = &["", " \n", "Só ", "a\0b"];
const IDS: &[&str] = &["a", "a", "b", "", "functions.add:0", "call_4_0"];

pub(crate) fn script() -> impl Strategy<Value = Vec<Step>> {
    let answered = (answer(), select(TEXTS), prop::bool::weighted(0.1));
    let switch = (select(Protocol::ALL), prop::bool::weighted(0.8));
    let step = prop_oneof![
        12 => answered.prop_map(|(answer, output, interrupted)| Step::Answer { answer, output, interrupted }),
        2 => any::<[bool; 2]>().prop_map(|[with_image, with_pdf]| Step::Prompt { with_image, with_pdf }),
        3 => switch.prop_map(|(protocol, has_tools)| Step::Switch { protocol, has_tools }),
        1 => Just(Step::ChangeContext),
        3 => (0..3_usize).prop_map(|prompts| Step::Revert { prompts }),
        1 => Just(Step::Compact),
        2 => (0..6_usize).prop_map(|lost| Step::Crash { lost }),
    ];
    vec(step, 1..12)
}

/// A conversation from elsewhere that is well formed, however odd its order, texts and ids.
pub(crate) fn history() -> impl Strategy<Value = Vec<PastMessage>> {
    let calls = vec((select(IDS), select(TEXTS), any::<bool>()), 1..3);
    let step = (select(TEXTS), calls).prop_map(|(text, calls)| {
        let made = calls.iter().map(|(id, ..)| PastCall::new(*id, "old_tool", "{}"));
        let results = calls.iter().rev().map(|(id, text, failed)| {
            PastMessage::tool(*id, if *failed { Err(text) } else { Ok(text) })
        });
        [PastMessage::assistant(text, made)].into_iter().chain(results).collect()
    });
    let spoken =
        [PastMessage::user("Hi"), PastMessage::assistant("Hello", []), PastMessage::system("")];
    let turn = prop_oneof![step, select(spoken.to_vec()).prop_map(|message| vec![message])];
    vec(turn, 0..4).prop_map(|turns| turns.concat())
}

fn answer() -> impl Strategy<Value = Answer> {
    let stop = select(
        &[Stop::Done, Stop::Done, Stop::Length, Stop::Pause, Stop::Pause, Stop::Refusal][..],
    );
    let stream = (vec(piece(), 0..6), stop, prop_oneof![4 => Just(0), 1 => 1..6_usize]);
    let errors = [
        (529, "Overloaded"),
        (402, "No credit"),
        (400, "Unknown part"),
        (413, "Too large"),
        (400, "Corrupted thought signature"),
    ];
    prop_oneof![
        6 => stream.prop_map(|(pieces, stop, lost)| Answer::Stream { pieces, stop, lost }),
        2 => select(errors.to_vec()).prop_map(|(status, message)| Answer::Error { status, message }),
    ]
}

fn piece() -> impl Strategy<Value = Piece> {
    let reasoning = (select(TEXTS), select(&["", "sig", "sig"][..]));
    let arguments = select(&["", "{}", r#"{"x": 1}"#, r#"{"x": "cu"#, "[]"][..]);
    let call = (select(IDS), select(&["add", "add", "no such tool"][..]), arguments);
    prop_oneof![
        3 => select(TEXTS).prop_map(Piece::Text),
        3 => reasoning.prop_map(|(text, signature)| Piece::Reasoning { text, signature }),
        3 => call.prop_map(|(id, name, arguments)| Piece::Call { id, name, arguments }),
        2 => (select(&["a", "s", "t"][..]), any::<bool>()).prop_map(|(id, settled)| Piece::Search { id, settled }),
        1 => Just(Piece::Unknown),
    ]
}

impl Answer {
    /// `serial` makes the ids of its items differ from those of other answers.
    pub(crate) fn reply(&self, protocol: Protocol, serial: usize) -> Reply {
        match self {
            Self::Error { status, message } => Reply::json(*status, &json!({"error": message})),
            Self::Stream { pieces, stop, lost } => {
                let events = match protocol {
                    Protocol::Anthropic => as_anthropic(pieces, *stop),
                    Protocol::OpenAi => as_responses(pieces, *stop, serial),
                    _ => as_chat(pieces, *stop),
                };
                sse(&events[..events.len().saturating_sub(*lost)])
            }
        }
    }
}

fn as_anthropic(pieces: &[Piece], stop: Stop) -> Vec<Value> {
    use anthropic::{found, search, thinking, tool, words};
    let blocks = pieces.iter().flat_map(|piece| match *piece {
        Piece::Text(text) => vec![words(text)],
        Piece::Reasoning { text, signature } => vec![thinking(text, signature)],
        Piece::Call { id, name, arguments } => vec![tool("tool_use", id, name, arguments)],
        Piece::Search { id, settled: true } => vec![search(id), found(id, json!([]))],
        Piece::Search { id, .. } => vec![search(id)],
        Piece::Unknown => vec![(json!({"type": "novel"}), Vec::new())],
    });
    let reason = match stop {
        Stop::Done => "end_turn",
        Stop::Length => "max_tokens",
        Stop::Pause => "pause_turn",
        Stop::Refusal => "refusal",
    };
    anthropic::response(blocks, reason)
}

fn as_responses(pieces: &[Piece], stop: Stop, serial: usize) -> Vec<Value> {
    use responses::{completed, function, incomplete, message, reasoning, search};
    let items = pieces.iter().enumerate().map(|(index, piece)| {
        let own = format!("item_{serial}_{index}");
        match *piece {
            Piece::Text(text) => message(&own, text),
            Piece::Reasoning { text, signature } => reasoning(&own, text, signature),
            Piece::Call { id, name, arguments } => function(id, name, arguments),
            Piece::Search { id, settled } => {
                search(id, if settled { "completed" } else { "failed" })
            }
            Piece::Unknown => (json!({"type": "novel", "id": own}), "novel", String::new()),
        }
    });
    let last = match stop {
        Stop::Done | Stop::Pause => completed(),
        Stop::Length => incomplete("max_output_tokens"),
        Stop::Refusal => incomplete("content_filter"),
    };
    responses::response(items, last)
}

fn as_chat(pieces: &[Piece], stop: Stop) -> Vec<Value> {
    use chat::{delta, finish, fragment};
    let chunks = pieces.iter().enumerate().map(|(index, piece)| match *piece {
        Piece::Text(text) => delta(json!({"content": text})),
        Piece::Reasoning { text, signature: "" } => delta(json!({"reasoning_content": text})),
        Piece::Reasoning { text, signature } => {
            let detail = json!({"type": "reasoning.text", "text": text, "signature": signature});
            delta(json!({"reasoning": text, "reasoning_details": [detail]}))
        }
        Piece::Call { id, name, arguments } => {
            fragment(json!({"index": index, "id": id}), Some(name), arguments)
        }
        Piece::Search { .. } | Piece::Unknown => delta(json!({"novel": true})),
    });
    let reason = match stop {
        Stop::Done | Stop::Pause => "stop",
        Stop::Length => "length",
        Stop::Refusal => "content_filter",
    };
    chunks.chain([finish(reason)]).collect()
}
