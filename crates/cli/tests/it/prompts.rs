//! Budgets, schemas, images, web search and compaction.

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
