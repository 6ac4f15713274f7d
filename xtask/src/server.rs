//! A real `abide serve`, and requests to it.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

const TOKEN: &str = "load";
/// The variable that holds a secret for webhooks.
pub(crate) const WEBHOOK_SECRET: &str = "WEBHOOK_SECRET";
/// The file in the server's folder that gets its standard error.
const LOG: &str = "server.log";

/// The body of a response.
pub(crate) type Response = tokio::io::BufReader<TcpStream>;

pub(crate) struct Server {
    command: Command,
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

impl Process {
    /// Returns once it listens.
    fn start(command: &mut Command) -> anyhow::Result<(Self, SocketAddr)> {
        let mut process = Self(command.spawn()?);
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().context("no output")?).read_line(&mut line)?;
        let address =
            line.trim().strip_prefix("listening on http://").context("it did not start")?;
        Ok((process, address.parse()?))
    }
}

impl Server {
    pub(crate) fn start(binary: &Path, model_url: &str, options: &[&str]) -> anyhow::Result<Self> {
        let home = TempDir::new()?;
        let mut command = Command::new(binary.canonicalize().context("there is no such binary")?);
        command.args(["serve", "--listen=127.0.0.1:0", "--model=openai-chat/load"]);
        command.args(["--base-url", model_url]).args(options).current_dir(&home);
        command.env_clear().env("HOME", home.path()).env("ABIDE_TOKEN", TOKEN);
        command.env(WEBHOOK_SECRET, format!("whsec_{}", "A".repeat(44)));
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path))).stdout(Stdio::piped());
        command.stderr(fs::File::create(home.path().join(LOG))?);
        let (process, address) = Process::start(&mut command)
            .with_context(|| fs::read_to_string(home.path().join(LOG)).unwrap_or_default())?;
        Ok(Self { command, process, address, home })
    }

    /// Sends it SIGKILL.
    pub(crate) fn kill(&mut self) -> anyhow::Result<()> {
        ensure!(self.process.0.try_wait()?.is_none(), "the server has ended by itself");
        Ok(self.process.0.kill()?)
    }

    /// Starts another in the place of one that was killed.
    pub(crate) fn restart(&mut self) -> anyhow::Result<()> {
        self.process.0.wait()?;
        (self.process, self.address) = Process::start(&mut self.command)?;
        Ok(())
    }

    /// Ends the server, and leaves its files for a person to look at.
    pub(crate) fn keep_folder(self) -> PathBuf {
        self.home.keep()
    }

    /// A file in its working directory.
    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(name)
    }

    /// The server's feed.
    pub(crate) async fn feed(&self) -> anyhow::Result<Response> {
        request(self.address, "GET", "/v1/feed", "").await
    }

    /// The event stream of a session. For a reader that will stall, the kernel gets little room to
    /// hide that from the server.
    pub(crate) async fn follow(&self, session: &str, will_stall: bool) -> anyhow::Result<Response> {
        let socket = socket()?;
        if will_stall {
            socket.set_recv_buffer_size(4096)?;
        }
        let path = format!("/v1/sessions/{session}/events");
        exchange(socket.connect(self.address).await?, "GET", &path, "").await
    }

    pub(crate) async fn call(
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
        if json.is_empty() { Ok(Value::Null) } else { Ok(serde_json::from_str(&json)?) }
    }

    /// All pages of a list. `path` has a query.
    pub(crate) async fn list<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Vec<T>> {
        let (mut items, mut next) = (Vec::new(), path.to_owned());
        loop {
            let mut page = self.call("GET", &next, Value::Null).await?;
            items.extend(serde_json::from_value::<Vec<T>>(page["items"].take())?);
            match page["next"].as_str() {
                Some(cursor) => next = format!("{path}&cursor={cursor}"),
                None => return Ok(items),
            }
        }
    }

    /// The most that has been resident, in bytes.
    pub(crate) fn peak_memory(&self) -> anyhow::Result<u64> {
        self.memory_figure("VmHWM:")
    }

    /// What is resident now, in bytes.
    pub(crate) fn memory(&self) -> anyhow::Result<u64> {
        self.memory_figure("VmRSS:")
    }

    /// How many files and sockets it has open.
    pub(crate) fn descriptors(&self) -> anyhow::Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.process.0.id()))?.count())
    }

    fn memory_figure(&self, label: &str) -> anyhow::Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.0.id()));
        let status = status.context("measuring memory needs Linux")?;
        let figure = status.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"));
        Ok(figure.context("the kernel does not report it")?.trim().parse::<u64>()? * 1024)
    }

    /// How long its present threads have run.
    pub(crate) fn cpu_time(&self) -> anyhow::Result<Duration> {
        let mut nanoseconds = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.process.0.id()))? {
            let figures = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += figures.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
        Ok(Duration::from_nanos(nanoseconds))
    }
}

fn socket() -> anyhow::Result<TcpSocket> {
    TcpSocket::new_v4().context("cannot open a socket; see `ulimit -n`")
}

pub(crate) async fn request(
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
