//! Migrates a database under a released server that is still running, on both stores.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use reqwest::{Client, Method};
use serde_json::json;

use crate::{block_on, cargo, postgres::Cluster};

const TOKEN: &str = "a-token-for-this-check-only";

pub(super) fn check(released: &Path, current: &Path) -> Result<()> {
    let home = tempfile::tempdir()?;
    let cluster = Cluster::create()?;
    for database in ["abide.db".to_owned(), cluster.url()] {
        let abide = |binary: &Path| {
            let mut command = Command::new(binary);
            command.env_clear().env("HOME", home.path()).current_dir(home.path());
            command.env("ABIDE_DB", &database).env("ABIDE_TOKEN", TOKEN);
            command
        };
        let server = Server::start(abide(released))?;
        let created = server.send(Method::POST, "sessions", json!({ "id": "s1" }))?;
        ensure!(created < 300, "the released server cannot create a session: {created}");

        // This migrates.
        let export = || cargo::output_of(abide(current).args(["export", "s1"]));
        let before = export()?;
        for (method, path, body) in [
            (Method::POST, "sessions/s1/prompts", json!({ "text": "Hi" })),
            (Method::POST, "sessions/s1/fork", json!({})),
            (Method::POST, "sessions", json!({ "id": "s2" })),
            (Method::DELETE, "sessions/s1", json!({})),
        ] {
            let status = server.send(method.clone(), path, body)?;
            ensure!(status >= 500, "after the migration, {method} {path} still gives {status}");
        }
        ensure!(export()? == before, "the released server has changed a migrated database");
        cargo::output_of(abide(current).arg("verify"))?;

        let refusal = String::from_utf8(abide(released).arg("sessions").output()?.stderr)?;
        ensure!(refusal.contains("upgrade Abide"), "the released program says: {refusal}");
    }
    println!("compat: a released server that is still running writes nothing after the migration");
    Ok(())
}

struct Server {
    process: Child,
    url: String,
}

impl Server {
    fn start(mut abide: Command) -> Result<Self> {
        abide.args(["serve", "--listen=127.0.0.1:0"]).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut server = Self { process: abide.spawn()?, url: String::new() };
        let mut line = String::new();
        BufReader::new(server.process.stdout.as_mut().context("no output")?)
            .read_line(&mut line)?;
        let url = line.trim().strip_prefix("listening on ");
        server.url = url.context("the released server did not start")?.to_owned();
        Ok(server)
    }

    /// Returns the response's status.
    fn send(&self, method: Method, path: &str, body: serde_json::Value) -> Result<u16> {
        let request = Client::builder()
            .no_proxy()
            .build()?
            .request(method, format!("{}/v1/{path}", self.url));
        block_on(async {
            Ok(request.bearer_auth(TOKEN).json(&body).send().await?.status().as_u16())
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("cannot end the released server: {error}");
        }
    }
}
