//! A running `abide serve`, and just enough of an HTTP client.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use serde_json::Value;

use super::{Running, TIME_LIMIT, eventually};

const TOKEN: &str = "open-sesame";

pub(crate) struct Served {
    pub(crate) process: Running,
    /// `HOST:PORT`.
    pub(crate) address: String,
    pub(crate) token: String,
}

impl Served {
    /// Starts an `abide serve` command on a free port, and waits until it listens.
    pub(crate) fn start(command: &mut Command) -> Self {
        Self::start_with(command.env("ABIDE_TOKEN", TOKEN), TOKEN)
    }

    /// As [`start`](Self::start), but the server is not given the token that the client sends.
    pub(crate) fn start_with(command: &mut Command, token: &str) -> Self {
        let mut process = Running::start(command.args(["--listen", "127.0.0.1:0"]));
        eventually("it listens", || {
            assert!(process.child.try_wait().unwrap().is_none(), "{}", process.stderr());
            process.stdout().ends_with('\n')
        });
        let address = process.stdout().trim().strip_prefix("listening on http://").unwrap().into();
        Self { process, address, token: token.into() }
    }

    pub(crate) fn get(&self, path: &str) -> (u16, Value) {
        self.call("GET", path, "")
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> (u16, Value) {
        self.call("POST", path, &body.to_string())
    }

    fn call(&self, method: &str, path: &str, body: &str) -> (u16, Value) {
        let mut response = String::new();
        self.open(method, path, "", body).read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), serde_json::from_str(body).unwrap())
    }

    /// Sends a request with these further header lines. In HTTP/1.0 no response is chunked.
    pub(crate) fn open(&self, method: &str, path: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(TIME_LIMIT)).unwrap();
        let request = format!(
            "{method} {path} HTTP/1.0\r\nAuthorization: Bearer {}\r\nContent-Length: {}\r\n\
             {headers}\r\n{body}",
            self.token,
            body.len()
        );
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }
}
