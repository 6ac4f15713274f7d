//! Budgets, schemas, files, images, web search and compaction.

use std::{
    fs::File,
    io::{self, Write},
    process::Stdio,
};

use serde_json::json;

use crate::harness::*;

/// One red pixel.
const PNG: &[u8] = b"\x89PNG\x0d\x0a\x1a\x0a\0\0\0\x0dIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0\
    \x90wS\xde\0\0\0\x0cIDATx\x9cc\xf8\xcf\xc0\0\0\x03\x01\x01\
    \0\xc9\xfe\x92\xef\0\0\0\0IEND\xaeB\x60\x82";

#[test]
fn a_spent_budget_parks_the_session_until_it_is_raised() {
    let replies = [Reply::call("glob", json!({"pattern": "*"})), Reply::text("Done.")];
    let (home, model) = (Home::new(), Model::script(replies).unwrap());
    let parked = home.prompt(&model, &["--token-budget", "100", "--json", "Go"]);
    let parked = parked.exits(5, &["abide resume s1 --token-budget"]).json();
    assert_eq!(parked["reason"], json!({"type": "token-budget", "budget": 100}));
    home.abide(&["resume", "s1"]).exits(5, &[]);
    assert_eq!(home.abide(&["resume", "s1", "--token-budget", "1000"]).ok().stdout, "Done.\n");
    assert_eq!(model.received()[1].texts("user"), ["Go"]);
    assert_eq!([home.count("s1", "parked"), home.count("s1", "recovery.planned")], [1, 0]);
}

#[test]
fn with_an_output_schema_only_the_valid_answer_is_printed() {
    let replies = [Reply::text("About seven."), Reply::text(r#"{"n": 7}"#)];
    let (home, model) = (Home::new(), Model::script(replies).unwrap());
    home.write("broken.json", r#"{"type": 3}"#);
    home.prompt(&model, &["--output-schema", "broken.json", "Count"]).exits(2, &["schema"]);
    home.write("schema.json", r#"{"type": "object", "required": ["n"]}"#);
    let run = home.prompt(&model, &["--output-schema", "schema.json", "Count"]);
    assert_eq!(run.ok().stdout, "{\"n\":7}\n");
}

#[test]
fn an_image_reaches_the_model_and_a_damaged_one_is_refused() {
    let (home, model) = (Home::new(), Model::script([Reply::text("Red.")]).unwrap());
    home.write("cut.png", &PNG[..30]);
    home.prompt(&model, &["--image", "cut.png", "What?"]).exits(2, &["cut.png", "PNG or JPEG"]);
    home.write("red.png", PNG);
    home.prompt(&model, &["--image", "red.png", "What?"]).ok();
    assert!(model.received()[0].body.to_string().contains("data:image/png;base64,iVBOR"));
}

#[test]
fn web_search_is_remembered_until_it_is_turned_off() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Ok.")).unwrap());
    for args in [&["--web-search", "Hi"][..], &["Hi"], &["--web-search=false", "Hi"]] {
        home.prompt(&model, args).ok();
    }
    let searches =
        model.received().into_iter().map(|it| it.body.to_string().contains("web_search"));
    assert_eq!(Vec::from_iter(searches), [true, true, false]);
}

#[test]
fn compact_replaces_history_in_requests_and_a_failure_changes_nothing() {
    let [one, two, summary, three] = ["One.", "Two.", "THE SUMMARY", "Three."].map(Reply::text);
    let model = Model::script([one, two, Reply::error(400, "no"), summary, three]).unwrap();
    let home = Home::new();
    home.prompt(&model, &["Oldest"]).ok();
    home.prompt(&model, &["Newer"]).ok();
    home.abide(&["compact", "s1"]).exits(1, &["history stays"]);
    home.abide(&["compact", "s1"]).ok();
    home.prompt(&model, &["Newest"]).ok();

    let last = model.received().pop().unwrap().body.to_string();
    assert!(last.contains("THE SUMMARY") && !last.contains("Oldest"), "{last}");
    assert!(home.abide(&["show", "s1"]).stdout.contains("Oldest"));
}

#[test]
fn a_prompt_that_is_refused_leaves_none_of_its_options() {
    let replies = [Reply::text("Hello."), Reply::bash("touch made")];
    let (home, model) = (Home::new(), Model::script(replies).unwrap());
    home.prompt(&model, &["--id", "p1", "Hi"]).ok();
    home.prompt(&model, &["--id", "p1", "--allow", "bash", "Other"]).exits(3, &["use a new id"]);
    home.prompt(&model, &["Go"]).exits(4, &["abide approve"]);
}

#[test]
fn resuming_in_a_directory_that_is_gone_names_the_way_out() {
    let (home, model) = (Home::new(), Model::script([Reply::text("Done.")]).unwrap());
    let gone = tempfile::tempdir().unwrap();
    home.prompt(&model, &["--dir", gone.path().to_str().unwrap(), "--no-resume", "Hi"]).ok();
    gone.close().unwrap();
    home.abide(&["resume", "s1"]).exits(2, &["is gone", "--dir"]);
    assert_eq!(home.abide(&["resume", "s1", "--dir", "."]).ok().stdout, "Done.\n");
}

#[test]
fn files_and_standard_input_follow_the_prompt_however_they_were_saved() {
    let (home, model) = (Home::new(), Model::script([Reply::text("Ok.")]).unwrap());
    let args = ["--id", "p", "--file", "a b.txt", "--file", "-", "Review"];
    for text in ["\tcafé\nau lait\n", "\u{feff}\tcafé\r\nau lait\r\n", "\tcafé\rau lait"] {
        home.write("a b.txt", text);
        let run = Running::feed(&mut home.prompt_command(&model, &args), text).finish().ok();
        assert_eq!(run.stderr, "");
    }
    let file = |name| format!("\n\n<file name=\"{name}\">\n\tcafé\nau lait\n</file>");
    let expected = format!("Review{}{}", file("a b.txt"), file("standard input"));
    assert_eq!(model.received()[0].texts("user"), [expected]);
}

#[test]
fn a_file_that_cannot_be_attached_is_named() {
    let (home, model) = (Home::new(), Model::script([]).unwrap());
    home.write("latin", b"caf\xe9");
    home.write("wide", b"a\0b\0");
    home.write("large", "x".repeat(3 << 20));
    let cases: &[(&[&str], &str)] = &[
        (&["--file", "none", "Hi"], "cannot read the file none"),
        (&["--file", "latin", "Hi"], "latin is not UTF-8"),
        (&["--file", "wide", "Hi"], "wide is not UTF-8"),
        (&["--file", "/dev/zero", "Hi"], "larger than the limit"),
        (&["--file", "large", "--file", "large", "Hi"], "limit"),
        (&["--file", "large", ""], "the prompt is empty"),
        (&["--file", "-", "-"], "only once"),
    ];
    for (args, cause) in cases {
        home.prompt(&model, args).exits(2, &[cause]);
    }
    assert!(!home.database().exists());
}

#[test]
fn piped_input_that_nothing_names_gets_a_warning_and_stays_unread() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Ok.")).unwrap());
    let warns = |input: Stdio| {
        let run = Running::start(home.prompt_command(&model, &["Hi"]).stdin(input)).finish();
        run.ok().stderr.contains("add `--file -`")
    };
    let (reader, mut writer) = io::pipe().unwrap();
    let pipe = || Stdio::from(reader.try_clone().unwrap());
    assert!(warns(pipe()), "its writer may only be slow");
    writer.write_all(b"a diff").unwrap();
    drop(writer);
    assert!(warns(pipe()));
    assert_eq!(io::read_to_string(&reader).unwrap(), "a diff");
    assert!(!warns(pipe()) && !warns(Stdio::null()));
    home.write("diff", "a diff");
    assert!(warns(File::open(home.path("work/diff")).unwrap().into()));
}

#[test]
fn estimated_usage_is_called_so() {
    let reply = |_: &Received| Reply::call("glob", json!({"pattern": "*"})).without_usage();
    let (home, model) = (Home::new(), Model::start(reply).unwrap());
    let run = home.prompt(&model, &["--token-budget", "5000", "Go"]).exits(5, &["estimated)"]);
    assert_eq!(run.stderr.matches("count an estimate").count(), 1);
    assert!(home.abide(&["show", "s1"]).ok().stdout.contains("estimated)"));
}

#[test]
fn progress_shows_mended_arguments_and_why_the_model_is_asked_again() {
    let replies = [Reply::call("read", json!({"path": 7})), Reply::text(""), Reply::text("Done.")];
    let (home, model) = (Home::new(), Model::script(replies).unwrap());
    home.prompt(&model, &["Go"]).exits(0, &["● read 7\n", "Asking again: Your reply was empty"]);
}
