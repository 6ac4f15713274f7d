//! The phases of a run: two that measure, one of faults, and the checks over all three.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    sync::PoisonError,
    thread,
    time::{Duration, Instant, SystemTime},
};

use abide_domain::ports::StoreError;
use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::Signal;

use super::{
    audit::{self, Acknowledged},
    clients::Clients,
    ledger::{self, Entry},
    nodes::{LEASE, Node, Site},
    report,
    script::{self, BUSY, Gate, HELD},
};
use crate::{
    crash::{check, model::Model, script::EFFECTS},
    postgres::Cluster,
};

/// What has not happened after this long never will.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(180);
const NODES: usize = 3;
/// The time between new sessions, without faults and with them.
const QUICK_PACE: Duration = Duration::from_millis(30);
const SLOW_PACE: Duration = Duration::from_millis(150);

pub(super) struct Trial<'a> {
    // First, so that the nodes end before their database.
    nodes: Vec<Node>,
    started: usize,
    site: Site<'a>,
    database: Cluster,
    model: Model,
    gate: Gate,
    random: fastrand::Rng,
    sessions: u32,
    sent: Vec<Acknowledged>,
}

/// How far the ledger and the logs had come.
struct Mark {
    entries: usize,
    losses: [usize; 3],
}

impl<'a> Trial<'a> {
    pub(super) fn start(
        binary: &'a Path,
        folder: &'a Path,
        sessions: u32,
        seed: u64,
    ) -> Result<Self> {
        let database = Cluster::create()?;
        let gate = Gate::default();
        let shared = gate.clone();
        let model = Model::start(move |request| script::reply(request, shared.clone()))?;
        let site = Site { binary, folder, database: database.url(), model: model.url.clone() };
        // They start together on an empty database, and so race to migrate it.
        let nodes = thread::scope(|scope| {
            let site = &site;
            let starts = Vec::from_iter((0..NODES).map(|n| scope.spawn(move || site.start(n))));
            starts.into_iter().map(join).collect::<Result<_>>()
        })?;
        ledger::install(&database)?;
        let random = fastrand::Rng::with_seed(seed);
        let sent = Vec::new();
        Ok(Self { nodes, started: NODES, site, database, model, gate, random, sessions, sent })
    }

    pub(super) fn play(mut self) -> Result<()> {
        self.through_one_node()?;
        self.one_kill()?;
        self.faults()?;

        println!("checks, over all phases");
        let effects = fs::read_to_string(self.site.folder.join(EFFECTS))?;
        audit::sessions(&self.database.url(), &self.sent, &effects)?;
        let requests = self.model.received();
        check::requests(&requests)?;
        report(requests.len(), "requests with a valid history");
        report(ledger::check(&ledger::read(&self.database)?)?, "writes under a claim, none stale");
        report("verify", self.site.verify()?.trim());
        self.nodes.iter_mut().try_for_each(Node::check_alive)
    }

    fn through_one_node(&mut self) -> Result<()> {
        println!("no faults, and one node gets every request");
        let mark = self.mark()?;
        let clients = Clients::default();
        clients.urls().push(self.nodes[0].url.clone());
        clients.send(&self.plan("alone", &[HELD]), &[HELD], QUICK_PACE)?;
        self.await_rest()?;
        self.report_since(&mark, "take").map(drop)
    }

    /// Kills a node while every session is in the middle of a response.
    fn one_kill(&mut self) -> Result<()> {
        println!("no faults, and the nodes get requests in turn");
        let gate = self.gate.clone();
        let closed = gate.write().unwrap_or_else(PoisonError::into_inner);
        let mark = self.mark()?;
        let clients = self.clients();
        clients.send(&self.plan("held", &[HELD]), &[HELD], QUICK_PACE)?;
        self.await_count("abide.session_execution", self.sessions)?;
        let takes = self.report_since(&mark, "take")?;

        println!("one node is killed, with a lease of {LEASE:?}");
        let mark = self.mark()?;
        let mut victim = self.nodes.remove(0);
        let holders = takes.iter().filter(|entry| entry.deed.starts_with("take"));
        let mut orphans = BTreeMap::from_iter(holders.map(|entry| (&entry.session, &entry.node)));
        orphans.retain(|_, holder| **holder == victim.name);
        let killed = SystemTime::UNIX_EPOCH.elapsed()?;
        victim.signal(Signal::KILL)?;
        // Asking the database sooner would only take time from the nodes.
        thread::sleep(LEASE * 2);
        let recovered = "(SELECT DISTINCT session_id FROM abide.session_recovery) AS recovered";
        self.await_count(recovered, orphans.len().try_into()?)?;
        drop(closed);
        self.await_rest()?;

        let entries = self.report_since(&mark, "takeover")?;
        let delay = |session: &&String| {
            let mut steps = entries.iter().filter(|it| it.deed == "step.started");
            let step = steps.find(|it| it.session == **session && it.node != victim.name);
            let step = step.with_context(|| format!("no other node went on with {session}"))?;
            Ok(Duration::from_millis(step.time).saturating_sub(killed))
        };
        let mut delays: Vec<_> = orphans.keys().map(delay).collect::<Result<_>>()?;
        delays.sort();
        let last = delays.last().context("the killed node had no session")?;
        report(format!("{:.2?}", delays[delays.len() / 2]), "until the median one's next step");
        report(format!("{last:.2?}"), "until the last one's next step (target: 4s)");
        self.add_node()
    }

    fn faults(&mut self) -> Result<()> {
        println!("kills, pauses and restarts");
        let mark = self.mark()?;
        let clients = self.clients();
        let sessions = self.plan("busy", &BUSY);
        let mut rounds = 0;
        thread::scope(|scope| {
            let sending = scope.spawn(|| clients.send(&sessions, &BUSY, SLOW_PACE));
            while rounds == 0 || !sending.is_finished() {
                self.round_of_faults(&clients)?;
                rounds += 1;
            }
            join(sending)
        })?;
        self.await_rest()?;
        report(rounds, "times each: a SIGKILL, a SIGSTOP past the lease, a crash of PostgreSQL");
        report(clients.repeats(), "requests that a client had to repeat");
        self.report_since(&mark, "takeover")?;
        let [.., fenced] = self.losses()?;
        ensure!(fenced > mark.losses[2], "no pause has cost a node a claim: run more sessions");
        Ok(())
    }

    /// The gaps are shorter than the lease, so a fault can hit the recovery from the one before.
    fn round_of_faults(&mut self, clients: &Clients) -> Result<()> {
        self.linger(Duration::from_secs(2));
        let victim = self.random.usize(..NODES);
        let mut victim = self.nodes.remove(victim);
        // Its port is about to be free for any program.
        clients.urls().retain(|url| *url != victim.url);
        victim.signal(Signal::KILL)?;
        self.add_node()?;
        *clients.urls() = self.urls();

        self.linger(Duration::from_secs(1));
        let sleeper = self.random.usize(..NODES);
        self.nodes[sleeper].signal(Signal::STOP)?;
        self.linger(LEASE + Duration::from_secs(1));
        self.nodes[sleeper].signal(Signal::CONT)?;

        self.linger(Duration::from_secs(1));
        self.database.restart()
    }

    /// Waits this long, and up to two seconds more.
    fn linger(&mut self, least: Duration) {
        thread::sleep(least + Duration::from_millis(self.random.u64(..2000)));
    }

    fn add_node(&mut self) -> Result<()> {
        self.nodes.push(self.site.start(self.started)?);
        self.started += 1;
        Ok(())
    }

    fn urls(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.url.clone()).collect()
    }

    fn clients(&self) -> Clients {
        let clients = Clients::default();
        *clients.urls() = self.urls();
        clients
    }

    /// Names a phase's sessions, and notes what each must hold in the end.
    fn plan(&mut self, phase: &str, prompts: &'static [&'static str]) -> Vec<String> {
        let sessions = Vec::from_iter((0..self.sessions).map(|n| format!("{phase}-{n}")));
        self.sent.extend(sessions.iter().map(|id| (id.clone(), prompts)));
        sessions
    }

    fn await_rest(&self) -> Result<()> {
        self.await_count("abide.session WHERE status = 'idle'", self.sent.len().try_into()?)
    }

    fn await_count(&self, rows: &str, wanted: u32) -> Result<()> {
        let start = Instant::now();
        let sql = format!("SELECT count(*) FROM {rows}");
        loop {
            let count: u32 = self.database.query(&sql)?.trim().parse()?;
            if count >= wanted {
                return Ok(());
            }
            ensure!(start.elapsed() < TIME_LIMIT, "`{sql}` stays at {count}, short of {wanted}");
            thread::sleep(Duration::from_millis(500));
        }
    }

    /// How often nodes have read a session in vain, lost the race to take it, and lost their claim.
    fn losses(&self) -> Result<[usize; 3]> {
        let [refused, fenced] = [StoreError::Claimed, StoreError::Fenced].map(|it| it.to_string());
        self.site.logged(["the session is claimed already", &refused, &fenced])
    }

    fn mark(&self) -> Result<Mark> {
        Ok(Mark { entries: ledger::read(&self.database)?.len(), losses: self.losses()? })
    }

    /// Says how the nodes have shared `deed` and what they have lost to each other. Returns the
    /// new entries.
    fn report_since(&self, mark: &Mark, deed: &str) -> Result<Vec<Entry>> {
        let entries = ledger::read(&self.database)?.split_off(mark.entries);
        let (total, shares) = ledger::shares(&entries, deed);
        report(total, &format!("{deed}s: {shares}"));
        let [read, refused, fenced] = self.losses()?;
        report(read - mark.losses[0], "sessions read in vain, for another node had the claim");
        report(refused - mark.losses[1], "takes refused, for another node was faster");
        report(fenced - mark.losses[2], "former owners fenced out");
        Ok(entries)
    }
}

fn join<T>(thread: thread::ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("a thread panicked"))?
}
