use std::os::unix::fs::PermissionsExt;

use abide_schema::ToolOutput;
use abide_tools::{Bash, Builtins};
use serde_json::json;

use crate::harness::{Host, Session, subprocess, subprocess_directory};

async fn bash(command: &str) -> String {
    Session::new().text(&Bash::default(), json!({"command": command})).await
}

#[tokio::test]
async fn a_command_runs_in_the_sessions_directory() {
    let session = Session::new();
    let printed = session.text(&Bash::default(), json!({"command": "pwd"})).await;
    assert_eq!(printed, format!("{}\n", session.directory().display()));
}

#[tokio::test]
async fn the_model_reads_both_streams_and_how_it_ended() {
    assert_eq!(bash("echo a; echo b >&2; printf c; exit 3").await, "a\nb\nc\n[exit code 3]");
    assert_eq!(bash("true").await, "[no output]");
    assert_eq!(bash("kill -9 $$").await, "[ended by signal 9]");
    assert!(bash("--version").await.ends_with("command not found\n[exit code 127]"));
}

#[tokio::test]
async fn a_command_that_reads_its_input_gets_none() {
    assert_eq!(
        bash("cat; read -r line; echo $?; [ -p /dev/stdin ] || echo null").await,
        "1\nnull\n"
    );
}

#[tokio::test]
async fn invalid_utf8_is_replaced() {
    assert_eq!(bash(r"printf 'a\xff\0é\xe2\x82'").await, "a\u{fffd}\0é\u{fffd}");
}

#[tokio::test]
async fn a_gigabyte_on_one_line_keeps_its_head_and_tail() {
    let text = bash("printf head; head -c 1000000000 /dev/zero; printf tail").await;
    assert!(text.len() <= ToolOutput::MAX_BYTES);
    let [head, note, tail] = text.split('\n').collect::<Vec<_>>()[..] else { panic!() };
    assert!(head.starts_with("head\0") && tail.ends_with("\0tail"));
    assert_eq!(note, format!("[{} bytes dropped]", 1_000_000_008 - head.len() - tail.len()));
}

#[tokio::test]
async fn bad_input_says_how_to_mend_it() {
    let (mut session, bash) = (Session::new(), Bash::default());
    for (input, expected) in [
        (json!({}), "missing field `command`"),
        (json!({"cmd": "ls"}), "expected `command` or `timeout_ms`"),
        (json!({"command": "ls", "timeout_ms": "soon"}), "timeout_ms: invalid type"),
        (json!({"command": "ls", "timeout_ms": -1}), "nonzero"),
        (json!({"command": "ls", "timeout_ms": u64::MAX}), "at most 3600000"),
        (json!({"command": " "}), "is empty"),
        (json!({"command": "a\0"}), "NUL"),
        (json!({"command": "a".repeat(200_000)}), "Write it to a file"),
    ] {
        session.refuses(&bash, input, expected).await;
    }
    session.profile.setup.directory = Some(session.path("gone"));
    session.refuses(&bash, json!({"command": "ls"}), "gone: No such file").await;
    session.profile.setup.directory = None;
    session.refuses(&bash, json!({"command": "ls"}), "no directory").await;
}

#[tokio::test]
async fn secrets_stay_out_of_the_environment() {
    let session = Session::new();
    let secrets = [
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_CUSTOM_HEADERS",
        "OPENAI_API_KEY",
        "ABIDE_TOKEN",
        "ABIDE_DB",
        "OURS",
    ];
    let mut process = subprocess("bash::saves_its_environment", session.directory());
    process.envs(secrets.map(|name| (name, "hunter2"))).env("PLAIN", "kept");
    assert!(process.status().await.unwrap().success());
    let environment = session.get("environment");
    assert!(environment.contains("PLAIN=kept") && !environment.contains("hunter2"));
}

#[tokio::test]
#[ignore = "a subprocess of another test"]
async fn saves_its_environment() {
    let Some(directory) = subprocess_directory() else { return };
    let tools = Builtins::new().secret("OURS").tools();
    let session = Session::at(directory, Host::default());
    session.text(&tools[0], json!({"command": "env > environment"})).await;
}

#[tokio::test]
async fn only_a_command_that_exits_with_0_is_successful() {
    for (command, unsuccessful) in [("true", false), ("exit 1", true), ("kill -9 $$", true)] {
        let output = Session::new().call(&Bash::default(), json!({"command": command})).await;
        assert_eq!(output.unwrap().unsuccessful, unsuccessful, "{command}");
    }
}

#[tokio::test]
async fn the_users_editors_pagers_and_password_prompts_never_start() {
    let session = Session::new();
    let waits = session.path("waits");
    session
        .put("waits", format!("#!/bin/sh\necho \"$@\" >> {}\n", session.path("started").display()));
    std::fs::set_permissions(&waits, PermissionsExt::from_mode(0o755)).unwrap();
    let names = ["EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "PAGER", "SSH_ASKPASS"];
    let mut process = subprocess("bash::runs_what_would_wait", session.directory());
    assert!(process.envs(names.map(|name| (name, &waits))).status().await.unwrap().success());
    assert!(!session.path("started").exists(), "{}", session.get("started"));
    let printed = session.get("printed");
    assert_eq!(printed.matches("There is no editor here").count(), 2, "{printed}");
    assert!(printed.contains("terminal prompts disabled"), "{printed}");
}

#[tokio::test]
#[ignore = "a subprocess of another test"]
async fn runs_what_would_wait() {
    let Some(directory) = subprocess_directory() else { return };
    let command = r#"
        git init -q . && git config user.name A && git config user.email a@example.test
        git config core.editor "$PWD/waits" && git config core.askPass "$PWD/waits"
        git commit -q --allow-empty -m one && git commit -q --allow-empty --amend
        git rebase -q -i --root
        printf 'protocol=https\nhost=example.test\n' | git -c credential.helper= credential fill
        $EDITOR f; $VISUAL f; echo | $PAGER
        if command -v vim; then vim f; fi"#;
    let session = Session::at(directory, Host::default());
    session.put("printed", session.text(&Bash::default(), json!({"command": command})).await);
}
