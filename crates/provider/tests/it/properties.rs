//! Whatever is in the log, the next request is valid, it begins with the bytes of the last, and it
//! does not depend on what an earlier request has left in the cache.

use abide_domain::{Action, AgentSpec, LogBuilder, ModelSpec, Reading, Record, Signal, ToolEnd};
use abide_provider::Protocol;
use abide_schema::{
    Blob, Image, PastMessage, Pdf, Profile, Prompt, Timestamp, ToolOutput, ToolSpec,
};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::{
    harness::{Ask, Shelf, ask, sse},
    requests::png,
    scripts::{Answer, Piece, Step, Stop, history, script},
    server::{Reply, Server},
    session::{Outgoing, Session},
    validators,
};

/// The events after which a request may begin differently.
const NEW_PREFIX: &[&str] = &[
    "session.next.compaction.ended.1",
    "session.next.reasoning.dropped.1",
    "session.next.pdfs.dropped.1",
    "session.next.revert.committed.1",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(32, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_log_cut_anywhere_gives_a_valid_request_with_the_same_prefix(
        protocol in select(Protocol::ALL),
        history in history(),
        script in script(),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(live_then_cut(protocol, history, script));
    }

    #[test]
    fn a_strict_server_gets_the_same_bytes_with_and_without_the_cache(script in script()) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut world = World::open(&[], agent(Protocol::OpenAiChat, true), &[]);
        world.is_strict = true;
        script.into_iter().for_each(|step| runtime.block_on(world.take(step)));
    }
}

#[tokio::test]
async fn what_a_revert_drops_is_not_sent_from_the_cache() {
    for protocol in Protocol::ALL {
        let mut world = World::open(&[], agent(*protocol, true), &[]);
        let say = |text| {
            let answer =
                Answer::Stream { pieces: vec![Piece::Text(text)], stop: Stop::Done, lost: 0 };
            Step::Answer { answer, output: "", interrupted: false }
        };
        for step in [say("Kept"), say("Dropped"), say("Last"), Step::Revert { prompts: 1 }, say("")]
        {
            world.take(step).await;
        }
        let sent = Vec::from_iter(world.sent.iter().map(|it| it.prefix.contains("Dropped")));
        assert_eq!(sent, [false, false, true, false]);
    }
}

async fn live_then_cut(protocol: Protocol, history: Vec<PastMessage>, script: Vec<Step>) {
    let profile = Profile::new("s1".parse().unwrap(), "default");
    let mut seeded = LogBuilder::new(profile, Timestamp::EPOCH).unwrap();
    seeded.history(history).unwrap();
    let (seeded, _) = seeded.finish().unwrap();
    let mut world = World::open(&seeded, agent(protocol, true), &[]);
    world.seeded = seeded.len();
    for step in script {
        world.take(step).await;
    }
    // A history is stored in one append, so no log ends inside it.
    for length in seeded.len()..=world.session.log.len() {
        for protocol in Protocol::ALL {
            let log = &world.session.log[..length];
            World::open(log, agent(*protocol, true), &world.sent).send(|_| sse(&[])).await;
        }
    }
}

fn agent(protocol: Protocol, has_tools: bool) -> AgentSpec {
    let add = ToolSpec::new("add", "Adds", json!({"type": "object"}));
    let model = |protocol: &Protocol| ModelSpec::new(format!("{protocol}/m"));
    AgentSpec {
        system: Some("You add.".into()),
        model: model(&protocol),
        fallbacks: Protocol::ALL.iter().filter(|other| **other != protocol).map(model).collect(),
        tools: has_tools.then_some(add).into_iter().collect(),
        max_steps: Some(4),
        ..AgentSpec::default()
    }
}

fn protocol_of(origin: &str) -> Protocol {
    origin.trim_end_matches("/m").parse().unwrap()
}

fn image() -> Image {
    Image::new(&png(1, 24), "image/png")
}

fn pdf_bytes() -> Blob {
    Blob::new(*b"%PDF-1.7 startxref %%EOF")
}

fn pdf() -> Pdf {
    Pdf::new(&pdf_bytes(), "é \"terms\".pdf")
}

/// A request that went out.
#[derive(Clone)]
struct Sent {
    protocol: Protocol,
    log_length: usize,
    /// The body, up to the end of its last message.
    prefix: String,
}

struct World {
    session: Session,
    sent: Vec<Sent>,
    /// How long the log was when the outgoing request was made.
    made_at: usize,
    /// Whether Chat Completions is spoken with short call ids and alternating roles.
    is_strict: bool,
    /// How many events its history has. They are stored in one append, so no crash loses only some.
    seeded: usize,
}

impl World {
    fn open(log: &[Record], agent: AgentSpec, sent: &[Sent]) -> Self {
        let sent = sent.iter().filter(|sent| sent.log_length <= log.len()).cloned().collect();
        let mut session = Session::open(log, agent).unwrap();
        // The log may be cut between a revert's two events.
        session.act(&Action::ClearRevert).unwrap();
        Self { session, sent, made_at: 0, is_strict: false, seeded: 0 }
    }

    async fn take(&mut self, step: Step) {
        let session = &mut self.session;
        match step {
            Step::Answer { answer, output, interrupted } => {
                let serial = session.log.len();
                self.send(|protocol| answer.reply(protocol, serial)).await;
                if interrupted {
                    self.session.act(&Action::Interrupt).unwrap();
                }
                self.finish_tools(output);
            }
            Step::Prompt { with_image, with_pdf } => {
                let mut prompt = Prompt::new("Look");
                prompt.images.extend(with_image.then(image));
                prompt.pdfs.extend(with_pdf.then(pdf));
                session.prompt(prompt).unwrap();
            }
            Step::Switch { protocol, has_tools } => {
                session.act(&Action::SwitchModel(Some(format!("{protocol}/{has_tools}")))).unwrap();
                session.agent = agent(protocol, has_tools).into();
            }
            Step::ChangeContext => {
                let value = Ok(Some(format!("It is day {}.", session.log.len())));
                session.readings = vec![Reading { key: "date".into(), value }];
            }
            // It is refused if there is nothing to summarize.
            Step::Compact => session.act(&Action::Compact).unwrap_or_default(),
            Step::Revert { prompts } => {
                if session.outgoing.is_none() {
                    self.advance();
                }
                let session = &mut self.session;
                let prompted = session.log.iter().filter(|it| it.kind == "session.next.prompted.1");
                let to = prompted.rev().nth(prompts).map_or(0, |record| record.seq);
                if session.act(&Action::StageRevert(to)).is_ok() {
                    session.act(&Action::CommitRevert).unwrap();
                }
            }
            Step::Crash { lost } => {
                let log = &session.log[..session.log.len().saturating_sub(lost).max(self.seeded)];
                // A runtime that lacks a called tool would leave the session to others.
                let restarted = Self::open(
                    log,
                    agent(protocol_of(&session.agent.model.origin), true),
                    &self.sent,
                );
                *self = Self { is_strict: self.is_strict, seeded: self.seeded, ..restarted };
            }
        }
    }

    fn finish_tools(&mut self, text: &str) {
        while !self.session.running.is_empty() {
            for call in std::mem::take(&mut self.session.running) {
                let mut output = ToolOutput::from(text);
                output.images.extend((call.part % 2 == 1).then(image));
                output.pdfs.extend((call.part % 3 == 1).then(pdf));
                let end = ToolEnd::Returned(Ok(output));
                self.session.signal(&Signal::ToolEnded(call.part, end)).unwrap();
            }
            self.advance();
        }
    }

    fn advance(&mut self) {
        self.session.advance().unwrap();
        self.made_at = self.session.log.len();
    }

    /// The session's next request, for which it gets a prompt if it is idle.
    fn next_request(&mut self) -> Outgoing {
        if self.session.outgoing.is_none() {
            self.advance();
            self.finish_tools("3");
        }
        if self.session.outgoing.is_none() {
            // Long enough for the conversation to be worth caching.
            self.session.prompt(Prompt::new("Go on. ".repeat(200))).unwrap();
            self.advance();
        }
        self.session.outgoing.take().expect("a prompt leads to a request")
    }

    /// Sends the next request over HTTP, checks it, and lets the session hear the reply.
    async fn send(&mut self, reply: impl FnOnce(Protocol) -> Reply) {
        let Outgoing { mut request, assembler } = self.next_request();
        let protocol = protocol_of(request.origin());
        // A summary has a prompt of its own, and other tools are another prefix.
        let is_usual = !request.tools.is_empty();
        let is_paused = request.resumes_pause;
        // The cache is the whole process's, and other tests have a session `s1` too.
        request.session = format!("cached-{}", self.is_strict).parse().unwrap();
        let mut ask =
            Ask { request, blobs: Shelf(Ok(vec![png(1, 24), pdf_bytes()])), ..ask(protocol) };
        let is_strict = self.is_strict && protocol == Protocol::OpenAiChat;
        if is_strict {
            ask.options = json!({"dialect": {"short_call_ids": true, "strict_roles": true}});
        }

        let mut server = Server::start([reply(protocol)]).await.unwrap();
        self.session.hear(ask.open(&server.url), assembler).await.unwrap();
        let body = server.requests.try_recv().unwrap().body;

        let blobs = std::sync::Arc::new(ask.blobs.clone());
        let uncached = ask.provider(&server.url).request_body(ask.request.clone(), blobs).unwrap();
        assert_eq!(body, String::from_utf8(uncached.await.unwrap()).unwrap());
        let parsed: Value = serde_json::from_str(&body).unwrap();
        assert_eq!(validators::check(protocol, &parsed), Ok(()), "{body}");
        if is_usual && let Some(prefix) = self.expected_prefix(protocol) {
            assert!(body.starts_with(prefix), "\n{body}\ndoes not begin with\n{prefix}");
        }
        // A paused message is still growing.
        // A strict server gets consecutive user messages as one, so its last message can grow too.
        if is_usual && !is_paused && !is_strict {
            let prefix = body[..body.rfind(']').unwrap()].to_owned();
            self.sent.push(Sent { protocol, log_length: self.made_at, prefix });
        }
    }

    fn expected_prefix(&self, protocol: Protocol) -> Option<&str> {
        let last = self.sent.iter().rfind(|sent| sent.protocol == protocol)?;
        let since = &self.session.log[last.log_length..self.made_at];
        let holds = !since.iter().any(|record| NEW_PREFIX.contains(&&*record.kind));
        holds.then_some(&last.prefix)
    }
}
