//! Context sources: frozen into a baseline once an epoch, and appended as messages when they change.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use abide_schema::{Reason, Timestamp};

use crate::{
    Decision, Event, EventBody as E, Reading, SourceValue, State,
    context::active::ActiveContext,
    rules::{retry::doubling, timer::Timer},
    text::{clip, is_blank},
};

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);

impl Decision {
    /// Gives the epoch its baseline. Returns false if the first one must wait for a source.
    pub(crate) fn establish_context(&mut self, readings: &[Reading]) -> bool {
        let context = &self.state.context;
        if context.baseline.is_some() {
            return true;
        }
        let failure = readings.iter().find_map(|it| Some((&it.key, it.value.as_ref().err()?)));
        if let (Some((key, cause)), None) = (failure, &context.sources) {
            let message = format!("the context `{key}` cannot be read: {}", clip(cause, 1000));
            let wait = doubling(FIRST_WAIT, context.delays.saturating_add(1), LONGEST_WAIT);
            self.emit(E::ContextUnavailable { message, at: self.now.time + wait });
            return false;
        }
        let values = readings.iter().map(|reading| value(&reading.key, context.current(reading)));
        let sources = values.filter(|source| source.text.is_some()).collect();
        self.emit(E::ContextEstablished { sources });
        true
    }

    pub(crate) fn update_context(&mut self, readings: &[Reading]) {
        let context = &self.state.context;
        let changed = readings
            .iter()
            .filter(|reading| context.current(reading) != context.told(&reading.key))
            .map(|reading| value(&reading.key, context.current(reading)));
        let told = context.sources.iter().flat_map(|sources| sources.keys());
        let removed = told.filter(|key| readings.iter().all(|reading| reading.key != **key));
        let sources: Vec<_> = changed.chain(removed.map(|key| value(key, None))).collect();
        if !sources.is_empty() {
            self.emit(E::ContextUpdated { sources });
        }
    }
}

fn value(key: &str, text: Option<&str>) -> SourceValue {
    SourceValue { key: key.into(), text: text.map(Into::into) }
}

impl ActiveContext {
    fn told(&self, key: &str) -> Option<&str> {
        self.sources.as_ref()?.get(key).map(String::as_str)
    }

    /// A source that cannot be read keeps its value.
    fn current<'a>(&'a self, reading: &'a Reading) -> Option<&'a str> {
        match &reading.value {
            Ok(text) => text.as_deref().filter(|text| !is_blank(text)),
            Err(_) => self.told(&reading.key),
        }
    }

    pub(crate) fn remember(&mut self, values: &[SourceValue]) {
        let told = Arc::make_mut(self.sources.get_or_insert_default());
        for SourceValue { key, text } in values {
            match text {
                Some(text) => told.insert(key.clone(), text.clone()),
                None => told.remove(key),
            };
        }
    }
}

impl State {
    pub(crate) fn on_context_established(&mut self, values: &[SourceValue]) {
        let texts: Vec<&str> = values.iter().filter_map(|value| value.text.as_deref()).collect();
        self.context.baseline = Some(texts.join("\n\n").into());
        self.context.sources = Some(Arc::new(BTreeMap::new()));
        self.context.remember(values);
        self.timer = None;
    }

    pub(crate) fn on_context_unavailable(&mut self, event: &Event, message: &str, at: Timestamp) {
        self.context.delays = self.context.delays.saturating_add(1);
        let reason = Reason::ContextUnavailable { at, message: message.into() };
        self.timer = Some(Timer::new(event, at, reason));
    }
}
