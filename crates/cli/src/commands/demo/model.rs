//! The demo's model. It follows a script, and takes each turn from what it is sent.

use std::sync::Arc;

use abide_runner::{
    Blobs, Block, Finish, Item, Provider, ProviderRequest, ResponseStream, StreamItem,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

pub(super) const LEDGER: &str = "ledger.txt";

pub(super) struct Scripted;

impl Provider for Scripted {
    fn origin(&self) -> &str {
        "demo/scripted"
    }

    fn stream(&self, request: ProviderRequest, _: Arc<dyn Blobs>) -> ResponseStream {
        let blocks = request.items().flat_map(|item| match item {
            Item::Assistant(blocks) => blocks,
            _ => Vec::new(),
        });
        let results: Vec<_> = blocks
            .filter_map(|block| match block {
                Block::Call { output, .. } => Some(output),
                _ => None,
            })
            .collect();
        let charge = format!("echo 'order 7: charged 40.00' | tee -a {LEDGER}; sleep 60");
        let items = match results.as_slice() {
            [] => reply("I will charge the card.", Some(("bash", json!({ "command": charge })))),
            [_] => reply(
                "I do not know whether that went through, so I will look before I try again.",
                Some(("read", json!({ "path": LEDGER }))),
            ),
            [.., ledger] if ledger.contains("order 7") => reply("Order 7 is paid.", None),
            _ => reply("The ledger has no charge for order 7.", None),
        };
        stream::iter(items).map(Ok).boxed()
    }
}

fn reply(text: &str, call: Option<(&str, Value)>) -> Vec<StreamItem> {
    let id = String::from;
    let reason = if call.is_some() { Finish::ToolCalls } else { Finish::Stop };
    let mut items = vec![
        StreamItem::TextStart { id: id("text") },
        StreamItem::Delta { id: id("text"), text: text.into() },
        StreamItem::End { id: id("text"), opaque: None },
    ];
    if let Some((tool, input)) = call {
        items.extend([
            StreamItem::CallStart { id: id(tool), name: tool.into(), hosted: false },
            StreamItem::Delta { id: id(tool), text: input.to_string() },
            StreamItem::CallEnd { id: id(tool), name: tool.into(), opaque: None },
        ]);
    }
    items.push(StreamItem::Finish { reason });
    items
}
