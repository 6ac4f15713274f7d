//! Lets a session hear a recorded stream, and compares its next request with one that the real
//! server accepted.

use std::sync::Arc;

use abide_domain::{AgentSpec, Signal, ToolEnd};
use abide_provider::Protocol;
use abide_schema::{Prompt, ToolSpec};
use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::{
    NoBlobs, compare, list, provider,
    server::{Reply, Server},
    session::Session,
};

pub(super) async fn check(protocol: Protocol, body: &[u8], recorded: &Value) -> Result<()> {
    let mut server = Server::start([Reply::stream(body), Reply::stream("")]).await?;
    let provider =
        provider(protocol, recorded["model"].as_str().context("it has no model")?, &server)?;
    let names = list(&recorded["tools"])
        .iter()
        .filter_map(|tool| tool["name"].as_str().or(tool["function"]["name"].as_str()));
    let tools = names.map(|name| ToolSpec::new(name, "", json!({}))).collect();
    let agent = AgentSpec {
        model: abide_domain::ModelSpec::new(provider.origin()),
        tools,
        ..AgentSpec::default()
    };

    let recorded = reply_in(recorded);
    let mut results = recorded.iter().flat_map(results);
    let converse = async {
        let mut session = Session::open(&[], agent)?;
        session.prompt(Prompt::new("The recorded prompt"))?;
        for _ in 0..2 {
            for call in std::mem::take(&mut session.running) {
                let result = results.next().ok_or("a call has no recorded result")?;
                session
                    .signal(&Signal::ToolEnded(call.part, ToolEnd::Returned(Ok(result.into()))))?;
            }
            session.advance()?;
            let outgoing = session.outgoing.take().ok_or("the session makes no request")?;
            let stream = provider.stream(outgoing.request, Arc::new(NoBlobs));
            session.hear(stream, outgoing.assembler).await?;
        }
        Ok(())
    };
    converse.await.map_err(|error: abide_domain::ports::BoxError| anyhow!(error))?;

    server.requests.try_recv()?;
    let ours = reply_in(&serde_json::from_str(&server.requests.try_recv()?.body)?);
    compare("the number of entries", &json!(ours.len()), &json!(recorded.len()))?;
    for (index, (ours, recorded)) in ours.iter().zip(&recorded).enumerate() {
        agrees(&format!("entry {index}"), ours, recorded)?;
    }
    Ok(())
}

/// The history after the first prompt.
fn reply_in(request: &Value) -> Vec<Value> {
    let history = list(request.get("messages").unwrap_or(&request["input"])).iter();
    history.skip_while(|entry| entry["role"] != "user").skip(1).cloned().collect()
}

/// The texts of the tool results in an entry.
fn results(entry: &Value) -> Vec<&str> {
    let own =
        [&entry["output"], if entry["role"] == "tool" { &entry["content"] } else { &Value::Null }];
    let blocks = list(&entry["content"]).iter().filter(|block| block["type"] == "tool_result");
    own.into_iter().chain(blocks.map(|block| &block["content"])).filter_map(Value::as_str).collect()
}

/// Whether `ours` has all that `recorded` says, in the same order. It may have more fields.
fn agrees(path: &str, ours: &Value, recorded: &Value) -> Result<()> {
    match recorded {
        Value::Object(fields) => {
            let mut required = fields.iter().filter(|(key, _)| !is_clients_own(recorded, key));
            required
                .try_for_each(|(key, value)| agrees(&format!("{path}.{key}"), &ours[key], value))
        }
        Value::Array(values) => {
            // One client pads a message with a blank text block, which the server never sent.
            let values: Vec<&Value> = values.iter().filter(|value| value["text"] != " ").collect();
            compare(
                &format!("the length of {path}"),
                &json!(list(ours).len()),
                &json!(values.len()),
            )?;
            let mut pairs = list(ours).iter().zip(values).enumerate();
            pairs.try_for_each(|(index, (ours, value))| {
                agrees(&format!("{path}[{index}]"), ours, value)
            })
        }
        Value::String(arguments) if path.ends_with(".arguments") => {
            let parse = serde_json::from_str::<Value>;
            compare(path, &parse(ours.as_str().unwrap_or_default())?, &parse(arguments)?)
        }
        Value::String(text) if ours.as_str().is_some_and(|ours| plain(ours) == *text) => Ok(()),
        _ => compare(path, ours, recorded),
    }
}

/// Whether a field says nothing, or is one that the recording client added for itself.
fn is_clients_own(object: &Value, key: &str) -> bool {
    match key {
        _ if object[key].is_null() || object[key] == "" => true,
        "index" => object["function"].is_object(),
        "reasoning_content" => object["reasoning"] == object[key],
        _ => false,
    }
}

/// Some recorded requests have ASCII in place of the typographic marks that their streams have.
fn plain(text: &str) -> String {
    text.replace(['‘', '’'], "'").replace(['“', '”'], "\"").replace('–', "-")
}
