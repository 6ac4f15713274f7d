//! Fallback models, cost, the exact request, PDFs and imported messages.

use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

const PRICE: &str = "price = { input = 2, output = 10 }";
const PDF: &str = "%PDF-1.7\n\0\nstartxref\n%%EOF\n";

#[test]
fn a_fallback_on_another_server_answers_and_is_priced_as_itself() {
    let home = Home::new();
    let first = Model::start(|_| Reply::error(529, "Overloaded")).unwrap();
    let spare = Model::script([Reply::text("Ok.")]).unwrap();
    home.configure(format!(
        "[providers.spare]\nprotocol = 'openai-chat'\nbase_url = '{}'\n\
         [models.'openai-chat/m']\nfallback = ['spare/n']\n[models.'spare/n']\n{PRICE}",
        spare.url
    ));
    home.prompt(&first, &["Hi"]).exits(0, &["Asking openai-chat/n", "Overloaded"]);
    assert_eq!((first.received().len(), spare.received().len()), (1, 1));
    assert!(home.abide(&["show", "s1"]).ok().stdout.contains("openai-chat/n, 110 tokens, $0.0003"));
    assert!(home.abide(&["sessions"]).ok().stdout.contains("$0.0003"));
}

#[test]
fn a_budget_of_money_needs_a_price_and_parks_the_session() {
    let home = Home::new();
    let model = Model::script([Reply::call("glob", json!({ "pattern": "*" })), Reply::text("Ok.")])
        .unwrap();
    home.prompt(&model, &["--cost-budget", "0.0003", "Hi"]).exits(2, &["price of openai-chat/m"]);
    home.configure(format!("[models.'openai-chat/m']\n{PRICE}"));
    home.prompt(&model, &["--cost-budget", "0.0003", "Hi"])
        .exits(5, &["$0.0003 is spent", "--cost-budget"]);
    home.abide(&["resume", "s1", "--cost-budget", "1"]).ok();
}

#[test]
fn an_unknown_cost_says_so() {
    let home = Home::new();
    home.prompt(&Model::script([Reply::text("Ok.")]).unwrap(), &["Hi"]).ok();
    assert!(home.abide(&["show", "s1"]).ok().stdout.contains("110 tokens, cost unknown"));
    assert!(home.abide(&["sessions"]).ok().stdout.contains("unknown"));
}

#[test]
fn the_next_request_is_the_one_that_is_then_sent_and_recorded() {
    let home = Home::new();
    let model = Model::start(|_| Reply::text("Ok.")).unwrap();
    home.prompt(&model, &["Hi"]).ok();
    let events = home.events("s1");
    assert!(home.abide(&["next-request", "s1"]).ok().stdout.contains("(your next prompt)"));
    let shown = home.abide(&["next-request", "s1", "Grüße"]).ok().stdout;
    assert_eq!(home.events("s1"), events);

    let mut command = home.prompt_command(&model, &["Grüße"]);
    Running::start(command.env("ABIDE_RECORD_REQUESTS", home.path("sent"))).finish().ok();
    let [file] = Vec::from_iter(fs::read_dir(home.path("sent/s1")).unwrap()).try_into().unwrap();
    assert_eq!(fs::read_to_string(file.unwrap().path()).unwrap(), shown.trim_end());
    assert_eq!(serde_json::from_str::<Value>(&shown).unwrap(), model.received()[1].body);
}

#[test]
fn a_pdf_that_the_model_refuses_gives_way_to_a_note() {
    let home = Home::new();
    home.write("terms.pdf", PDF);
    home.write("half.pdf", &PDF[..12]);
    let read = Reply::call("read", json!({ "path": "terms.pdf" }));
    let model =
        Model::script([read, Reply::error(500, "unsupported content[].type"), Reply::text("Ok.")])
            .unwrap();
    home.prompt(&model, &["--file", "half.pdf", "Hi"]).exits(2, &["half.pdf", "cut off"]);
    home.prompt(&model, &["--file", "terms.pdf", "Hi"]).exits(0, &["without the PDF"]);

    let counts = model.received().into_iter().map(|request| {
        let body = request.body.to_string();
        (body.matches("data:application/pdf").count(), body.matches("is left out").count())
    });
    assert_eq!(Vec::from_iter(counts), [(1, 0), (2, 0), (1, 1)]);
}

#[test]
fn a_list_of_chat_messages_is_imported_and_carried_on() {
    let home = Home::new();
    let call =
        json!({ "id": "c", "type": "function", "function": { "name": "old", "arguments": "{}" } });
    let mut messages = vec![
        json!({ "role": "system", "content": "Be brief" }),
        json!({ "role": "user", "content": [{ "type": "text", "text": "Grüße" }], "name": "ann" }),
        json!({ "role": "assistant", "content": null, "tool_calls": [call] }),
    ];
    let import = |messages: &[Value]| {
        home.write("chat.json", format!("\u{feff}\r\n{:#}", json!(messages)).replace('\n', "\r\n"));
        home.abide(&["import", "chat.json", "--session", "s1"])
    };
    import(&messages).exits(2, &["messages[2]", "no tool message"]);
    import(&[json!({ "role": "robot" })]).exits(2, &["messages[0]", "robot"]);
    messages.push(json!({ "role": "tool", "tool_call_id": "c", "content": "Yes" }));
    import(&messages).ok();
    import(&messages).exits(3, &["exists"]);

    let model = Model::script([Reply::text("Ok.")]).unwrap();
    home.prompt(&model, &["Next"]).ok();
    let [request] = model.received().try_into().unwrap();
    assert_eq!(
        (&request.texts("user")[1..], request.texts("tool")),
        (&["Grüße", "Next"][..], vec!["Yes"])
    );
}
