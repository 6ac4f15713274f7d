//! A Chat Completions server whose every delta says when it was sent.

use std::{
    io,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream},
    sync::Barrier,
    time::interval_at,
};

pub(super) const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
/// The prompt that asks for untimed filler between the timed deltas.
pub(super) const LONG: &str = "Go on at great length";
/// Linux lets a connection on loopback buffer nearly 3 MB.
const FILLER_DELTAS: usize = 2400;
const FILLER_DELTA_BYTES: usize = 1500;

#[derive(Clone, Copy)]
pub(super) struct Script {
    /// No response gets past its first delta until this many are open.
    pub(super) streams: usize,
    pub(super) deltas: usize,
    pub(super) interval: Duration,
    /// A timed delta is `@`, the microseconds since this, and a space.
    pub(super) epoch: Instant,
}

pub(super) struct Model {
    pub(super) address: SocketAddr,
}

impl Model {
    pub(super) async fn start(script: Script) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(4096)?;
        let address = listener.local_addr()?;
        let all_open = Arc::new(Barrier::new(script.streams));
        tokio::spawn(async move {
            for stream in 0..script.streams {
                let (connection, _) = listener.accept().await?;
                let phase = script.interval.mul_f64(stream as f64 / script.streams as f64);
                tokio::spawn(respond(connection, script, phase, all_open.clone()));
            }
            io::Result::Ok(())
        });
        Ok(Self { address })
    }
}

/// A failure here fails the session's turn, which its subscriber reports.
async fn respond(
    mut connection: TcpStream,
    script: Script,
    phase: Duration,
    all_open: Arc<Barrier>,
) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let is_long = read_body(&mut connection).await?.contains(LONG);
    let fillers = if is_long { FILLER_DELTAS.div_ceil(script.deltas) } else { 0 };
    let filler = chunk(&"x".repeat(FILLER_DELTA_BYTES), "null").repeat(fillers);
    // The first delta is not timed: it waits for its step to be on disk.
    connection.write_all([STREAM_HEAD, &chunk("Ready ", "null")].concat().as_bytes()).await?;
    all_open.wait().await;

    let start = tokio::time::Instant::now() + Duration::from_millis(500) + phase;
    let mut ticks = interval_at(start, script.interval);
    for _ in 0..script.deltas {
        ticks.tick().await;
        let text = format!("@{} ", script.epoch.elapsed().as_micros());
        connection.write_all((chunk(&text, "null") + &filler).as_bytes()).await?;
    }
    connection.write_all([&chunk("", r#""stop""#), "data: [DONE]\n\n"].concat().as_bytes()).await
}

fn chunk(text: &str, finish: &str) -> String {
    let choice =
        format!(r#"{{"index":0,"delta":{{"content":"{text}"}},"finish_reason":{finish}}}"#);
    format!("data: {{\"choices\":[{choice}]}}\n\n")
}

pub(super) async fn read_body(connection: &mut TcpStream) -> io::Result<String> {
    let mut reader = BufReader::new(connection);
    let mut head = String::new();
    while reader.read_line(&mut head).await? > "\r\n".len() {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut body).await?;
    Ok(body)
}
