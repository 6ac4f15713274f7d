//! `--sandbox`. The tools' own tests have what it confines.

use abide_tools::{Sandbox, SandboxError};
use serde_json::json;

use crate::harness::*;

fn is_enforced(home: &Home) -> bool {
    !matches!(Sandbox::new().check(&home.path("work")), Err(SandboxError::Unsupported))
}

fn request(home: &Home) -> String {
    home.abide(&["requests", "--json"]).ok().json()[0]["id"].as_str().unwrap().to_owned()
}

#[test]
fn commands_run_unasked_and_cannot_read_what_is_abides_or_secret() {
    let home = Home::new();
    home.configure("rules = [{tool = 'bash', pattern = 'rm *', action = 'deny'}] # SECRET");
    home.write("../.ssh/id", "SECRET");
    home.write("../.local/share/abide/token", "SECRET");
    let files =
        "~/.ssh/id ~/.config/abide/config.toml ~/.local/share/abide/token ../a.db ../a.db-wal";
    let calls = Reply::bash(&format!("touch made; echo $OTHER_KEY; cat {files}"))
        .and_call("bash", json!({"command": "rm made"}));
    let model = Model::script([
        calls,
        Reply::text("Done."),
        Reply::bash("touch ../out"),
        Reply::text("No."),
    ])
    .unwrap();
    let run = |args: &[&str]| {
        let mut command = home.prompt_command(&model, args);
        Running::start(command.env("ABIDE_DB", home.path("a.db")).env("OTHER_KEY", "SECRET"))
            .finish()
    };
    if !is_enforced(&home) {
        return drop(run(&["--sandbox", "Go"]).exits(4, &["lacks Landlock"]));
    }

    run(&["--sandbox", "Go"]).ok();
    run(&["It is remembered"]).ok();

    let last = model.received().pop().unwrap();
    let [read, removed, outside] = last.texts("tool").try_into().unwrap();
    assert!(read.matches("Permission denied").count() == 5 && !read.contains("SECRET"), "{read}");
    assert!(removed.contains("a rule forbids") && home.path("work/made").exists());
    assert!(outside.contains("ran in a sandbox") && !home.path("out").exists());
}

#[test]
fn a_person_approves_each_command_that_leaves_the_sandbox() {
    let home = Home::new();
    home.configure("[sandbox]\nenabled = true");
    let outside =
        || Reply::call("bash", json!({"command": "echo x >> ../out", "outside_sandbox": true}));
    let model = Model::script([outside(), outside(), Reply::text("Done.")]).unwrap();

    home.prompt(&model, &["--allow", "bash", "Go"]).exits(4, &["outside the sandbox"]);
    home.abide(&["approve", &request(&home), "--always"]).exits(2, &["allow or deny this call"]);
    assert_eq!(home.read("../out"), "");
    home.abide(&["approve", &request(&home), "--run"]).exits(4, &["outside the sandbox"]);
    home.abide(&["deny", &request(&home), "--run"]).ok();

    assert_eq!(home.read("../out"), "x\n");
}

#[test]
fn a_directory_that_holds_the_database_is_not_sandboxed_in_silence() {
    let (home, model) = (Home::new(), Model::script([Reply::bash("touch made")]).unwrap());

    home.prompt(&model, &["--sandbox", "--db", "a.db", "Go"])
        .exits(4, &["warning", "a.db must stay hidden", "needs approval"]);

    assert!(!home.path("work/made").exists());
}
