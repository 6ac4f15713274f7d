//! The editor's MCP servers. They are not stored, since their variables and headers can hold keys.

use std::{collections::BTreeMap, path::Path};

use abide_tools::McpServer;
use agent_client_protocol::v1::schema as acp;
use serde_json::json;

use crate::error::{Error, Result};

const MAX_NAME: usize = 32;

/// A program runs in `directory`.
pub(super) fn convert(
    servers: Vec<acp::McpServer>,
    directory: &Path,
) -> Result<BTreeMap<String, McpServer>> {
    let mut named = BTreeMap::new();
    for server in servers {
        let (name, server) = convert_one(server, directory)?;
        if named.insert(name.clone(), server).is_some() {
            return Err(Error::usage(format!("two MCP servers would be named {name}: rename one")));
        }
    }
    Ok(named)
}

fn convert_one(server: acp::McpServer, directory: &Path) -> Result<(String, McpServer)> {
    let (name, table) = match server {
        acp::McpServer::Stdio(program) => {
            let env = BTreeMap::from_iter(program.env.into_iter().map(|it| (it.name, it.value)));
            let table = json!({
                "command": program.command.to_string_lossy(),
                "args": program.args,
                "env": env,
                "directory": directory.to_string_lossy(),
            });
            (program.name, table)
        }
        acp::McpServer::Http(remote) => {
            let headers =
                BTreeMap::from_iter(remote.headers.into_iter().map(|it| (it.name, it.value)));
            (remote.name, json!({ "url": remote.url, "headers": headers }))
        }
        _ => return Err(Error::usage("an MCP server must use stdio or streamable HTTP")),
    };
    let server = serde_json::from_value(table)
        .map_err(|error| Error::usage(format!("cannot use the MCP server {name}: {error}")))?;
    Ok((tool_prefix(&name), server))
}

/// An editor's name for a server is free text, such as `My notes`, and a tool's name is not.
fn tool_prefix(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let joined = String::from_iter(Vec::from_iter(words).join("-").chars().take(MAX_NAME));
    if joined.is_empty() { "editor".into() } else { joined.trim_end_matches('-').into() }
}
