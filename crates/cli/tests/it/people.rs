//! Approvals and questions, across processes.

use serde_json::json;

use crate::harness::*;

fn pending(home: &Home) -> Vec<String> {
    let requests = home.abide(&["requests", "--json"]).ok().json();
    requests.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn two_gated_calls_and_a_free_one_survive_a_restart_and_answers_in_reverse_order() {
    let home = Home::new();
    home.write("free", "free text");
    let calls = Reply::bash("echo a >> a")
        .and_call("read", json!({"path": "free"}))
        .and_call("bash", json!({"command": "echo b >> b"}));
    let model = Model::script([calls, Reply::text("Done.")]).unwrap();

    let waiting = home.prompt(&model, &["Go"]);
    let [first, second] = pending(&home).try_into().unwrap();
    waiting.exits(4, &[&format!("abide approve {first}"), &second, "echo a >> a", "--allow bash"]);
    assert_eq!(home.count("s1", "tool.success"), 1);

    home.abide(&["approve", &second]).ok();
    assert_eq!(home.read("b"), "");
    let report = home.abide(&["resume", "--json"]).exits(4, &[&first]).json();
    assert_eq!(
        (&report["status"], &report["reason"]),
        (&json!("waiting"), &json!({"type": "approval"}))
    );
    assert_eq!((home.read("a"), home.read("b")), (String::new(), "b\n".into()));

    home.abide(&["deny", &first, "--reason", "not that one"]).ok();
    assert_eq!(home.abide(&["resume"]).ok().stdout, "Done.\n");
    assert_eq!((home.read("a"), home.read("b")), (String::new(), "b\n".into()));
    let [_, last] = model.received().try_into().unwrap();
    let results = last.texts("tool");
    assert!(results[0].contains("not that one") && results[1].contains("free text"), "{results:?}");
    home.abide(&["verify"]).ok();
}

#[test]
fn the_first_answer_wins_and_says_who_gave_it() {
    let (home, model) = (Home::new(), Model::script([Reply::bash("true")]).unwrap());
    home.prompt(&model, &["Go"]).exits(4, &[]);
    let listed = &home.abide(&["requests", "s1", "--json"]).json()[0];
    assert_eq!((&listed["session"], &listed["kind"]), (&json!("s1"), &json!("approval")));
    let id = listed["id"].as_str().unwrap();

    home.abide(&["answer", id, "yes"]).exits(2, &["an approval"]);
    home.abide(&["approve", id]).ok();
    let repeated = home.abide(&["approve", id, "--by", "bob", "--json"]).ok().json();
    assert_eq!(repeated["resolution"]["by"], "ada");
    home.abide(&["deny", id]).exits(3, &["already answered"]);
}

#[test]
fn an_approval_for_the_session_covers_later_calls() {
    let replies = [Reply::bash("echo 1 >> n"), Reply::bash("echo 2 >> n"), Reply::text("Done.")];
    let (home, model) = (Home::new(), Model::script(replies).unwrap());
    home.prompt(&model, &["Go"]).exits(4, &[]);
    home.abide(&["approve", "--always", &pending(&home)[0]]).ok();
    home.abide(&["resume"]).ok();
    assert_eq!(home.read("n"), "1\n2\n");
}

#[test]
fn a_question_waits_for_its_answer() {
    let replies = [Reply::call("question", json!({"question": "Which port?"})), Reply::text("Ok.")];
    let (home, model) = (Home::new(), Model::script(replies).unwrap());
    home.prompt(&model, &["--id", "p", "Go"]).exits(4, &["Which port?", "abide answer"]);
    home.abide(&["answer", &pending(&home)[0], "8080"]).ok();
    assert_eq!(home.prompt(&model, &["--id", "p", "Go"]).ok().stdout, "Ok.\n");
    assert_eq!(model.received()[1].texts("tool"), ["8080"]);
}

#[test]
fn on_a_terminal_a_run_asks_in_place_and_hears_an_answer_from_elsewhere() {
    let replies =
        [Reply::bash("echo 1 >> n"), Reply::bash("echo 2 >> n"), Reply::text("Finished.")];
    let (home, model) = (Home::new(), Model::script(replies).unwrap());
    let mut terminal = Terminal::start(home.prompt_command(&model, &["Go"]));
    terminal.expect("echo 1 >> n").expect("Allow?").press("yes but no\n").expect("Allow?");
    assert_eq!(home.read("n"), "");
    terminal.press("y\n").expect("echo 2 >> n").expect("Allow?");
    home.abide(&["approve", &pending(&home)[0]]).ok();
    terminal.expect("Finished.");
    terminal.finish().ok();
    assert_eq!(home.read("n"), "1\n2\n");
}

#[test]
fn a_suggested_command_names_the_same_database_and_tenant() {
    let model = Model::script([Reply::call("question", json!({ "question": "Which?" }))]);
    let (home, model) = (Home::new(), model.unwrap());

    let waiting = home.prompt(&model, &["Go", "--db=my agents.db", "--tenant=acme"]);

    waiting.exits(4, &["`abide resume s1 --db 'my agents.db' --tenant acme`"]);
}
