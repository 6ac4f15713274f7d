//! However a call ends, its processes end too.
#![cfg(target_os = "linux")]

use std::{fs::File, sync::Arc, time::Duration};

use abide_domain::ports::{Presence, ToolError};
use abide_tools::Bash;
use futures_util::future::join_all;
use nix::sys::resource::{Resource, setrlimit};
use serde_json::{Value, json};

use crate::harness::{Host, Session, is_running, subprocess, subprocess_directory, until};

/// Leaves the shell and five descendants running, each harder to find or to end, and lists them.
const TREE: &str = r#"
    : > pids
    stay='echo $$ >> pids; exec sleep 300'
    sh -c "$stay" &
    sh -c "trap '' TERM; $stay" &
    (setsid sh -c "$stay" &)
    setsid env -i sh -c "$stay" &
    (set -m; env -i sh -c "$stay" &)
    until [ "$(wc -l < pids)" = 5 ]; do sleep 0.01; done
    echo $$ >> pids
    echo ready
    : > ready
    wait
"#;

fn tree() -> Value {
    json!({"command": TREE})
}

pub(crate) fn running(session: &Session) -> usize {
    session.get("pids").lines().filter(|pid| is_running(pid)).count()
}

#[tokio::test]
async fn a_background_process_does_not_hold_up_the_call() {
    let session = Session::new();
    let input = json!({"command": "sleep 300 & echo $! > pids; echo done"});
    let text = session.text(&Bash::default(), input).await;
    assert_eq!(text, "done\n[its background processes were ended]");
    assert_eq!(running(&session), 0);
}

#[tokio::test]
async fn a_process_that_left_the_session_is_ended_when_the_command_exits() {
    let session = Session::new();
    let command = "(setsid sh -c 'echo $$ > pids; exec sleep 300' >/dev/null 2>&1 &)
                   until [ -s pids ]; do sleep 0.01; done";
    let text = session.text(&Bash::default(), json!({"command": command})).await;
    assert!(text.ends_with("[its background processes were ended]"), "{text}");
    assert_eq!(running(&session), 0);
}

#[tokio::test]
async fn commands_wait_when_descriptors_are_scarce() {
    let session = Session::new();
    let mut process = subprocess("processes::runs_with_few_descriptors", session.directory());
    assert!(process.status().await.unwrap().success());
    assert_eq!(session.get("ran").lines().count(), 101);
}

#[tokio::test]
#[ignore = "a subprocess of another test"]
async fn runs_with_few_descriptors() {
    let Some(directory) = subprocess_directory() else { return };
    setrlimit(Resource::RLIMIT_NOFILE, 64, 64).unwrap();
    let (session, bash) = (Session::at(directory, Host::default()), Bash::default());
    let run = || session.text(&bash, json!({"command": "echo >> ran"}));
    assert_eq!(join_all((0..100).map(|_| run())).await, ["[no output]"; 100]);

    // Something else, such as connections, has taken all that are left.
    session.host.progress.send_replace(String::new());
    let taken = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
    let (text, ()) = tokio::join!(run(), async {
        session.progress_reaches("waiting for other commands to finish").await;
        drop(taken);
    });
    assert_eq!(text, "[no output]");
}

#[tokio::test]
async fn an_interrupt_ends_the_tree() {
    let (session, bash) = (Session::new(), Bash::default());
    let (result, ()) = tokio::join!(session.call(&bash, tree()), async {
        session.progress_reaches("ready").await;
        assert_eq!(running(&session), 6);
        session.host.cancel.cancel();
    });
    assert_eq!(result, Err(ToolError::new("ready\n[stopped before it finished]")));
    assert_eq!(running(&session), 0);
}

#[tokio::test]
async fn a_timeout_ends_the_tree() {
    let (session, bash) = (Session::new(), Bash::default());
    let expected = "ready\n[timed out after 120000 ms";
    tokio::join!(session.refuses(&bash, tree(), expected), async {
        session.progress_reaches("ready").await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_mins(2)).await;
        tokio::time::resume();
    });
    assert_eq!(running(&session), 0);
}

#[tokio::test]
async fn a_dropped_call_ends_the_tree() {
    let (session, bash) = (Session::new(), Bash::default());
    tokio::select! {
        result = session.call(&bash, tree()) => panic!("{result:?}"),
        () = session.progress_reaches("ready") => {}
    }
    until(|| running(&session) == 0).await;
}

#[tokio::test]
async fn a_command_does_not_inherit_the_lock() {
    let folder = Session::new();
    let session = Session::at(folder.directory().into(), locked(&folder.path("lock")));
    let text = session.text(&Bash::default(), json!({"command": "ls -l /proc/$$/fd; :"})).await;
    assert!(!text.contains("lock"), "{text}");
    let streams = text.lines().filter(|line| line.contains(" 1 -> ") || line.contains(" 2 -> "));
    assert_eq!(streams.count(), 2, "{text}");
}

#[tokio::test]
async fn after_kill_9_the_lock_is_free_only_once_the_tree_is_gone() {
    assert_kill_9_ends_the_tree("processes::owns_a_tree", 6).await;
}

/// Kills the subprocess `owner` once it has started that many `processes`.
pub(crate) async fn assert_kill_9_ends_the_tree(owner: &str, processes: usize) {
    // The second target is the owner's whole process group, as a terminal or a supervisor has it.
    for sign in ["", "-"] {
        let session = Session::new();
        let mut owner = subprocess(owner, session.directory());
        let mut owner = owner.process_group(0).spawn().unwrap();
        until(|| session.path("ready").exists()).await;
        assert_eq!(running(&session), processes);

        let kill = format!("kill -s KILL -- {sign}{}", owner.id().unwrap());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        owner.wait().await.unwrap();
        File::open(session.path("lock")).unwrap().lock().unwrap();
        assert_eq!(running(&session), 0);
    }
}

#[tokio::test]
#[ignore = "a subprocess of another test"]
async fn owns_a_tree() {
    let Some(directory) = subprocess_directory() else { return };
    let host = locked(&directory.join("lock"));
    Session::at(directory, host).text(&Bash::default(), tree()).await;
}

pub(crate) fn locked(path: &std::path::Path) -> Host {
    let lock = File::create(path).unwrap();
    lock.lock().unwrap();
    Host { presence: Presence::new((), Some(Arc::new(lock))), ..Host::default() }
}
