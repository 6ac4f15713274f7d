//! A search beside a local call, which Anthropic runs with the next request.

use abide_provider::Protocol;
use abide_schema::MessageBody;
use serde_json::{Value, json};

use crate::{
    anthropic::{found, response, search, tool, words},
    harness::{Ask, ask, assistant, text, user},
};

fn after(history: &[MessageBody]) -> Ask {
    ask(Protocol::Anthropic).options(json!({"web_search": true})).history(history.to_vec())
}

/// The step with both calls, and the step that has the search's result.
async fn steps() -> (MessageBody, MessageBody) {
    let events = response([search("s"), tool("tool_use", "a", "add", "{}")], "tool_use");
    let first = assistant(after(&[user("Hi")]).hear(&events).await.parts());

    let events = response([found("s", json!([])), words("So")], "end_turn");
    let heard = after(&[user("Hi"), first.clone()]).hear(&events).await;
    assert_eq!(heard.trace(), "opaque | text | +So | end | Stop");
    (first, assistant(heard.parts()))
}

/// The types of the model's blocks.
async fn blocks(ask: Ask) -> String {
    let conversation = ask.conversation().await;
    let messages = conversation.as_array().unwrap().iter().filter(|it| it["role"] == "assistant");
    let blocks = messages.flat_map(|message| message["content"].as_array().unwrap());
    Vec::from_iter(blocks.filter_map(|block: &Value| block["type"].as_str())).join(" ")
}

#[tokio::test]
async fn the_call_goes_back_alone_and_then_with_its_late_result() {
    let (first, second) = steps().await;
    assert_eq!(blocks(after(&[user("Hi"), first.clone()])).await, "server_tool_use tool_use");
    assert_eq!(
        blocks(after(&[user("Hi"), first, second, user("More")])).await,
        "server_tool_use tool_use web_search_tool_result text"
    );
}

#[tokio::test]
async fn neither_goes_back_once_the_other_cannot() {
    let (first, second) = steps().await;
    let steered = after(&[user("Hi"), first.clone(), user("Stop")]);
    assert_eq!(blocks(steered).await, "tool_use");

    let never_run = after(&[user("Hi"), first.clone(), assistant([text("So")])]);
    assert_eq!(blocks(never_run).await, "tool_use text");

    let search_is_off = after(&[user("Hi"), first]).options(json!({}));
    assert_eq!(blocks(search_is_off).await, "tool_use");

    let compacted = after(&[user("A summary"), second]);
    assert_eq!(blocks(compacted).await, "text");
}
