//! The real domain, driven by hand: no store, no tasks, and a clock that jumps over every wait.
//!
//! `cargo xtask recordings` uses this file too.

use std::sync::Arc;

use abide_domain::{
    Action, Admission, AgentSpec, Assembled, Assembler, Decision, Effect, Environment, Invocation,
    Lookup, Machine, Now, Output, ProviderRequest, Reading, Record, Signal, State, evolve,
    ports::{BoxError, ResponseStream},
};
use abide_schema::{Delivery, Profile, Prompt, PromptId, SessionId, Timestamp};
use futures_util::StreamExt;

type Result<T = ()> = std::result::Result<T, BoxError>;

/// A request that the domain wants sent.
pub(crate) struct Outgoing {
    pub(crate) request: ProviderRequest,
    pub(crate) assembler: Assembler,
}

pub(crate) struct Session {
    pub(crate) log: Vec<Record>,
    /// What the next environment will have.
    pub(crate) agent: Arc<AgentSpec>,
    pub(crate) readings: Vec<Reading>,
    pub(crate) outgoing: Option<Outgoing>,
    /// The calls that have started, and wait to be ended with a signal.
    pub(crate) running: Vec<Invocation>,
    machine: Machine,
    time: Timestamp,
}

impl Session {
    /// The session of `log`, as a new process finds it.
    pub(crate) fn open(log: &[Record], agent: AgentSpec) -> Result<Self> {
        let id: SessionId = "s1".parse()?;
        let mut state = State::new(id.clone());
        for record in log {
            evolve(&mut state, &record.decode()?);
        }
        let mut session = Self {
            log: log.to_vec(),
            agent: Arc::new(agent),
            readings: Vec::new(),
            outgoing: None,
            running: Vec::new(),
            machine: Machine::new(state, Arc::default()),
            time: log.last().map_or(Timestamp::EPOCH, |record| record.time),
        };
        session.act(&Action::Create(Profile::new(id, "default").into()))?;
        Ok(session)
    }

    pub(crate) fn prompt(&mut self, prompt: Prompt) -> Result {
        let id = PromptId::from_bits(self.log.len().try_into()?);
        let delivery = Delivery::Steer;
        self.act(&Action::Admit(Admission { id, prompt: prompt.into(), delivery, resume: true }))
    }

    pub(crate) fn act(&mut self, action: &Action) -> Result {
        let mut decision = self.machine.decide();
        decision.act(action, &Lookup::default(), self.now())?;
        self.commit(decision)
    }

    pub(crate) fn signal(&mut self, signal: &Signal) -> Result {
        let mut decision = self.machine.decide();
        decision.signal(signal, self.now());
        self.commit(decision)
    }

    pub(crate) async fn hear(&mut self, stream: ResponseStream, assembler: Assembler) -> Result {
        let outputs = assemble(stream, assembler).await;
        outputs.into_iter().try_for_each(|output| self.signal(&Signal::Output(output)))
    }

    /// Goes on until the session waits for a response or a tool, or is idle.
    pub(crate) fn advance(&mut self) -> Result {
        for _ in 0..100 {
            let mut decision = self.machine.decide();
            if !self.machine.is_running() {
                let Some(due) = self.machine.state().due_at() else { return Ok(()) };
                self.time = self.time.max(due);
                decision.begin(Some(&self.environment()), false, self.now())?;
            }
            decision.signal(&Signal::Advance, self.now());
            self.commit(decision)?;
            if self.outgoing.is_some() || !self.running.is_empty() {
                return Ok(());
            }
            self.time = self.machine.wake_at().unwrap_or(self.time);
        }
        Err("the session makes no progress".into())
    }

    fn environment(&self) -> Environment {
        Environment {
            revision: self.machine.state().revision(),
            agent: Arc::clone(&self.agent),
            readings: self.readings.clone().into(),
        }
    }

    fn now(&self) -> Now {
        Now { time: self.time, entropy: 0 }
    }

    fn commit(&mut self, decision: Decision) -> Result {
        let (append, transition) = decision.seal()?;
        self.log.extend(append.events);
        self.machine = transition.machine;
        for effect in transition.effects {
            match effect {
                Effect::Prepare => {
                    let environment = self.environment();
                    self.signal(&Signal::Prepared(environment))?;
                }
                Effect::Request(request, assembler) => {
                    self.outgoing = Some(Outgoing { request, assembler: *assembler });
                }
                Effect::StartTool(call) => self.running.push(call),
                Effect::Wake | Effect::AskGuards(_) | Effect::Cancel(_) => {}
            }
        }
        Ok(())
    }
}

/// All that the domain makes of a response.
pub(crate) async fn assemble(mut stream: ResponseStream, mut assembler: Assembler) -> Vec<Output> {
    let mut outputs = Vec::new();
    let error = loop {
        match stream.next().await.map(|item| assembler.push(item?)) {
            Some(Ok(Some(Assembled::Output(output)))) => outputs.push(output),
            Some(Ok(_)) => {}
            Some(Err(error)) => break Some(error),
            None => break None,
        }
    };
    outputs.extend(assembler.close(error));
    outputs
}
