//! Hosted calls that the server postpones.
//!
//! When a response has both a hosted call and a local one, the server runs the hosted call at the
//! start of its next response, provided that the call comes back with only the local results after
//! it. A step cannot wait that long, so the call is settled with a marker, and the real result is
//! stored as an opaque block of the next step.

use std::collections::HashSet;

use abide_domain::Block;
use abide_schema::StreamItem;
use serde_json::{Value, json};

use crate::history::{History, Turn};

const MARKER_TYPE: &str = "postponed";

/// Settles the call `id` for now.
pub(super) fn marker(id: String) -> StreamItem {
    let result = Ok("The provider runs this with the next request.".to_owned());
    StreamItem::HostedResult { id, name: None, result, opaque: json!({"type": MARKER_TYPE}) }
}

pub(super) fn is_marker(result: &Value) -> bool {
    result["type"] == MARKER_TYPE
}

/// The ids of a turn's postponed calls.
pub(super) fn calls_in(turn: &Turn) -> impl Iterator<Item = &str> {
    turn.blocks().iter().filter_map(postponed_id)
}

/// Removes each postponed call that the server has not run and now cannot, and each late result
/// whose call is gone. The server refuses either without the other.
pub(super) fn drop_unpaired(history: &mut History, can_search: bool) {
    let mut awaited = HashSet::new();
    let mut rest = history.turns.as_mut_slice();
    while let Some((turn, later)) = rest.split_first_mut() {
        let mut kept = HashSet::new();
        if let Turn::Assistant { blocks, results } = turn {
            let will_be_paired = |call: &Block, id: &str| match later.first() {
                Some(next) => next.blocks().iter().any(|block| late_result_id(block) == Some(id)),
                None => !results.is_empty() && (can_search || !is_search(call)),
            };
            blocks.retain(|block| match (postponed_id(block), late_result_id(block)) {
                (Some(id), _) => will_be_paired(block, id) && kept.insert(id.to_owned()),
                (_, Some(id)) => awaited.remove(id),
                (None, None) => true,
            });
        }
        awaited = kept;
        rest = later;
    }
}

fn postponed_id(block: &Block) -> Option<&str> {
    match block {
        Block::Hosted { id, result: Some(result), .. } if is_marker(result) => Some(id),
        _ => None,
    }
}

pub(super) fn late_result_id(block: &Block) -> Option<&str> {
    match block {
        Block::Opaque(result) => result["tool_use_id"].as_str(),
        _ => None,
    }
}

fn is_search(call: &Block) -> bool {
    matches!(call, Block::Hosted { name, .. } if name == "web_search")
}
