//! `--continue`, `--run`, a bare `resume`, and a configuration that has gone.

use std::sync::{Arc, Barrier};

use crate::harness::*;

fn run(home: &Home, model: &Model, args: &[&str]) -> Finished {
    home.abide(&[&["run", "--model", "openai-chat/m", "--base-url", &model.url], args].concat())
}

#[test]
fn continue_takes_the_session_that_was_last_active_in_this_directory() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Hi")).unwrap());
    home.abide(&["run", "--continue", "Go"]).exits(2, &["no session to continue"]);
    home.write("../other/file", "");
    for args in [
        &["--session=a"][..],
        &["--session=b"],
        &["--session=a"],
        &["--session=c", "--dir=../other"],
    ] {
        run(&home, &model, &[args, &["Go"]].concat()).ok();
    }

    let report = home.abide(&["run", "--continue", "--json", "More"]).ok().json();

    assert_eq!(report["session"], "a");
    assert_eq!(model.received().pop().unwrap().texts("user"), ["Go", "Go", "More"]);
}

#[test]
fn a_bare_resume_runs_its_sessions_at_once_and_shows_them_in_turn() {
    let home = Home::new();
    let all_asking = Arc::new(Barrier::new(3));
    let model = Model::start(move |request| match request.texts("tool").pop() {
        None => Reply::bash(&format!("echo {}", request.texts("user")[0])),
        Some(result) => {
            let all_asking = all_asking.clone();
            Reply::text("It is ").and_wait(move || _ = all_asking.wait()).and_text(result.trim())
        }
    })
    .unwrap();
    for name in ["a", "b", "c"] {
        let report = run(&home, &model, &["--json", "--session", name, name]).exits(4, &[]).json();
        home.abide(&["approve", report["requests"][0]["id"].as_str().unwrap()]).ok();
    }

    assert_eq!(home.abide(&["resume"]).ok().stdout, "It is a\nIt is b\nIt is c\n");
}

#[test]
fn a_remembered_configuration_that_is_gone_can_be_replaced_or_dropped() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Hi")).unwrap());
    home.write("own.toml", "");
    home.prompt(&model, &["--config", "own.toml", "Go"]).ok();
    std::fs::remove_file(home.path("work/own.toml")).unwrap();

    home.prompt(&model, &["Again"])
        .exits(2, &["own.toml, which is gone", "--config FILE", "--config \"\""]);
    home.prompt(&model, &["--config", "", "Again"]).ok();
    home.prompt(&model, &["And again"]).ok();
}
