//! `[[guards]]`.

use serde_json::{Value, json};

use crate::harness::*;

/// A home whose guard is this shell script.
fn guarded(on: &str, script: &str) -> Home {
    let home = Home::new();
    home.configure(format!(
        "[[guards]]\non = '{on}'\ntool = 'bash'\ncommand = 'sh'\nargs = ['-c', '''{script}''']"
    ));
    home
}

/// What the model is told of `command`.
fn told(home: &Home, command: &str) -> String {
    let model = Model::script([Reply::bash(command), Reply::text("Ok.")]).unwrap();
    home.prompt(&model, &["--allow", "bash", "Go"]).ok();
    model.received()[1].texts("tool")[0].to_owned()
}

#[test]
fn a_guard_reads_the_call_in_the_configurations_folder_and_passes_it_with_0() {
    let home = guarded("before-call", "cat > seen.json");
    assert_eq!(told(&home, "echo '$(hi)'"), "$(hi)\n");
    let seen = std::fs::read(home.path(".config/abide/seen.json")).unwrap();
    let expected = json!({
        "session": "s1", "tenant": null, "attributes": {},
        "tool": "bash", "input": { "command": "echo '$(hi)'" },
    });
    assert_eq!(serde_json::from_slice::<Value>(&seen).unwrap(), expected);
}

#[test]
fn anything_but_a_pass_keeps_the_call_from_running() {
    for (script, cause) in [
        ("echo Not today >&2; exit 2", "not run: Not today"),
        (r#"echo '{"verdict": "deny", "reason": "No"}' "#, "not run: No"),
        (r#"printf '\357\273\277{"verdict": "deny", "reason": "No"}\r\n' "#, "not run: No"),
        ("exit 1", "exit status: 1"),
        ("kill -9 $$", "signal"),
        ("echo yes", "no valid answer"),
        (r#"echo '{"verdikt": "deny"}' "#, "no valid answer"),
        ("exec no-such-program", "127"),
    ] {
        let home = guarded("before-call", script);
        let told = told(&home, "echo ran > file");
        assert!(told.contains(cause) && home.read("file").is_empty(), "{script}: {told}");
    }
}

#[test]
fn a_guard_can_ask_about_a_tool_that_is_allowed() {
    let home = guarded("before-call", r#"echo '{"verdict": "ask", "reason": "It is Friday"}' "#);
    let model = Model::script([Reply::bash("true")]).unwrap();
    home.prompt(&model, &["--allow", "bash", "Go"]).exits(4, &["It is Friday"]);
}

#[test]
fn a_guard_rewrites_or_withholds_a_result() {
    for (script, expected) in [
        ("true", "4111\n"),
        (r#"grep -q '"output":"4111' && echo '{"output": "[card]"}' "#, "[card]"),
        ("echo A card >&2; exit 2", "withheld: A card"),
        ("cat; exit 1", "withheld: a guard could not check it."),
    ] {
        let home = guarded("after-call", script);
        let told = told(&home, "echo $((4110 + 1))");
        assert!(told.ends_with(expected), "{script}: {told}");
        assert_eq!(json!(home.events("s1")).to_string().contains("4111\\n"), script == "true");
    }
}

#[test]
fn a_tool_can_be_kept_from_being_allowed_for_the_session() {
    let home = Home::new();
    home.configure("[limits]\napprove_each_call = ['bash']");
    home.prompt(&Model::script([Reply::bash("true")]).unwrap(), &["Go"]).exits(4, &[]);
    let requests = home.abide(&["requests", "--json"]).json();
    let id = requests[0]["id"].as_str().unwrap();
    home.abide(&["approve", id, "--always"]).exits(2, &["cannot be allowed for the session"]);
    home.abide(&["approve", id]).ok();
}
