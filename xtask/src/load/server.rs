//! The `abide serve` under load, and requests to it.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, ensure};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

const TOKEN: &str = "load";

/// The body of a response.
pub(super) type Response = tokio::io::BufReader<TcpStream>;

pub(super) struct Server {
    process: Process,
    address: SocketAddr,
    home: TempDir,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.0.kill().and_then(|()| self.0.wait()) {
            eprintln!("cannot end the server: {error}");
        }
    }
}

impl Server {
    pub(super) fn start(
        binary: &Path,
        model: SocketAddr,
        options: &[&str],
    ) -> anyhow::Result<Self> {
        let home = TempDir::new()?;
        let mut command = Command::new(binary.canonicalize().context("there is no such binary")?);
        command.args(["serve", "--listen=127.0.0.1:0", "--model=openai-chat/load"]);
        command.arg(format!("--base-url=http://{model}/v1")).args(options).current_dir(&home);
        command.env_clear().env("HOME", home.path()).env("ABIDE_TOKEN", TOKEN);
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let mut process = Process(command.stdout(Stdio::piped()).spawn()?);
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().context("no output")?).read_line(&mut line)?;
        let address =
            line.trim().strip_prefix("listening on http://").context("it did not start")?;
        Ok(Self { process, address: address.parse()?, home })
    }

    /// A file in its working directory.
    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// The event stream of a session. For a reader that will stall, the kernel gets little room to
    /// hide that from the server.
    pub(super) async fn follow(&self, session: &str, will_stall: bool) -> anyhow::Result<Response> {
        let socket = socket()?;
        if will_stall {
            socket.set_recv_buffer_size(4096)?;
        }
        let path = format!("/v1/sessions/{session}/events");
        exchange(socket.connect(self.address).await?, "GET", &path, "").await
    }

    pub(super) async fn call(
        &self,
        method: &str,
        path: &str,
        body: Value,
    ) -> anyhow::Result<Value> {
        let mut json = String::new();
        request(self.address, method, path, &body.to_string())
            .await?
            .read_to_string(&mut json)
            .await?;
        Ok(serde_json::from_str(&json)?)
    }

    /// The most that has been resident, in bytes.
    pub(super) fn peak_memory(&self) -> anyhow::Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.0.id()));
        let status = status.context("measuring memory needs Linux")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("the kernel reports no peak")?.trim().parse::<u64>()? * 1024)
    }
}

fn socket() -> anyhow::Result<TcpSocket> {
    TcpSocket::new_v4().context("cannot open a socket; see `ulimit -n`")
}

pub(super) async fn request(
    address: SocketAddr,
    method: &str,
    path: &str,
    body: &str,
) -> anyhow::Result<Response> {
    exchange(socket()?.connect(address).await?, method, path, body).await
}

/// In HTTP/1.0, so that no response is chunked. Anything but success is an error.
async fn exchange(
    connection: TcpStream,
    method: &str,
    path: &str,
    body: &str,
) -> anyhow::Result<Response> {
    let mut response = Response::new(connection);
    let headers = format!("authorization: Bearer {TOKEN}\r\ncontent-length: {}\r\n", body.len());
    response
        .write_all(format!("{method} {path} HTTP/1.0\r\n{headers}\r\n{body}").as_bytes())
        .await?;
    let mut head = String::new();
    while response.read_line(&mut head).await? > "\r\n".len() {}
    let succeeded = head.split(' ').nth(1).is_some_and(|status| status.starts_with('2'));
    ensure!(succeeded, "{method} {path} was answered with {head}");
    Ok(response)
}
