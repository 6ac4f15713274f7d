//! The moves of users and of bad luck, with their odds.

use std::sync::Arc;

use abide_runner::{Clock, Error, Question, Rejection, Runtime, Session, SessionId, Trust};
use futures_util::TryStreamExt;

use super::{
    client::{self, Visit, call},
    cluster::{Cluster, Process},
    waits, workers,
    world::{DELETED, World},
};
use crate::{Fault, Promise, Trigger, lock};

type UserMove = fn(&Arc<Cluster>, SessionId);
type Mishap = fn(&Arc<World>, Arc<Process>);

const USER_MOVES: &[(u64, &str, UserMove)] = &[
    (24, "user: prompt", new_prompt),
    (5, "user: exact retry", |cluster, session| {
        let number = cluster.world.number(1..6);
        cluster.spawn(client::prompt(cluster.clone(), session, number, true));
    }),
    (14, "user: answer", |cluster, id| {
        let world = cluster.world.clone();
        call(cluster, id, |runtime, session| client::answer(world, runtime, session));
    }),
    (5, "user: interrupt", |cluster, id| client::interrupt(cluster, id)),
    (2, "user: follow", |cluster, id| client::follow(cluster, id)),
    (3, "user: resume", |cluster, id| call(cluster, id, |_, it| async move { it.wake().await })),
    (3, "user: retry a failed turn", |cluster, id| {
        call(cluster, id, |_, session| async move { session.retry().await.map(drop) });
    }),
    (2, "user: cancel", |cluster, id| call(cluster, id, |_, session| cancel(session))),
    (2, "user: compact", |cluster, id| {
        call(cluster, id, |_, session| async move { session.request_compaction().await });
    }),
    (2, "user: revert", |cluster, id| {
        let world = cluster.world.clone();
        call(cluster, id, |_, session| revert(world, session));
    }),
    (1, "user: fork", |cluster, id| {
        let world = cluster.world.clone();
        call(cluster, id, |_, session| fork(world, session));
    }),
    (1, "user: delete", |cluster, id| call(cluster, id, |_, it| async move { it.delete().await })),
    (2, "user: export and import", |cluster, id| {
        let world = cluster.world.clone();
        call(cluster, id, |runtime, session| export_and_import(world, runtime, session));
    }),
    (4, "user: change the set-up or the context", |cluster, id| {
        let choice = cluster.world.number(0..8);
        call(cluster, id, move |_, session| change(session, choice));
    }),
    (1, "user: verify and rebuild", |cluster, id| {
        let world = cluster.world.clone();
        call(cluster, id, |_, session| async move {
            let finding = session.verify().await?;
            let fault = format!("in {}, {finding:?}", session.id());
            world.witness.note(Promise::Replay.demand(finding.is_none(), fault));
            session.rebuild().await
        });
    }),
];

const WAIT_MOVES: &[(u64, &str, UserMove)] = &[
    (7, "service: callback", waits::call_back),
    (2, "user: prompt for later", waits::prompt_for_later),
    (1, "user: schedule", waits::schedule),
];

const WORKER_MOVES: &[(u64, &str, UserMove)] =
    &[(3, "service: callback", waits::call_back), (1, "user: redefine", workers::redefine)];

const MISHAPS: &[(u64, &str, Mishap)] = &[
    (3, "process: crash", |_, process| process.store.crash()),
    (3, "process: crash at a commit", |world, process| {
        let fault = if world.one_in(2) { Fault::CrashBefore } else { Fault::CrashAfter };
        let commit = process.store.appends() + world.number(0..3) as usize;
        process.store.once(Trigger::Nth(commit), fault);
    }),
    (2, "process: shutdown", |world, process| {
        let grace = world.millis(0..400);
        tokio::spawn(async move {
            process.runtime.shutdown(grace).await;
            process.store.crash();
        });
    }),
    (4, "process: pause", |world, process| {
        let end = world.clock.sleep_until(world.clock.now() + world.millis(0..7000));
        process.store.pause();
        tokio::spawn(async move {
            end.await;
            process.store.heal();
        });
    }),
    (2, "store: outage", |world, process| {
        let longest = if world.one_in(4) { 200_000 } else { 5000 };
        *lock(&process.network.down_until) = world.clock.now() + world.millis(0..longest);
    }),
    (3, "clock: jump", |world, _| {
        world.clock.advance(world.millis(0..if world.one_in(2) { 6000 } else { 200_000 }));
    }),
];

pub(super) fn make_move(cluster: &Arc<Cluster>) {
    let world = &cluster.world;
    if world.one_in(2) {
        cluster.replenish();
    }
    if world.one_in(5) {
        if let Some(process) = cluster.any_owner().or_else(|| cluster.any_process()) {
            choose(world, MISHAPS)(world, process);
        }
        return;
    }
    let known = world.witness.sessions();
    let fresh = known.is_empty() || (known.len() < 3 && world.one_in(20));
    let number = known.len() as u64 + world.times(DELETED);
    let session =
        world.pick(&known).filter(|_| !fresh).or_else(|| name(world, number).parse().ok());
    if let Some(session) = session {
        let moves = if world.has_workers() && world.one_in(10) {
            WORKER_MOVES
        } else if world.has_waits() && world.one_in(5) {
            WAIT_MOVES
        } else {
            USER_MOVES
        };
        choose(world, moves)(cluster, session);
    }
}

fn name(world: &World, number: impl std::fmt::Display) -> String {
    format!("seed{}-{number}", world.seed)
}

fn choose<T: Copy>(world: &World, table: &[(u64, &'static str, T)]) -> T {
    let mut lot = world.number(0..table.iter().map(|(odds, ..)| odds).sum());
    let passed = table.iter().take_while(|(odds, ..)| {
        let beyond = lot >= *odds;
        lot = lot.saturating_sub(*odds);
        beyond
    });
    let (_, name, chosen) = table[passed.count()];
    world.count(name);
    chosen
}

fn new_prompt(cluster: &Arc<Cluster>, session: SessionId) {
    let number = cluster.world.times("user: prompt");
    let resume = !cluster.world.one_in(8);
    cluster.spawn(client::prompt(cluster.clone(), session, number, resume));
}

async fn cancel(session: Session) -> Result<(), Error> {
    match session.inbox().await?.last() {
        Some(input) => session.cancel(&input.id).await.map(drop),
        None => Ok(()),
    }
}

async fn any_message(world: &World, session: &Session) -> Result<u64, Error> {
    let message = world.pick(&session.transcript().await?).map(|message| message.seq);
    Ok(message.ok_or(Rejection::Conflict("there is no message yet".into()))?)
}

async fn revert(world: Arc<World>, session: Session) -> Result<(), Error> {
    let to = any_message(&world, &session).await?;
    if world.one_in(3) {
        return session.revert_with_files(to).await.map(drop);
    }
    session.stage_revert(to).await?;
    if world.one_in(3) { session.clear_revert().await } else { session.commit_revert().await }
}

async fn fork(world: Arc<World>, session: Session) -> Result<(), Error> {
    let at = Some(any_message(&world, &session).await?).filter(|_| world.one_in(2));
    let id = name(&world, format_args!("fork{}", world.number(0..2)));
    session.fork().at(at).id(&id).await.map(drop)
}

/// The import is over the session itself, which may be running.
async fn export_and_import(
    world: Arc<World>,
    runtime: Runtime,
    session: Session,
) -> Result<(), Error> {
    let witness = &world.witness;
    let id = session.id();
    let visit = Visit::begin(&world, id);
    let length = witness.length(id);
    let file: String = session.export().await?.try_collect().await?;
    if visit.is_over() {
        return Ok(());
    }
    witness.note(witness.check_export(id, length, &file).await.map_err(|it| it.within(id)));
    runtime.import_file(file.as_bytes(), Trust::Own).await.map(drop)
}

async fn change(session: Session, choice: u64) -> Result<(), Error> {
    match choice {
        0 => session.switch_agent(Some("brief")).await,
        1 => session.switch_model(Some("second")).await,
        2 => session.configure(|setup| setup.token_budget = Some(1500)).await,
        3 => session.synthetic("Keep it short").await,
        4 => session.record_shell("date", "Friday").await,
        5 => session.configure(|setup| setup.cost_budget_micros = Some(1500)).await,
        6 => {
            let pdf = session.prompt("Read this").pdf("a.pdf", *b"%PDF-1.7 startxref %%EOF");
            pdf.await.map(drop)
        }
        _ => session.ask(Question::new("Are you there?")).await.map(drop),
    }
}
