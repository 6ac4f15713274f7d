//! A loopback HTTP server that gives scripted replies, with full control of their bytes.
//!
//! `cargo xtask recordings` uses this file too.

use std::io;

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
};

/// The answer to one request.
#[derive(Clone)]
pub(crate) struct Reply {
    /// Nothing at all is sent without one.
    pub(crate) status: Option<u16>,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) body: Vec<u8>,
    /// The size of the body's HTTP chunks. The client reads each by itself.
    pub(crate) chunk_bytes: usize,
    pub(crate) then: Then,
}

/// What follows the body.
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "recordings always end")]
pub(crate) enum Then {
    End,
    /// The connection closes in the middle of the body.
    Break,
    /// Nothing, until the client leaves.
    Stall,
}

impl Reply {
    pub(crate) fn new(status: u16, media_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status: Some(status),
            headers: vec![("content-type", media_type.to_owned())],
            body: body.into(),
            chunk_bytes: usize::MAX,
            then: Then::End,
        }
    }

    pub(crate) fn stream(body: impl Into<Vec<u8>>) -> Self {
        Self::new(200, "text/event-stream", body)
    }

    pub(crate) fn json(status: u16, body: &Value) -> Self {
        Self::new(status, "application/json", body.to_string())
    }

    fn encode(&self, status: u16) -> Vec<u8> {
        let headers = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        let headers: String = headers.collect();
        let fixed = "connection: close\r\ntransfer-encoding: chunked\r\n";
        let mut bytes = format!("HTTP/1.1 {status} \r\n{fixed}{headers}\r\n").into_bytes();
        for chunk in self.body.chunks(self.chunk_bytes) {
            bytes.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
        }
        if self.then == Then::End {
            bytes.extend(b"0\r\n\r\n");
        }
        bytes
    }
}

/// A request as it arrived.
#[allow(dead_code, reason = "recordings look only at the body")]
pub(crate) struct Received {
    /// The request line and the headers.
    pub(crate) head: String,
    pub(crate) body: String,
}

/// Serves until it is dropped, one connection after another.
pub(crate) struct Server {
    pub(crate) url: String,
    /// Each request, as soon as it has been read.
    pub(crate) requests: mpsc::UnboundedReceiver<Received>,
    _task: JoinSet<io::Result<()>>,
}

impl Server {
    pub(crate) async fn start(
        replies: impl IntoIterator<Item = Reply, IntoIter: Send + 'static>,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/v1", listener.local_addr()?);
        let (sender, requests) = mpsc::unbounded_channel();
        let (replies, mut task) = (replies.into_iter(), JoinSet::new());
        task.spawn(async move {
            for reply in replies {
                let mut socket = BufReader::new(listener.accept().await?.0);
                sender.send(read(&mut socket).await?).map_err(|_| io::ErrorKind::BrokenPipe)?;
                // A client may leave as soon as it has seen enough.
                write(&mut socket, &reply).await.unwrap_or_default();
            }
            Ok(())
        });
        Ok(Self { url, requests, _task: task })
    }
}

async fn read(socket: &mut BufReader<TcpStream>) -> io::Result<Received> {
    let mut head = String::new();
    while socket.read_line(&mut head).await? > "\r\n".len() {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    socket.take(length.unwrap_or(0)).read_to_string(&mut body).await?;
    Ok(Received { head, body })
}

async fn write(socket: &mut BufReader<TcpStream>, reply: &Reply) -> io::Result<()> {
    if let Some(status) = reply.status {
        socket.write_all(&reply.encode(status)).await?;
    }
    if reply.then == Then::Stall {
        socket.read_to_end(&mut Vec::new()).await?;
    }
    Ok(())
}
