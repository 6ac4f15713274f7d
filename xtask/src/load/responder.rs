//! A Chat Completions server that answers each request at once, in one chunk.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
};

use super::model::{STREAM_HEAD, read_body};

pub(super) enum Reply {
    Text(String),
    Call(&'static str, Value),
    Unavailable,
}

/// `reply` gets the messages of a request. Returns the base URL.
pub(super) async fn start(
    reply: impl Fn(&[Value]) -> Reply + Send + Sync + 'static,
) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let reply = Arc::new(reply);
    tokio::spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            tokio::spawn(respond(connection, reply.clone()));
        }
    });
    Ok(url)
}

/// A failure here is a transient error for the session.
async fn respond(mut connection: TcpStream, reply: Arc<impl Fn(&[Value]) -> Reply>) -> Result<()> {
    let request: Value = serde_json::from_str(&read_body(&mut connection).await?)?;
    let response = match reply(request["messages"].as_array().map_or(&[], Vec::as_slice)) {
        Reply::Text(text) => stream(json!({ "content": text }), "stop"),
        Reply::Call(tool, input) => {
            let function = json!({ "name": tool, "arguments": input.to_string() });
            let call = json!({ "index": 0, "id": "c", "type": "function", "function": function });
            stream(json!({ "tool_calls": [call] }), "tool_calls")
        }
        Reply::Unavailable => {
            "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\r\n".into()
        }
    };
    Ok(connection.write_all(response.as_bytes()).await?)
}

fn stream(delta: Value, finish: &str) -> String {
    let chunk = json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }] });
    format!("{STREAM_HEAD}data: {chunk}\n\ndata: [DONE]\n\n")
}

/// The text of a message.
pub(super) fn text(message: &Value) -> &str {
    message["content"].as_str().unwrap_or_default()
}
