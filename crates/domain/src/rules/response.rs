//! Sending a step's request, and recording what its response produces.

use abide_schema::{
    Failure, FailureKind, Finish, Message, MessageBody, Part, PartIndex, ProviderError, ToolOutput,
    Usage,
};
use serde_json::Value;

use crate::{
    Assembler, Decision, Effect, EventBody as E, Output, PartKind, ProviderRequest,
    machine::run::{Execution, Run, Stream},
    text::{clip, is_blank},
};

/// How a response ended.
#[derive(Debug, Clone)]
pub(crate) struct ResponseEnd {
    pub(crate) result: Result<Finish, ProviderError>,
    pub(crate) usage: Usage,
}

impl Decision {
    /// Sends the next request. If a step is open, the request continues its paused response.
    pub(crate) fn send_request(&mut self, run: &mut Run) {
        let state = &self.state;
        let agent = &run.agent;
        let mut history = state.context.history.clone();
        let mut assembler = Assembler::default();
        if let Some(step) = &state.step {
            let body = MessageBody::Assistant(step.message.clone());
            history.push_back_mut(Message::new(step.seq, step.time, body));
            let hosted = step.unsettled().map(|(_, call)| (call.id.clone(), call.name.clone()));
            assembler = Assembler::for_step(step.message.parts.len(), hosted.collect());
        }
        let mut request =
            ProviderRequest::sharing(state.profile.key(), run.model().origin.clone(), history);
        let system = agent.system.iter().chain(&state.context.baseline);
        request.system = system.filter(|text| !is_blank(text)).cloned().collect();
        request.tools = agent.tools.clone();
        request.forbid_tools = self.is_last_step(run);
        request.output_schema = state.turn.schemas().last().cloned();
        request.resumes_pause = state.step.is_some();
        request.left_out_pdfs = state.pdfs_left_out_for(run.model());
        request.skippable_after = self.skippable_retry();
        self.open_stream(run, request, assembler);
    }

    pub(crate) fn open_stream(
        &mut self,
        run: &mut Run,
        mut request: ProviderRequest,
        assembler: Assembler,
    ) {
        debug_assert!(!run.has_work_in_flight(), "a request is sent beside other work");
        request.model_position = run.model_position;
        run.stream = Stream::Open(Execution::Running);
        run.expire_readings();
        self.effects.push(Effect::Request(request, Box::new(assembler)));
    }

    fn is_last_step(&self, run: &Run) -> bool {
        run.agent.max_steps.is_some_and(|max| self.state.turn.steps.saturating_add(1) >= max)
    }

    pub(crate) fn open_step(&mut self, run: &Run) {
        if self.state.step.is_none() {
            let origin = run.model().origin.to_string();
            self.emit(E::StepStarted { origin, last: self.is_last_step(run) });
        }
    }

    pub(crate) fn on_output(&mut self, run: &mut Run, output: &Output) {
        if !matches!(run.stream, Stream::Open(_)) {
            return;
        }
        if let Output::Closed(result, usage) = output {
            let usage = self.priced(run, *usage, result.is_ok());
            run.stream = Stream::Ended(ResponseEnd { result: result.clone(), usage });
        } else if let Some(summarizer) = &mut run.summarizer {
            summarizer.take(output);
        } else {
            self.open_step(run);
            self.record_output(run, output.clone());
        }
    }

    fn record_output(&mut self, run: &mut Run, output: Output) {
        match output {
            Output::Started(part, PartKind::Text) => self.emit(E::TextStarted { part }),
            Output::Started(part, PartKind::Reasoning) => self.emit(E::ReasoningStarted { part }),
            Output::Started(part, PartKind::Call { id, name, hosted }) => {
                self.emit(E::ToolInputStarted { part, id, name, hosted });
            }
            Output::Opaque(part, opaque) => self.emit(E::BlockAdded { part, opaque }),
            Output::Ended { part, text, opaque, callable } => {
                let opaque = opaque.and_then(unless_null);
                match self.state.step.as_ref().and_then(|step| step.message.parts.get(part)) {
                    Some(Part::Text { .. }) => self.emit(E::TextEnded { part, text, opaque }),
                    Some(Part::Reasoning { .. }) => {
                        self.emit(E::ReasoningEnded { part, text, opaque })
                    }
                    Some(Part::Call(call)) => {
                        let mut call = call.clone();
                        call.arguments.clone_from(&text);
                        self.emit(E::ToolInputEnded { part, arguments: text, opaque });
                        if callable {
                            self.accept_call(run, part, &call);
                        }
                    }
                    _ => {}
                }
            }
            Output::HostedResult { id, result, opaque } => {
                let mut calls = self.state.step.iter().flat_map(|step| step.unsettled());
                let found = calls.find(|(_, call)| call.hosted && call.id == id);
                drop(calls);
                if let Some((part, _)) = found {
                    self.emit(hosted_result(part, result, opaque));
                }
            }
            Output::Closed(..) => {}
        }
    }
}

/// A stored `null` is read back as nothing, and the live state must not differ from a replay.
fn unless_null(opaque: Box<Value>) -> Option<Box<Value>> {
    Some(opaque).filter(|opaque| !opaque.is_null())
}

fn hosted_result(part: PartIndex, result: Result<String, String>, opaque: Box<Value>) -> E {
    let opaque = unless_null(opaque);
    let bounded = |text: String| clip(&text, ToolOutput::INLINE_BYTES);
    match result {
        Ok(text) => E::ToolSuccess { part, output: bounded(text).into(), opaque, by: None },
        Err(text) => E::ToolFailed {
            part,
            error: Failure::new(FailureKind::Tool, bounded(text)),
            opaque,
            by: None,
        },
    }
}
