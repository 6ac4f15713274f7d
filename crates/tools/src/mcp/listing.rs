//! Reads a server's list of tools, page by page.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rmcp::{
    Peer, RoleClient,
    model::{
        ClientRequest, CustomResult, ListToolsRequest, PaginatedRequestParams, ServerResult, Tool,
    },
};
use tokio::time::{Instant, timeout_at};

use super::connection::{describe, too_slow};

const MAX_PAGES: usize = 100;
const MAX_TOOLS: usize = 10_000;

/// The tools of `server`, each once. Only the first page must be readable: a cursor that repeats,
/// never ends or is refused just ends the list.
pub(super) async fn read(
    server: &str,
    peer: &Peer<RoleClient>,
    limit: Duration,
) -> Result<Vec<Tool>, String> {
    let deadline = Instant::now() + limit;
    let mut tools = BTreeMap::new();
    let mut followed = BTreeSet::new();
    let mut cursor = None;
    let is_whole = loop {
        let page = timeout_at(deadline, page(peer, cursor)).await;
        let (items, next) = match page.unwrap_or_else(|_| Err(too_slow(limit))) {
            Ok(page) => page,
            Err(reason) if followed.is_empty() => return Err(reason),
            Err(_) => break false,
        };
        tools.extend(items.into_iter().map(|tool| (tool.name.clone(), tool)));
        // An empty cursor is a valid one, so it too is followed once.
        cursor = next.filter(|next| followed.insert(next.clone()));
        if cursor.is_none() {
            break true;
        }
        if followed.len() == MAX_PAGES || tools.len() > MAX_TOOLS {
            break false;
        }
    };
    if !is_whole {
        tracing::warn!(
            server,
            "an MCP server's list of tools breaks off or never ends; some may be missing"
        );
    }
    Ok(tools.into_values().collect())
}

/// The tools at `cursor`, and the next cursor.
async fn page(
    peer: &Peer<RoleClient>,
    cursor: Option<String>,
) -> Result<(Vec<Tool>, Option<String>), String> {
    let params = PaginatedRequestParams::default().with_cursor(cursor);
    let request = ClientRequest::ListToolsRequest(ListToolsRequest::with_param(params));
    let page = match peer.send_request(request).await {
        Ok(ServerResult::ListToolsResult(page)) => Ok((page.tools, page.next_cursor)),
        // A cursor that is no string makes the page unknown to rmcp.
        Ok(ServerResult::CustomResult(CustomResult(page))) => {
            let tools = serde::Deserialize::deserialize(&page["tools"]);
            tools.map(|tools| (tools, None)).map_err(|error| error.to_string())
        }
        Ok(_) => Err("its reply is no list".into()),
        Err(error) => Err(describe(&error)),
    };
    page.map_err(|reason| format!("cannot list its tools: {reason}"))
}
