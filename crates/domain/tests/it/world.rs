//! Plays the runner and the store for one session, and checks every decision.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use abide_domain::ports::ToolError;
use abide_domain::{
    Action, AgentSpec, Assembled, Assembler, ClaimRequest, Decision, EarlierContext, Effect,
    Environment, Event, EventBody, Firing, GuardVerdict, GuardedTools, Invocation, Lookup, Machine,
    ModelSpec, Now, Outgoing, OutgoingId, Policy, Reading, Report, Signal, State, ToolEnd, evolve,
    firing_id, ports::Afterwards, projection::Projections, remote_specs,
};
use abide_schema::{
    Answer, EffectClass, FailureKind, FileChange, FileVersion, Finish, PartIndex, Profile,
    ProviderError, Question, RequestBody, RequestId, Seq, SessionId, Setup, StreamItem, Timestamp,
    ToolSpec,
};
use abide_testkit::{LogChecker, check_request};
use serde_json::json;

use crate::moves::{Game, Move, part};

/// How many benign moves it may take to finish all that is asked.
const PATIENCE: usize = 400;

pub(crate) struct World {
    machine: Machine,
    policy: Arc<Policy>,
    /// As it was decoded from its stored form.
    pub(crate) log: Vec<Event>,
    pub(crate) rows: Projections,
    /// Absent if the log began as nonsense.
    pub(crate) checker: Option<LogChecker>,
    claimed: bool,
    /// The run has asked for its environment.
    preparing: bool,
    /// The calls about which it has asked the guards.
    guarding: Vec<PartIndex>,
    stream: Option<Assembler>,
    running: BTreeMap<PartIndex, Invocation>,
    /// The unsafe calls that have begun, and have not asked a question instead of acting.
    effects: BTreeSet<String>,
    source: Result<Option<String>, String>,
    now: Now,
    /// The children that it has started, with only benign moves played in them.
    pub(crate) children: BTreeMap<SessionId, World>,
    /// The outcome that it has handed to its parent, if it is a child.
    outcome: Option<Action>,
}

impl World {
    /// A session that has only been created.
    pub(crate) fn new() -> Self {
        let mut world = Self::empty("s1".parse().unwrap());
        let profile = Profile::new(world.state().profile().id.clone(), &world.policy.pool);
        world.act(&Action::Create(Arc::new(profile)));
        world
    }

    pub(crate) fn empty(id: SessionId) -> Self {
        let mut policy = Policy::default();
        (policy.max_recoveries, policy.max_retries) = (2, 2);
        policy.approval_timeout = Some(Duration::from_hours(1));
        (policy.max_parallel_tools, policy.max_pending) = (2, 6);
        let policy = Arc::new(policy);
        Self {
            machine: Machine::new(State::new(id), policy.clone()),
            policy,
            log: Vec::new(),
            rows: Projections::default(),
            checker: Some(LogChecker::default()),
            claimed: false,
            preparing: false,
            guarding: Vec::new(),
            stream: None,
            running: BTreeMap::new(),
            children: BTreeMap::new(),
            outcome: None,
            effects: BTreeSet::new(),
            source: Ok(None),
            now: Now { time: Timestamp(1000), entropy: 0 },
        }
    }

    pub(crate) fn after(game: &Game) -> Self {
        let mut world = Self::new();
        for (next, advance) in game {
            world.play(next.clone());
            if *advance {
                world.advance();
            }
        }
        world
    }

    /// Another process's view of a log, maybe with the claim of a dead owner.
    pub(crate) fn replaying(id: &SessionId, log: &[Event], claimed: bool) -> Self {
        let mut world = Self::empty(id.clone());
        // The children that the log has started are taken to exist, and to have done nothing yet.
        let mut state = State::new(id.clone());
        for event in log {
            evolve(&mut state, event);
            for Outgoing { to, action, .. } in state.outgoing() {
                world.children.entry(to.clone()).or_insert_with(|| Self::empty(to)).act(&action);
            }
        }
        world.now.entropy = 1 << 100;
        world.decide(|decision, _| decision.replay(log.to_vec()));
        Self { claimed, ..world }
    }

    pub(crate) fn state(&self) -> &State {
        self.machine.state()
    }

    pub(crate) fn play(&mut self, next: Move) {
        let message = |n: usize| self.rows.messages.keys().rev().nth(n).copied().unwrap_or(0);
        match next {
            Move::Act(action) => self.act(&action),
            Move::Answer(n, answer) => {
                if let Some(request) = self.rows.requests.values().rev().nth(n / 3) {
                    self.act(&Action::Answer { id: request.id.clone(), answer, by: "ann".into() });
                }
            }
            Move::Ask => {
                let id = RequestId::from_bits(self.tick().entropy);
                self.act(&Action::Ask(id, Question::new("Well?")));
            }
            Move::StageRevert(n) => self.act(&Action::StageRevert(message(n))),
            Move::SaveFile(n) => {
                if let Some(call) = self.running.values().nth(n) {
                    let change = FileChange::new("a", FileVersion::Absent, FileVersion::TooLarge);
                    self.act(&Action::SaveFile(call.key.clone(), change));
                }
            }
            Move::RevertWithFiles => {
                let length = self.state().length();
                self.act(&Action::RevertWithFiles { to: message(3), length, files: Vec::new() });
            }
            Move::Fork(at) => self.fork(at.map(message)),
            Move::Stream(items, end) => self.stream(items, end),
            Move::EndCall(n, end) => self.end_call(n, end),
            Move::Signal(signal) => self.signal(&[signal]),
            Move::Source(value) => self.source = value,
            Move::Wait(duration) => self.now.time = self.now.time + duration,
            Move::CallBack(n) => {
                if let Some(key) = self.effects.iter().rev().nth(n).cloned() {
                    self.act(&Action::Resolve { key, result: Ok("called back".into()) });
                }
            }
            Move::Work(n, report) => self.work(n, report),
            Move::Upkeep => self.do_upkeep(),
            Move::EndChild => self.end_child(),
            Move::StopChildren => {
                if self.state().row().is_some_and(|row| !row.details.children.is_empty()) {
                    self.do_upkeep();
                    self.act(&Action::Interrupt);
                }
            }
            Move::Crash => {
                self.machine.abandon_run();
                self.stream = None;
                self.running.clear();
            }
        }
    }

    /// Has everyone be helpful, and demands that the session then comes to rest.
    pub(crate) fn finish(&mut self) {
        self.source = Ok(None);
        self.act(&Action::RemoveSchedule("daily".into()));
        self.act(&Action::ClearRevert);
        for _ in 0..PATIENCE {
            self.do_upkeep();
            self.advance();
            if self.state().is_idle()
                && !self.machine.is_running()
                && self.state().due_at().is_none()
            {
                return self.checker.iter().try_for_each(LogChecker::check_finished).unwrap();
            }
            self.help();
        }
        panic!("the session is stuck: {:#?}", self.state());
    }

    fn help(&mut self) {
        let waiting = self.rows.requests.values().find(|request| request.resolution.is_none());
        if self.stream.is_some() {
            let mut items = part("end", StreamItem::TextStart { id: "end".into() }, "{}", None);
            items.push(StreamItem::Finish { reason: Finish::Stop });
            self.stream(items, Some(None));
        } else if !self.running.is_empty() {
            self.end_call(0, ToolEnd::Returned(Ok("done".into())));
        } else if let Some(at) = self.state().due_at() {
            self.now.time = self.now.time.max(at);
        } else if !self.awaited_children().is_empty() {
            self.end_child();
        } else if let Some(request) = waiting {
            let answer = match request.body {
                RequestBody::Approval { .. } => Answer::Allow,
                _ => Answer::Text { text: "blue".into() },
            };
            self.act(&Action::Answer { id: request.id.clone(), answer, by: "ann".into() });
        } else if !self.state().is_idle() {
            let row = self.rows.session.as_ref().unwrap();
            assert!(row.details.reason.is_some(), "work is left for no reason: {row:#?}");
            self.act(&Action::Configure { from: Setup::default(), to: Setup::default() });
            self.act(&Action::Resume);
        }
    }

    fn work(&mut self, n: usize, report: Report) {
        let request = ClaimRequest { id: "r".into(), worker: None, lease: Duration::from_secs(9) };
        let earlier = self.state().calls_claimed_by("r");
        let keys = self.log.iter().filter_map(|event| match &event.body {
            EventBody::ToolCalled { key, remote: true, .. } => Some(key.clone()),
            _ => None,
        });
        self.act(&Action::ClaimCalls(request, keys.collect()));
        let calls = self.state().calls_claimed_by("r");
        for call in calls.iter().filter(|it| !earlier.contains(it) && it.tool == "pay") {
            assert!(self.effects.insert(call.id.clone()), "an unsafe call was claimed twice");
        }
        if let Some(call) = calls.iter().cycle().nth(n) {
            if report == Report::Release {
                self.effects.remove(&call.id);
            }
            self.act(&Action::Report { key: call.id.clone(), token: call.token.clone(), report });
        }
    }

    fn do_upkeep(&mut self) {
        self.act(&Action::FireDeadlines);
        if let Some(restore) = self.state().pending_restore() {
            self.act(&Action::RecordRestored(restore.began, Vec::new()));
        }
        for Outgoing { id, to, action, .. } in self.state().outgoing() {
            if id == OutgoingId::Outcome {
                self.outcome = Some(action);
            } else {
                let new = || Self { now: self.now, ..Self::empty(to.clone()) };
                self.children.entry(to.clone()).or_insert_with(new).act(&action);
            }
            self.act(&Action::RecordDelivered(vec![(id, Ok(()))]));
        }
        assert!(!self.state().needs_upkeep(self.now.time), "upkeep is left: {:#?}", self.state());
    }

    fn awaited_children(&self) -> Vec<SessionId> {
        self.rows.session.iter().flat_map(|row| row.details.children.clone()).collect()
    }

    fn end_child(&mut self) {
        self.do_upkeep();
        let Some(id) = self.awaited_children().pop() else { return };
        let child = self.children.get_mut(&id).unwrap();
        child.finish();
        let outcome = child.outcome.clone().unwrap();
        self.act(&outcome);
    }

    /// Begins a run if one is due, and takes it as far as it goes unaided.
    pub(crate) fn advance(&mut self) {
        let (environment, claimed) = (self.environment(), self.claimed);
        let begins = !self.machine.is_running() && self.state().is_due(self.now.time);
        let length = self.log.len();
        self.decide(|decision, now| {
            if begins {
                decision.begin(Some(&environment), claimed, now).unwrap();
            }
            decision.signal(&Signal::Advance, now);
        });
        while let Some(part) = self.guarding.pop() {
            let verdict = match self.log.len() % 6 {
                0 => GuardVerdict::deny("No"),
                1 => GuardVerdict::ask("Really?"),
                _ => GuardVerdict::allow(),
            };
            self.signal(&[Signal::Guarded(part, verdict), Signal::Advance]);
        }
        if std::mem::take(&mut self.preparing) {
            self.signal(&[Signal::Prepared(environment), Signal::Advance]);
        }
        let busy = self.stream.is_some() || !self.running.is_empty();
        let progressed = busy || self.log.len() > length;
        assert!(!begins || progressed, "a due session made no progress: {:#?}", self.state());
    }

    fn environment(&self) -> Environment {
        let tool = |name| ToolSpec::new(name, "", json!({}));
        let (mut charge, mut lookup, mut deploy) = (tool("charge"), tool("lookup"), tool("deploy"));
        (charge.concurrency, lookup.effect) = (Some(1), EffectClass::Repeatable);
        deploy.needs_approval = true;
        let (mut task, mut export) = (tool("task"), tool("export"));
        (task.delegates, export.defers) = (true, Some(Duration::from_secs(60)));
        let remote = self.state().definition().into_iter().flat_map(|it| remote_specs(it));
        let profile = self.state().profile();
        let model = |origin| ModelSpec { context_window: Some(600), ..ModelSpec::new(origin) };
        let agent = AgentSpec {
            model: model(profile.model.as_deref().unwrap_or("first")),
            fallbacks: Vec::from_iter(profile.model.is_none().then(|| model("spare"))),
            guarded: GuardedTools {
                before: vec!["look*".into(), "screen".into()],
                after: Vec::new(),
            },
            tools: [charge, lookup, deploy, task, export].into_iter().chain(remote).collect(),
            max_steps: profile.agent.as_ref().map(|_| 2),
            ..AgentSpec::default()
        };
        let readings = [Reading { key: "notes".into(), value: self.source.clone() }].into();
        Environment { revision: self.state().revision(), agent: Arc::new(agent), readings }
    }

    pub(crate) fn act(&mut self, action: &Action) {
        let (mut action, mut lookup) = (action.clone(), Lookup::default());
        match &mut action {
            Action::Configure { from, .. } => from.clone_from(&self.state().profile().setup),
            Action::Admit(abide_domain::Admission { id, .. })
            | Action::Cancel(id)
            | Action::Retry(id) => {
                lookup.input = self.rows.inputs.values().find(|it| it.id == *id).cloned();
            }
            Action::Answer { id, .. } => {
                lookup.request = self.rows.requests.values().find(|it| it.id == *id).cloned();
            }
            Action::FireDeadlines => {
                for schedule in self.state().schedules() {
                    let id = firing_id(schedule).unwrap();
                    let is_admitted = self.rows.inputs.values().any(|it| it.id == id);
                    let next = self.now.time + Duration::from_hours(24);
                    lookup.firings.insert(schedule.name.clone(), Firing { next, is_admitted });
                }
            }
            _ => {}
        }
        if let Some(to) = self.state().needs_earlier_context(&action) {
            let mut context = EarlierContext::new(self.state().profile().id.clone(), to);
            self.log.iter().for_each(|event| context.feed(event));
            lookup.earlier_context = context.finish();
        }
        let (mut decision, now) = (self.machine.decide(), self.tick());
        let rejected = decision.act(&action, &lookup, now).is_err();
        if rejected {
            let (append, transition) = decision.seal().unwrap();
            assert!(append.events.is_empty() && append.changes.is_empty(), "{action:?}");
            assert!(transition.effects.is_empty() && transition.machine.state() == self.state());
        } else {
            self.commit(decision);
        }
    }

    fn fork(&mut self, at: Option<Seq>) {
        let now = self.tick();
        let mut fork = Self { now, ..Self::empty(SessionId::from_bits(now.entropy)) };
        fork.decide(|decision, now| {
            decision.fork(self.state().profile(), self.log.clone(), at, now).unwrap();
        });
        fork.assert_owes_nothing();
        assert!(fork.rows.inputs.values().all(|input| input.verdict.is_some()));
        *self = fork;
    }

    pub(crate) fn assert_owes_nothing(&self) {
        assert!(self.state().is_idle() && self.state().due_at().is_none(), "{:#?}", self.state());
        assert!(self.rows.requests.values().all(|request| request.resolution.is_some()));
        assert!(self.rows.inputs.values().all(|input| !input.wake_pending));
        assert!(self.rows.recoveries.values().all(|recovery| !recovery.wake_pending));
    }

    fn stream(&mut self, items: Vec<StreamItem>, mut end: Option<Option<ProviderError>>) {
        let Some(mut assembler) = self.stream.take() else { return };
        let mut signals = Vec::new();
        for item in items {
            match assembler.push(item) {
                Ok(Some(Assembled::Output(output))) => signals.push(Signal::Output(output)),
                Ok(_) => {}
                Err(error) => {
                    end = Some(Some(error));
                    break;
                }
            }
        }
        match end {
            Some(error) => signals.extend(assembler.close(error).map(Signal::Output)),
            None => self.stream = Some(assembler),
        }
        self.signal(&signals);
    }

    fn end_call(&mut self, n: usize, end: ToolEnd) {
        let Some(&part) = self.running.keys().cycle().nth(n) else { return };
        let call = self.running.remove(&part).unwrap();
        if matches!(end, ToolEnd::Returned(Err(ToolError::Ask(_) | ToolError::NeedsApproval(_)))) {
            self.effects.remove(&call.key);
        }
        self.signal(&[Signal::ToolEnded(part, end)]);
    }

    fn signal(&mut self, signals: &[Signal]) {
        self.decide(|decision, now| signals.iter().for_each(|signal| decision.signal(signal, now)));
    }

    pub(crate) fn decide(&mut self, decide: impl FnOnce(&mut Decision, Now)) {
        let mut decision = self.machine.decide();
        decide(&mut decision, self.tick());
        self.commit(decision);
    }

    fn tick(&mut self) -> Now {
        self.now.entropy += (1 << 32) + 77;
        self.now
    }

    fn commit(&mut self, decision: Decision) {
        let afterwards = decision.afterwards();
        let (append, transition) = decision.seal().unwrap();
        for record in &append.events {
            let event = record.decode().unwrap();
            if let Some(Err(violation)) = self.checker.as_mut().map(|it| it.feed(&event)) {
                panic!("{violation}\n{:#?}", self.log);
            }
            self.log.push(event);
        }
        append.changes.into_iter().for_each(|change| self.rows.apply(change));
        self.machine = transition.machine;
        assert_eq!(self.rows.session, self.state().row());
        self.claimed = match afterwards {
            Afterwards::Keep => self.claimed || self.machine.is_running(),
            _ => afterwards == Afterwards::Abandon,
        };
        transition.effects.into_iter().for_each(|effect| self.perform(effect));
        let busy = self.stream.is_some() || !self.running.is_empty();
        assert!(self.machine.is_running() || !busy, "the run has ended before its work");
        let open = self.state().open_message().is_some();
        assert!(open || self.running.is_empty(), "the step has ended before its calls");
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Wake => {}
            Effect::AskGuards(call) => self.guarding.push(call.part),
            Effect::Prepare => self.preparing = true,
            Effect::Cancel(_) => {
                let cancelled = ProviderError::new(FailureKind::Interrupted, "Cancelled");
                self.stream(Vec::new(), Some(Some(cancelled)));
            }
            Effect::Request(request, assembler) => {
                check_request(&request).unwrap();
                assert!(!self.checker.iter().any(LogChecker::has_unsettled_call));
                assert!(self.stream.replace(*assembler).is_none(), "two requests at once");
            }
            Effect::StartTool(call) => {
                assert!(self.checker.iter().all(|checker| checker.starts(&call.key) > 0));
                let first = self.effects.insert(call.key.clone());
                assert!(first || call.name == "lookup", "an unsafe call ran twice");
                assert!(self.running.insert(call.part, call).is_none());
                assert!(self.running.len() <= self.policy.max_parallel_tools);
            }
        }
    }
}
