//! Cuts the power right after the server has sent a receipt, with nothing written in between.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::disk::Disk;
use crate::server::Server;

/// The prompts are only stored, so no model is asked.
const NO_MODEL: &str = "http://127.0.0.1:9/v1";

pub(super) async fn check(binary: &Path) -> Result<()> {
    let disk = Disk::mount()?;
    let database = format!("--db={}", disk.database().display());
    let mut server = Server::start(binary, NO_MODEL, &[&database])?;
    server.call("POST", "/v1/sessions", json!({ "id": "s" })).await?;

    send(&server, "new").await?;
    survives_power_cut(&mut server, &disk, "new").await?;

    // A server dies between a write and its flush. The next one finds the prompt in the system's
    // cache, and answers the client's retry without writing anything.
    disk.ignore_flushes(true);
    send(&server, "retried").await?;
    server.kill()?;
    disk.ignore_flushes(false);
    server.restart()?;
    send(&server, "retried").await?;
    survives_power_cut(&mut server, &disk, "retried").await
}

async fn send(server: &Server, id: &str) -> Result<Value> {
    let prompt = json!({ "id": id, "text": "Hi", "resume": false });
    server.call("POST", "/v1/sessions/s/prompts", prompt).await
}

async fn survives_power_cut(server: &mut Server, disk: &Disk, id: &str) -> Result<()> {
    server.kill()?;
    disk.cut_power(0.0, &mut fastrand::Rng::with_seed(0));
    server.restart()?;
    let found = server.call("GET", &format!("/v1/sessions/s/prompts/{id}"), Value::Null).await;
    found.map(drop).with_context(|| format!("the {id} prompt had a receipt, and is lost"))
}
