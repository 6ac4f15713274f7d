//! A `<think>` block at the start of an answer is reasoning.

use abide_provider::Protocol;
use abide_schema::Part;
use serde_json::{Value, json};

use crate::{
    anthropic, chat,
    harness::{ask, sse},
    responses,
};

fn deltas(pieces: &[&str]) -> Vec<Value> {
    pieces.iter().map(|piece| chat::delta(json!({"content": piece}))).collect()
}

#[tokio::test]
async fn the_parts_do_not_depend_on_where_the_text_is_split() {
    let cases = [
        (
            "\n<think>é <t </th</think>\n\n4 <think>",
            vec![Part::reasoning("é <t </th"), Part::text("4 <think>")],
        ),
        ("<think>never closed</", vec![Part::reasoning("never closed</")]),
        ("<think>a</think>\n", vec![Part::reasoning("a")]),
        (" <thing>", vec![Part::text(" <thing>")]),
        ("<thi", vec![Part::text("<thi")]),
        ("Use <think>a</think>", vec![Part::text("Use <think>a</think>")]),
    ];
    for (text, expected) in cases {
        let halves = text.char_indices().map(|(at, _)| vec![&text[..at], &text[at..]]);
        let letters = text.split_inclusive(|_| true).collect();
        for pieces in halves.chain([letters]) {
            let events = [deltas(&pieces), vec![chat::finish("stop")]].concat();
            let heard = ask(Protocol::OpenAiChat).send(sse(&events)).await;
            assert_eq!(heard.parts(), expected, "{pieces:?}");
        }
    }
}

#[tokio::test]
async fn the_block_is_reasoning_in_every_protocol_and_does_not_go_back() {
    let text = "<think>Hm</think>So";
    let streams = [
        (Protocol::Anthropic, anthropic::response([anthropic::words(text)], "end_turn")),
        (
            Protocol::OpenAi,
            responses::response([responses::message("m1", text)], responses::completed()),
        ),
        (Protocol::OpenAiChat, [deltas(&[text]), vec![chat::finish("stop")]].concat()),
    ];
    for (protocol, events) in streams {
        let trace = ask(protocol).hear(&events).await.trace();
        assert_eq!(trace, "reasoning | +Hm | end | text | +So | end | Stop");
        let echo = ask(protocol).echo(&events).await.to_string();
        assert!(echo.contains("So") && !echo.contains("Hm"), "{echo}");
    }
}

#[tokio::test]
async fn held_text_is_kept_when_the_stream_breaks() {
    let heard = ask(Protocol::OpenAiChat).hear(&deltas(&["<th"])).await;
    assert_eq!(heard.trace(), "text | +<th | error Transient");
}
