//! Joins the fragments of tool calls. Servers omit and repeat both `index` and `id`.

use abide_schema::Finish;
use serde_json::{Value, json};

use crate::{
    arguments::{CallIds, OpenCall, argument_text},
    fault::Fault,
    wire::{Items, Object, filled, present},
};

/// Far more than a model makes. It bounds the search for a fragment's call.
const MAX_CALLS: usize = 1024;

#[derive(Default)]
pub(super) struct Calls {
    slots: Vec<Slot>,
    ids: CallIds,
    /// Whether even a whole call waits for the end of the response.
    waits: bool,
}

/// One call, under the keys that the server gave it.
#[derive(Default)]
struct Slot {
    index: Option<u64>,
    id: Option<String>,
    /// Absent until the name has come.
    call: Option<OpenCall>,
    /// What has come but is not yet announced.
    arguments: String,
    kept: Object,
}

struct Keys<'a> {
    index: Option<u64>,
    id: Option<&'a str>,
    name: Option<&'a str>,
}

impl Calls {
    pub(super) fn new(waits: bool) -> Self {
        Self { waits, ..Self::default() }
    }

    pub(super) fn last(&mut self) -> Option<&mut OpenCall> {
        self.slots.last_mut()?.call.as_mut()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub(super) fn take_fragment(&mut self, fragment: &Value, out: &mut Items) -> Result<(), Fault> {
        let function = &fragment["function"];
        let keys = Keys {
            index: fragment["index"].as_u64(),
            id: filled(&fragment["id"]),
            name: filled(&function["name"]),
        };
        let position = match self.find(&keys) {
            Some(position) => position,
            None => self.add(&keys, out)?,
        };
        let slot = &mut self.slots[position];
        slot.arguments += &argument_text(&function["arguments"]);
        slot.kept.extend(present(json!({"extra_content": fragment["extra_content"]})));
        if let (None, Some(name)) = (&slot.call, keys.name) {
            slot.id = slot.id.take().or(keys.id.map(str::to_owned));
            slot.call =
                Some(OpenCall::start(self.ids.assign(slot.id.as_deref()), name, false, out));
        }
        if let Some(call) = &mut slot.call {
            call.keep(std::mem::take(&mut slot.kept));
            call.push(&std::mem::take(&mut slot.arguments), out);
            // Some servers open with `{}` and send the real arguments after it.
            if !self.waits && call.is_whole_and_filled() {
                call.end(out);
            }
        }
        Ok(())
    }

    pub(super) fn settle(&mut self, finish: Finish, out: &mut Items) -> Result<(), Fault> {
        for slot in &mut self.slots {
            match &mut slot.call {
                Some(call) => call.settle(finish, out),
                None if finish == Finish::Length => {}
                None => return Err(Fault::invalid_stream("sent a tool call with no name")),
            }
        }
        Ok(())
    }

    /// The call that a fragment continues.
    fn find(&self, keys: &Keys) -> Option<usize> {
        let at_index = |slot: &Slot| keys.index.is_none() || slot.index == keys.index;
        let has_id = |slot: &Slot| keys.id.is_some() && slot.id.as_deref() == keys.id;
        if let Some(position) = self.slots.iter().rposition(|slot| at_index(slot) && has_id(slot)) {
            return Some(position);
        }
        let Some(position) = self.slots.iter().rposition(at_index) else {
            // Nothing here can begin a call, so the index is one that counts fragments.
            let is_bare = keys.id.is_none() && keys.name.is_none();
            return self.slots.len().checked_sub(1).filter(|_| is_bare);
        };
        let begins_another = match (keys.name, &self.slots[position].call) {
            (Some(name), Some(call)) => keys.id.is_some() || call.is_whole() || call.name() != name,
            _ => false,
        };
        (!begins_another).then_some(position)
    }

    fn add(&mut self, keys: &Keys, out: &mut Items) -> Result<usize, Fault> {
        if self.slots.len() == MAX_CALLS {
            return Err(Fault::invalid_stream(format!("sent over {MAX_CALLS} tool calls")));
        }
        if !self.waits
            && let Some(call) = self.last().filter(|call| call.is_whole())
        {
            call.end(out);
        }
        let id = keys.id.map(str::to_owned);
        self.slots.push(Slot { index: keys.index, id, ..Slot::default() });
        Ok(self.slots.len() - 1)
    }
}
