//! A scripted Chat Completions server on loopback.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use serde_json::{Value, json};

/// What the server was sent.
#[derive(Debug, Clone)]
pub(crate) struct Received {
    /// The request line and the headers, in lower case.
    pub(crate) head: String,
    pub(crate) body: Value,
}

impl Received {
    pub(crate) fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The texts of the messages of this role.
    pub(crate) fn texts(&self, role: &str) -> Vec<&str> {
        let messages = self.messages().iter().filter(|message| message["role"] == role);
        messages.filter_map(|message| message["content"].as_str()).collect()
    }

    /// What a strict server would refuse: each call must have one result, at once, and the
    /// conversation must not end on the model's turn.
    pub(crate) fn history_fault(&self) -> Option<String> {
        let mut open: Vec<&Value> = Vec::new();
        for message in self.messages() {
            if message["role"] == "tool" {
                let Some(index) = open.iter().position(|id| **id == message["tool_call_id"]) else {
                    return Some(format!("a result has no call: {message}"));
                };
                open.remove(index);
            } else if let Some(id) = open.first() {
                return Some(format!("the call {id} has no result"));
            }
            let calls = message["tool_calls"].as_array().into_iter().flatten();
            open.extend(calls.map(|call| &call["id"]));
        }
        let last = self.messages().last().map(|message| &message["role"]);
        let unfinished = !open.is_empty() || last.is_none_or(|role| role == "assistant");
        unfinished.then(|| "the conversation ends on the model's turn".into())
    }
}

/// One response.
#[derive(Default)]
pub(crate) struct Reply {
    refusal: Option<(u16, String)>,
    acts: Vec<Act>,
    calls: usize,
    hides_usage: bool,
}

enum Act {
    Send(Value),
    Wait(Box<dyn FnOnce() + Send>),
}

impl Reply {
    pub(crate) fn text(text: &str) -> Self {
        Self::default().and_text(text)
    }

    pub(crate) fn call(tool: &str, input: Value) -> Self {
        Self::default().and_call(tool, input)
    }

    pub(crate) fn bash(command: &str) -> Self {
        Self::call("bash", json!({ "command": command }))
    }

    pub(crate) fn error(status: u16, message: &str) -> Self {
        Self { refusal: Some((status, message.into())), ..Self::default() }
    }

    /// Streams `text` a word at a time.
    pub(crate) fn and_text(mut self, text: &str) -> Self {
        let words = text.split_inclusive(' ');
        self.acts.extend(words.map(|word| Act::Send(json!({ "content": word }))));
        self
    }

    pub(crate) fn and_call(mut self, tool: &str, input: Value) -> Self {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let id = format!("call_{}", CALLS.fetch_add(1, Ordering::Relaxed));
        let function = json!({"name": tool, "arguments": input.to_string()});
        let call = json!({"index": self.calls, "id": id, "type": "function", "function": function});
        self.acts.push(Act::Send(json!({ "tool_calls": [call] })));
        self.calls += 1;
        self
    }

    /// Holds the rest of the response back until `wait` returns.
    pub(crate) fn and_wait(mut self, wait: impl FnOnce() + Send + 'static) -> Self {
        self.acts.push(Act::Wait(Box::new(wait)));
        self
    }

    pub(crate) fn without_usage(self) -> Self {
        Self { hides_usage: true, ..self }
    }

    /// By default, a response reports 100 tokens in and 10 out.
    fn send(self, mut to: &TcpStream) -> io::Result<()> {
        let head = |status, kind| {
            format!("HTTP/1.1 {status} X\r\ncontent-type: {kind}\r\nconnection: close\r\n\r\n")
        };
        if let Some((status, message)) = self.refusal {
            let body = json!({"error": {"message": message}});
            return to.write_all(format!("{}{body}", head(status, "application/json")).as_bytes());
        }
        to.write_all(head(200, "text/event-stream").as_bytes())?;
        let mut event = |data: Value| to.write_all(format!("data: {data}\n\n").as_bytes());
        for act in self.acts {
            match act {
                Act::Send(delta) => event(json!({"choices": [{"index": 0, "delta": delta}]}))?,
                Act::Wait(wait) => wait(),
            }
        }
        let finish = if self.calls == 0 { "stop" } else { "tool_calls" };
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
        event(json!({
            "choices": [{"index": 0, "delta": {}, "finish_reason": finish}],
            "usage": (!self.hides_usage).then_some(usage),
        }))?;
        to.write_all(b"data: [DONE]\n\n")
    }
}

/// The server. It lives as long as the process, and answers an invalid history with a 400.
pub(crate) struct Model {
    /// The base URL.
    pub(crate) url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Model {
    /// Gives these replies in turn, and then errors.
    pub(crate) fn script(replies: impl IntoIterator<Item = Reply>) -> io::Result<Self> {
        let replies = Mutex::new(VecDeque::from_iter(replies));
        Self::start(move |_| {
            let next = replies.lock().unwrap_or_else(PoisonError::into_inner).pop_front();
            next.unwrap_or_else(|| Reply::error(400, "the script has no more replies"))
        })
    }

    pub(crate) fn start(
        reply: impl Fn(&Received) -> Reply + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}/v1", listener.local_addr()?);
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = received.clone();
        let serve = Arc::new(move |stream: TcpStream| {
            stream.set_nodelay(true)?;
            let request = read_request(&stream)?;
            log.lock().unwrap_or_else(PoisonError::into_inner).push(request.clone());
            let refusal = request.history_fault().map(|fault| Reply::error(400, &fault));
            refusal.unwrap_or_else(|| reply(&request)).send(&stream)
        });
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serve = serve.clone();
                // A client that is killed breaks its connection, which is no fault of the server.
                thread::spawn(move || serve(stream).ok());
            }
        });
        Ok(Self { url, received })
    }

    /// All requests so far, oldest first.
    pub(crate) fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

fn read_request(stream: &TcpStream) -> io::Result<Received> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head)? > "\r\n".len() {}
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok(Received { head, body: serde_json::from_slice(&body)? })
}
