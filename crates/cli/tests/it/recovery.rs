//! Kills, signals and interrupts.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

/// Leaves a mark, names a grandchild, and waits for it.
const SLOW: &str = "echo once >> effects; sleep 600 & echo $! > pid; wait";

/// Starts a run, and returns it with the process id of its command's child. The lease is longer
/// than any test, so nothing here can have waited for it.
fn mid_command(home: &Home, model: &Model) -> (Running, String) {
    let args = ["--allow", "bash", "--lease", "1h", "Go"];
    let running = Running::start(&mut home.prompt_command(model, &args));
    eventually("the command runs", || home.read("pid").ends_with('\n'));
    (running, home.read("pid").trim().to_owned())
}

fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

fn kill_mid_command(home: &Home, model: &Model) {
    let (running, pid) = mid_command(home, model);
    assert!(is_running(&pid));
    running.signal(Signal::KILL);
    assert_eq!(running.finish().code, None);
    eventually("the command's tree ends", || !is_running(&pid));
}

#[test]
fn after_kill_9_the_command_is_not_run_again_and_the_model_is_told() {
    let (home, model) =
        (Home::new(), Model::script([Reply::bash(SLOW), Reply::text("Checked.")]).unwrap());
    kill_mid_command(&home, &model);

    assert_eq!(home.abide(&["resume"]).exits(0, &["Recovering"]).stdout, "Checked.\n");
    assert_eq!(home.read("effects"), "once\n");
    let request = &model.received()[1];
    assert_eq!(request.history_fault(), None);
    assert!(request.texts("tool")[0].contains("may or may not have taken effect"), "{request:?}");
    home.abide(&["verify"]).ok();
}

#[test]
fn two_resumes_at_once_make_one_continuation() {
    let (home, (hold, wait)) = (Home::new(), gate());
    let replies = [Reply::bash(SLOW), Reply::default().and_wait(wait).and_text("Checked.")];
    let model = Model::script(replies).unwrap();
    kill_mid_command(&home, &model);

    let both = [(); 2].map(|()| Running::start(&mut home.command(&["resume"])));
    eventually("both have the session", || {
        both.iter().all(|it| it.stderr().contains("Session s1"))
    });
    drop(hold);
    for resume in both {
        resume.finish().ok();
    }
    assert_eq!(model.received().len(), 2);
    assert_eq!(
        (home.count("s1", "recovery.planned"), home.count("s1", "recovery.continued")),
        (1, 1)
    );
}

#[test]
fn a_bare_resume_keeps_to_its_directory() {
    let (home, model) =
        (Home::new(), Model::script([Reply::bash(SLOW), Reply::text("Checked.")]).unwrap());
    kill_mid_command(&home, &model);
    let from_home = |args| Running::start(home.command(args).current_dir(home.path(""))).finish();

    from_home(&["resume"]).exits(0, &["--all"]);
    assert_eq!(model.received().len(), 1);
    assert_eq!(from_home(&["resume", "--all"]).ok().stdout, "Checked.\n");
}

#[test]
fn no_session_holds_up_the_others_in_a_bare_resume() {
    let (home, broken) = (Home::new(), Model::script([Reply::bash("true")]).unwrap());
    let replies = [Reply::bash("true"), Reply::bash("true"), Reply::text("Done.")];
    let model = Model::script(replies).unwrap();
    for (session, url) in [("asks", &model.url), ("fails", &broken.url), ("works", &model.url)] {
        let options = ["--session", session, "--model", "openai-chat/m", "--base-url", url];
        home.abide(&[&["run", "Go"][..], &options].concat()).exits(4, &[]);
    }
    for session in ["fails", "works"] {
        let requests = home.abide(&["requests", session, "--json"]).json();
        home.abide(&["approve", requests[0]["id"].as_str().unwrap()]).ok();
    }

    let resumed = home.abide(&["resume", "--json"]).exits(1, &[]).stdout;
    let reports = resumed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let ends = Vec::from_iter(reports.map(|it| json!([it["session"], it["status"]])));
    assert_eq!(json!(ends), json!([["fails", "failed"], ["works", "idle"], ["asks", "waiting"]]));
}

#[test]
fn ctrl_c_and_an_interrupt_from_elsewhere_stop_the_work_for_good() {
    let ways: [fn(&Home, &Running); 2] = [
        |_, running| running.signal(Signal::INT),
        |home, _| drop(home.abide(&["interrupt", "s1"]).exits(0, &["idle"])),
    ];
    for interrupt in ways {
        let (home, model) = (Home::new(), Model::script([Reply::bash(SLOW)]).unwrap());
        let (running, pid) = mid_command(&home, &model);
        interrupt(&home, &running);
        running.finish().exits(130, &["interrupted"]);
        assert!(!is_running(&pid));
        home.abide(&["resume"]).exits(0, &["no unfinished work"]);
    }
}

#[test]
fn interrupting_a_session_whose_owner_died_settles_it_without_a_request() {
    let (home, model) = (Home::new(), Model::script([Reply::bash(SLOW)]).unwrap());
    kill_mid_command(&home, &model);
    assert_eq!(home.abide(&["interrupt", "s1", "--json"]).ok().json()["status"], "idle");
    assert_eq!(model.received().len(), 1);
}

#[test]
fn sigterm_leaves_the_session_recoverable() {
    let (home, model) =
        (Home::new(), Model::script([Reply::bash(SLOW), Reply::text("Checked.")]).unwrap());
    let (running, pid) = mid_command(&home, &model);
    running.signal(Signal::TERM);
    running.finish().exits(143, &["abide resume s1"]);
    assert!(!is_running(&pid));

    assert_eq!(home.abide(&["resume"]).ok().stdout, "Checked.\n");
    assert_eq!(home.read("effects"), "once\n");
}

#[test]
fn the_demo_survives_its_kill_and_leaves_nothing_behind() {
    let home = Home::new();
    let demo =
        Running::start(home.command(&["demo"]).env("TMPDIR", home.path("work"))).finish().ok();
    for line in ["kill -9", "may or may not", "Order 7 is paid.", "ok  the ledger has 1 charge"] {
        assert!(demo.stdout.contains(line), "{demo:#?}");
    }
    assert_eq!(demo.stderr, "");
    assert_eq!(home.path("work").read_dir().unwrap().count(), 0);
    assert!(!home.database().exists());
}
