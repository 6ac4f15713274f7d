//! A small MCP server, written from the protocol, for both transports.

use std::{
    io::{Cursor, Write},
    path::Path,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::harness::subprocess_directory;

/// The configuration that starts [`serves_stdio`] in `directory`.
pub(super) fn stdio(directory: &Path) -> Value {
    json!({
        "command": std::env::current_exe().unwrap(),
        "args": ["--ignored", "--exact", "--quiet", "mcp::server::serves_stdio"],
        "env": {"ABIDE_TEST_SUBPROCESS": "1"},
        "directory": directory,
        "startup_timeout": "2m",
    })
}

fn png() -> String {
    let mut bytes = Vec::new();
    let image = image::RgbImage::new(2, 1);
    image.write_to(&mut Cursor::new(&mut bytes), image::ImageFormat::Png).unwrap();
    BASE64_STANDARD.encode(bytes)
}

/// The reply to one message, if it gets one. `seen` is what `echo` adds to the call's parameters.
fn reply(message: &Value, seen: Value) -> Option<Value> {
    let params = &message["params"];
    let tools = |names: &[&str]| -> Vec<Value> {
        let schema = json!({"type": "object", "anyOf": [{"required": ["a"]}]});
        let hints = json!({"readOnlyHint": true});
        let tool = |name| json!({"name": name, "inputSchema": schema, "annotations": hints});
        names.iter().map(tool).collect()
    };
    let text = |text: &str| json!({"type": "text", "text": text});
    let result = match (message["method"].as_str()?, params["name"].as_str()) {
        ("initialize", _) => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "test", "version": "1"},
        }),
        ("ping", _) => json!({}),
        ("tools/list", _) if params["cursor"].is_null() => {
            json!({"tools": tools(&["wait", "picture", "hang", "fail", "echo"]), "nextCursor": "2"})
        }
        ("tools/list", _) => {
            json!({"tools": tools(&["die", "echo", "a.b", "a/b", &"x".repeat(99)])})
        }
        (_, Some("fail")) => json!({"content": [text("no such order")], "isError": true}),
        (_, Some("picture")) => {
            let image = |data| json!({"type": "image", "mimeType": "image/png", "data": data});
            json!({"content": [text("here"), image(png()), image("AAAA".into())]})
        }
        ("tools/call", _) => {
            json!({"content": [], "structuredContent": {"params": params, "seen": seen}})
        }
        _ => {
            let error = json!({"code": -32601, "message": "Method not found"});
            return Some(json!({"jsonrpc": "2.0", "id": message.get("id")?, "error": error}));
        }
    };
    Some(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
}

#[test]
#[ignore = "a subprocess of other tests"]
fn serves_stdio() {
    let Some(directory) = subprocess_directory() else { return };
    let mut helper = Command::new("sleep").arg("300").stdin(Stdio::null()).spawn().unwrap();
    std::fs::write("pids", format!("{}\n{}\n", std::process::id(), helper.id())).unwrap();
    let send = |message: Value| writeln!(std::io::stdout(), "{message}").unwrap();
    for line in std::io::stdin().lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        if message["method"] == "notifications/cancelled" {
            std::fs::write("cancelled", "").unwrap();
        }
        match message["params"]["name"].as_str() {
            Some("die") => {
                writeln!(std::io::stderr(), "out of cheese").unwrap();
                std::process::exit(1);
            }
            Some(name @ ("wait" | "hang")) => {
                let token = &message["params"]["_meta"]["progressToken"];
                let params = json!({"progressToken": token, "progress": 1, "total": 2});
                send(
                    json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}),
                );
                std::fs::write(directory.join("ready"), "").unwrap();
                if name == "hang" {
                    break;
                }
            }
            _ => {
                let secrets =
                    ["OPENAI_API_KEY", "MINE", "THEIRS"].map(|name| std::env::var(name).ok());
                reply(&message, json!(secrets)).into_iter().for_each(send);
            }
        }
    }
    // Like many real servers, it does not exit when its input closes.
    helper.wait().unwrap();
}

/// Serves streamable HTTP on loopback, and returns the URL.
pub(super) async fn http() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let forgotten = Arc::new(AtomicBool::new(false));
    tokio::spawn(async move {
        loop {
            tokio::spawn(exchange(listener.accept().await.unwrap().0, forgotten.clone()));
        }
    });
    url
}

async fn exchange(stream: TcpStream, forgotten: Arc<AtomicBool>) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    while stream.read_line(&mut head).await? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).await?;
    let message: Value = serde_json::from_slice(&body).unwrap_or_default();
    if message["params"]["name"] == "die" {
        return Ok(());
    }
    if message["params"]["arguments"]["restart"] == true {
        forgotten.store(true, SeqCst);
    } else if message["method"] == "initialize" {
        forgotten.store(false, SeqCst);
    }
    let (status, body) = match reply(&message, json!({"head": head})) {
        _ if forgotten.load(SeqCst) => {
            let error = json!({"code": -32000, "message": "No valid session"});
            ("400 Bad Request", json!({"jsonrpc": "2.0", "id": null, "error": error}).to_string())
        }
        Some(reply) => ("200 OK", reply.to_string()),
        None if head.starts_with("POST") => ("202 Accepted", String::new()),
        None => ("405 Method Not Allowed", String::new()),
    };
    let headers = format!("content-type: application/json\r\ncontent-length: {}", body.len());
    stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").as_bytes()).await
}
