//! What every provider demands of a request.

use std::collections::BTreeSet;

use abide_domain::{Block, Item, ProviderRequest};
use abide_schema::ToolSpec;

use super::{Promise::Requests, Violation};

/// Checks that `request` has no blank text, no repeated or malformed call id and no reasoning
/// without a sequel, and that it leaves the model its turn.
pub fn check_request(request: &ProviderRequest) -> Result<(), Violation> {
    let mut ids = BTreeSet::new();
    let mut models_turn = false;
    request.system.iter().try_for_each(|text| check_text(text))?;
    for item in request.items() {
        match item {
            Item::System(text) => check_text(&text)?,
            Item::User { text, .. } => {
                check_text(&text)?;
                models_turn = true;
            }
            Item::Assistant(blocks) => {
                let whole = !matches!(blocks.last(), None | Some(Block::Reasoning { .. }));
                Requests.demand(whole, "a model's turn is empty, or ends in reasoning")?;
                models_turn = blocks.iter().any(|block| matches!(block, Block::Call { .. }));
                blocks.into_iter().try_for_each(|block| check_block(block, &mut ids))?;
            }
            other => return Err(Requests.broken(format_args!("no check knows {other:?}"))),
        }
    }
    Requests.demand(models_turn || request.resumes_pause, "the model has nothing to reply to")
}

fn check_block(block: Block, ids: &mut BTreeSet<String>) -> Result<(), Violation> {
    let id = match block {
        Block::Text { text, .. } => return check_text(&text),
        Block::Reasoning { .. } | Block::Opaque(_) => return Ok(()),
        Block::Hosted { id, .. } => id,
        Block::Call { id, name, output, .. } => {
            let valid = ToolSpec::is_valid_name(&id) && ToolSpec::is_valid_name(&name);
            Requests.demand(valid, format_args!("the call {id:?} of {name:?} is malformed"))?;
            check_text(&output)?;
            id
        }
        other => return Err(Requests.broken(format_args!("no check knows {other:?}"))),
    };
    Requests.demand(ids.insert(id.clone()), format_args!("two calls have the id {id:?}"))
}

fn check_text(text: &str) -> Result<(), Violation> {
    Requests.demand(!text.trim().is_empty(), "a text is blank")
}
