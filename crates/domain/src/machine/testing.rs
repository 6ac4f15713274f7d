//! Given, when and then, for the tests that stand beside each rule.
//!
//! A test sets a [`Session`] up with the same calls that it then tests with. Each call commits its
//! decision, and returns what was [`Decided`].

use std::{sync::Arc, time::Duration};

use abide_schema::{
    Answer, CallState, Definition, Delivery, EffectClass, Failure, FailureKind, Finish, Input,
    MessageBody, OutcomeStatus, PartIndex, Profile, Prompt, ProviderError, Reason, RemoteTool,
    Request, SessionId, Status, StreamItem, Timestamp, ToolSpec, Usage,
};
use serde_json::{Value, json};

use crate::{
    Action, Admission, AgentSpec, Assembled, Assembler, CallHistory, Decision, Effect, Environment,
    Event, Invocation, Lookup, Machine, ModelSpec, Now, Policy, ProviderRequest, Record, Rejection,
    Signal, State, ToolEnd,
    ports::{Afterwards, Suspension, ToolError},
    projection::Projections,
    remote_specs,
};

pub(crate) const HOUR: Duration = Duration::from_hours(1);

/// One session, with stand-ins for the runner and the store.
///
/// Its agent has the tools `charge` (unsafe), `lookup` (repeatable) and `deploy` (needs approval).
/// [`with_waits`](Self::with_waits) adds more.
pub(crate) struct Session {
    pub(crate) agent: AgentSpec,
    pub(crate) log: Vec<Record>,
    pub(crate) rows: Projections,
    machine: Machine,
    now: Now,
    has_claim: bool,
    stream: Option<Assembler>,
}

/// The events and effects of one step of a test.
#[derive(Debug, Default)]
pub(crate) struct Decided {
    pub(crate) events: Vec<Event>,
    pub(crate) effects: Vec<Effect>,
    names: Vec<String>,
}

impl Decided {
    /// The events' names, such as `tool.called`.
    pub(crate) fn names(&self) -> &[String] {
        &self.names
    }

    pub(crate) fn started(&self) -> Vec<&Invocation> {
        let calls = self.effects.iter().filter_map(|effect| match effect {
            Effect::StartTool(call) => Some(call),
            _ => None,
        });
        calls.collect()
    }

    /// The calls about which the guards are asked.
    pub(crate) fn guarded_parts(&self) -> Vec<PartIndex> {
        let calls = self.effects.iter().filter_map(|effect| match effect {
            Effect::AskGuards(call) => Some(call.part),
            _ => None,
        });
        calls.collect()
    }

    /// The origin that its request is for.
    pub(crate) fn asks(&self) -> Option<&str> {
        self.request().map(|request| &**request.origin())
    }

    pub(crate) fn started_parts(&self) -> Vec<PartIndex> {
        self.started().iter().map(|call| call.part).collect()
    }

    pub(crate) fn request(&self) -> Option<&ProviderRequest> {
        self.effects.iter().find_map(|effect| match effect {
            Effect::Request(request, _) => Some(request),
            _ => None,
        })
    }

    pub(crate) fn sends_request(&self) -> bool {
        self.request().is_some()
    }

    pub(crate) fn wakes(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Wake))
    }

    pub(crate) fn cancels(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Cancel(_)))
    }

    fn and(mut self, later: Self) -> Self {
        self.events.extend(later.events);
        self.effects.extend(later.effects);
        self.names.extend(later.names);
        self
    }
}

/// Setting up.
impl Session {
    pub(crate) fn new() -> Self {
        Self::with_policy(|_| {})
    }

    pub(crate) fn with_policy(change: impl FnOnce(&mut Policy)) -> Self {
        let mut policy = Policy::default();
        change(&mut policy);
        let profile = Profile::new("s1".parse().unwrap(), &policy.pool);
        let mut session = Self::empty(profile.id.clone(), policy);
        session.act(Action::Create(Arc::new(profile))).unwrap();
        session
    }

    /// One that does not exist yet.
    pub(crate) fn empty(id: SessionId, policy: Policy) -> Self {
        let mut tools =
            ["charge", "lookup", "deploy"].map(|name| ToolSpec::new(name, "", json!({})));
        tools[1].effect = EffectClass::Repeatable;
        tools[2].needs_approval = true;
        Self {
            agent: AgentSpec {
                model: ModelSpec::new("test/model"),
                tools: tools.into(),
                ..AgentSpec::default()
            },
            log: Vec::new(),
            rows: Projections::default(),
            machine: Machine::new(State::new(id), Arc::new(policy)),
            now: Now { time: Timestamp(1_000_000_000), entropy: 0 },
            has_claim: false,
            stream: None,
        }
    }

    /// Adds the tools `export`, which defers for an hour, and `task`, which delegates.
    pub(crate) fn with_waits(mut self) -> Self {
        let [mut export, mut task] =
            ["export", "task"].map(|name| ToolSpec::new(name, "", json!({})));
        export.defers = Some(HOUR);
        task.delegates = true;
        self.agent.tools = self.agent.tools.iter().cloned().chain([export, task]).collect();
        self
    }

    /// Goes on to the point where the prompt `p1` has been sent to the model.
    pub(crate) fn asking(mut self) -> Self {
        self.prompt("p1");
        assert!(self.run().sends_request());
        self
    }

    /// Goes on to the point where the model has answered `p1` with calls of these tools.
    pub(crate) fn calling(self, tools: &[&str]) -> Self {
        let mut session = self.asking();
        session.model_calls(tools);
        session
    }

    /// Has a runtime with the default policy go on with the session, between two runs.
    pub(crate) fn move_to_default_runtime(&mut self) {
        self.machine = Machine::new(self.state().clone(), Arc::default());
    }

    /// Gives it a definition with these tools, in place of all its tools.
    pub(crate) fn define(&mut self, tools: impl IntoIterator<Item = RemoteTool>) -> Decided {
        let definition = Definition::new(tools);
        self.agent.tools = remote_specs(&definition).collect();
        self.act(Action::Define(Arc::new(definition))).unwrap()
    }

    /// Changes a tool, as a deploy might. The next run sees the change.
    pub(crate) fn change_tool(&mut self, name: &str, change: impl FnOnce(&mut ToolSpec)) {
        let mut tools = self.agent.tools.to_vec();
        change(tools.iter_mut().find(|tool| tool.name == name).unwrap());
        self.agent.tools = tools.into();
    }
}

/// What users do.
impl Session {
    pub(crate) fn act(&mut self, action: Action) -> Result<Decided, Rejection> {
        let mut lookup = Lookup::default();
        match &action {
            Action::Admit(Admission { id, .. }) | Action::Retry(id) | Action::Cancel(id) => {
                lookup.input = self.rows.inputs.values().find(|it| it.id == *id).cloned();
            }
            Action::Answer { id, .. } => {
                lookup.request = self.rows.requests.values().find(|it| it.id == *id).cloned();
            }
            Action::Report { token, .. } => {
                let mut history = CallHistory::new(Some(token));
                self.log.iter().for_each(|record| history.feed(record.decode().unwrap()));
                lookup = history.finish();
            }
            _ => {}
        }
        self.act_with(action, &lookup)
    }

    pub(crate) fn act_with(
        &mut self,
        action: Action,
        lookup: &Lookup,
    ) -> Result<Decided, Rejection> {
        let mut decision = self.machine.decide();
        decision.act(&action, lookup, self.tick())?;
        Ok(self.commit(decision))
    }

    /// Admits a steering prompt whose text is its id.
    pub(crate) fn prompt(&mut self, id: &str) -> Decided {
        self.act(Action::Admit(admission(id))).unwrap()
    }

    /// Answers the oldest pending request.
    pub(crate) fn answer(&mut self, answer: Answer) -> Decided {
        let id = self.pending_requests()[0].id.clone();
        self.act(Action::Answer { id, answer, by: "ann".into() }).unwrap()
    }
}

/// What the runner, the model and the tools do.
impl Session {
    /// Begins a run if none has begun, and advances it.
    pub(crate) fn run(&mut self) -> Decided {
        self.try_run().unwrap()
    }

    pub(crate) fn try_run(&mut self) -> Result<Decided, Rejection> {
        let mut decision = self.machine.decide();
        let now = self.tick();
        if !self.machine.is_running() {
            decision.begin(Some(&self.environment()), self.has_claim, now)?;
        }
        decision.signal(&Signal::Advance, now);
        Ok(self.commit(decision))
    }

    /// Decides on these signals, and advances the run.
    pub(crate) fn signal(&mut self, signals: impl IntoIterator<Item = Signal>) -> Decided {
        let mut decision = self.machine.decide();
        let now = self.tick();
        for signal in signals.into_iter().chain([Signal::Advance]) {
            decision.signal(&signal, now);
        }
        self.commit(decision)
    }

    /// The model streams these items, and leaves its stream open.
    pub(crate) fn model_streams(&mut self, items: Vec<StreamItem>) -> Decided {
        let signals = self.assemble(items);
        self.signal(signals)
    }

    /// The model streams these items, and its stream ends in this way.
    pub(crate) fn model_ends(
        &mut self,
        mut items: Vec<StreamItem>,
        end: Result<Finish, ProviderError>,
    ) -> Decided {
        items.extend(end.clone().map(|reason| StreamItem::Finish { reason }));
        let mut signals = self.assemble(items);
        signals.extend(self.stream.take().unwrap().close(end.err()).map(Signal::Output));
        self.signal(signals)
    }

    pub(crate) fn model_says(&mut self, answer: &str) -> Decided {
        self.model_ends(text(answer), Ok(Finish::Stop))
    }

    pub(crate) fn model_calls(&mut self, tools: &[&str]) -> Decided {
        let items = tools.iter().flat_map(|tool| call(tool, "{}")).collect();
        self.model_ends(items, Ok(Finish::ToolCalls))
    }

    pub(crate) fn model_fails(&mut self, kind: FailureKind) -> Decided {
        self.model_ends(Vec::new(), Err(ProviderError::new(kind, "no")))
    }

    pub(crate) fn tool_ends(&mut self, part: PartIndex, end: ToolEnd) -> Decided {
        self.signal([Signal::ToolEnded(part, end)])
    }

    pub(crate) fn tool_succeeds(&mut self, part: PartIndex) -> Decided {
        self.tool_ends(part, ToolEnd::Returned(Ok("done".into())))
    }

    pub(crate) fn tool_fails(&mut self, part: PartIndex, error: ToolError) -> Decided {
        self.tool_ends(part, ToolEnd::Returned(Err(error)))
    }

    pub(crate) fn tool_suspends(&mut self, part: PartIndex, suspension: Suspension) -> Decided {
        self.tool_fails(part, ToolError::Suspend(suspension))
    }

    pub(crate) fn fire_deadlines(&mut self) -> Decided {
        self.act(Action::FireDeadlines).unwrap()
    }

    /// The process dies, and leaves its claim.
    pub(crate) fn crash(&mut self) {
        self.machine.abandon_run();
        self.stream = None;
    }

    /// The claim is gone, as it is after the log has been replayed into another store.
    pub(crate) fn lose_claim(&mut self) {
        self.has_claim = false;
    }

    pub(crate) fn wait(&mut self, duration: Duration) {
        self.now.time = self.now.time + duration;
    }

    pub(crate) fn set_clock_back(&mut self, duration: Duration) {
        self.now.time.0 -= duration.as_millis() as i64;
    }

    /// Moves the clock to the session's due time, and returns how far that was.
    pub(crate) fn wait_until_due(&mut self) -> Duration {
        let wait = self.state().due_at().unwrap().since(self.now());
        self.wait(wait);
        wait
    }

    /// Another writer appends an event with this name and version, such as `synthetic.1`.
    pub(crate) fn foreign_event(&mut self, name: &str, data: Value) {
        let kind = format!("session.next.{name}").into();
        let record =
            Record { seq: self.state().length, kind, time: self.now.time, data: data.to_string() };
        self.machine.observe_record(&record).unwrap();
        self.log.push(record);
    }
}

/// What a test looks at.
impl Session {
    pub(crate) fn state(&self) -> &State {
        self.machine.state()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.now.time
    }

    pub(crate) fn is_running(&self) -> bool {
        self.machine.is_running()
    }

    pub(crate) fn has_claim(&self) -> bool {
        self.has_claim
    }

    pub(crate) fn status(&self) -> (Status, Option<Reason>) {
        let row = self.rows.session.as_ref().unwrap();
        (row.status, row.details.reason.clone())
    }

    pub(crate) fn input(&self, id: &str) -> &Input {
        self.rows.inputs.values().find(|input| input.id.as_str() == id).unwrap()
    }

    /// How the prompt ended, with the kind of its error.
    pub(crate) fn outcome(&self, id: &str) -> Option<(OutcomeStatus, Option<FailureKind>)> {
        let verdict = self.input(id).verdict.as_ref()?;
        Some((verdict.status, verdict.error.as_ref().map(|error| error.kind)))
    }

    pub(crate) fn pending_requests(&self) -> Vec<&Request> {
        self.rows.requests.values().filter(|request| request.resolution.is_none()).collect()
    }

    /// The state of each call in the active context and the open step.
    pub(crate) fn calls(&self) -> Vec<CallState> {
        let closed =
            self.state().context.history.iter().filter_map(|message| match &message.body {
                MessageBody::Assistant(step) => Some(step),
                _ => None,
            });
        let steps = closed.chain(self.state().step.iter().map(|step| &step.message));
        steps.flat_map(|step| step.calls()).map(|call| call.state.clone()).collect()
    }

    /// What the model is told of the call at this position in [`calls`](Self::calls).
    pub(crate) fn failure_of_call(&self, index: usize) -> Failure {
        match &self.calls()[index] {
            CallState::Failed { error } => error.clone(),
            other => panic!("the call has not failed: {other:?}"),
        }
    }

    pub(crate) fn usage(&self) -> Usage {
        self.state().usage
    }
}

impl Session {
    fn tick(&mut self) -> Now {
        self.now.entropy += 1 << 32;
        self.now
    }

    fn environment(&self) -> Environment {
        let agent = Arc::new(self.agent.clone());
        Environment { revision: self.state().revision, agent, readings: Arc::default() }
    }

    fn assemble(&mut self, items: Vec<StreamItem>) -> Vec<Signal> {
        let stream = self.stream.as_mut().expect("no request is open");
        let outputs = items.into_iter().filter_map(|item| match stream.push(item).unwrap() {
            Some(Assembled::Output(output)) => Some(Signal::Output(output)),
            _ => None,
        });
        outputs.collect()
    }

    fn commit(&mut self, decision: Decision) -> Decided {
        let afterwards = decision.afterwards();
        let (append, transition) = decision.seal().unwrap();
        let names = append.events.iter().map(|record| record.name().to_owned()).collect();
        self.log.extend(append.events);
        append.changes.into_iter().for_each(|change| self.rows.apply(change));
        self.machine = transition.machine;
        self.has_claim = match afterwards {
            Afterwards::Keep => self.has_claim || self.machine.is_running(),
            Afterwards::Abandon => true,
            Afterwards::Release => false,
        };
        let mut decided = Decided { events: transition.events, effects: transition.effects, names };
        for effect in decided.effects.clone() {
            match effect {
                Effect::Request(_, assembler) => self.stream = Some(*assembler),
                Effect::Prepare => {
                    decided = decided.and(self.signal([Signal::Prepared(self.environment())]));
                }
                Effect::Cancel(_) if self.stream.is_some() => {
                    decided = decided.and(self.model_fails(FailureKind::Interrupted));
                }
                _ => {}
            }
        }
        decided
    }
}

/// A steering prompt that is to run, and whose text is its id.
pub(crate) fn admission(id: &str) -> Admission {
    let prompt = Arc::new(Prompt::new(id));
    Admission { id: id.parse().unwrap(), prompt, delivery: Delivery::Steer, resume: true }
}

/// The stream items of a whole text.
pub(crate) fn text(text: &str) -> Vec<StreamItem> {
    vec![
        StreamItem::TextStart { id: "t".into() },
        StreamItem::Delta { id: "t".into(), text: text.into() },
        StreamItem::End { id: "t".into(), opaque: None },
    ]
}

/// The stream items of a whole call of a local tool.
pub(crate) fn call(tool: &str, arguments: &str) -> Vec<StreamItem> {
    vec![
        StreamItem::CallStart { id: "c".into(), name: tool.into(), hosted: false },
        StreamItem::Delta { id: "c".into(), text: arguments.into() },
        StreamItem::CallEnd { id: "c".into(), name: tool.into(), opaque: None },
    ]
}

/// The stream item that reports this many input tokens.
pub(crate) fn usage(input: u32) -> Vec<StreamItem> {
    vec![StreamItem::Usage(abide_schema::ReportedUsage::new(Some(input.into()), None))]
}

/// A model whose every token costs this many millionths of a dollar.
pub(crate) fn priced_model(origin: &str, micros: u64) -> ModelSpec {
    let pricing = crate::Pricing(Arc::new(move |usage, _| Some(usage.total() * micros)));
    ModelSpec { pricing: Some(pricing), ..ModelSpec::new(origin) }
}
