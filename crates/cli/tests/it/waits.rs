//! Sleeps, expiry, prompts for later, schedules and sub-agents.

use serde_json::json;

use crate::harness::*;

fn tool_names(request: &Received) -> Vec<&str> {
    let tools = request.body["tools"].as_array().unwrap().iter();
    tools.map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

/// Hands `deep N` on until N is 0, and then runs a command. Each answers with what it was told.
fn delegating() -> Model {
    Model::start(|request| {
        match (request.texts("tool").pop(), request.texts("user")[0].strip_prefix("deep ")) {
            (Some(result), _) => Reply::text(&format!("<{}>", result.trim())),
            (None, Some("0")) => Reply::bash("echo leaf"),
            (None, depth) => {
                let prompt = format!("deep {}", depth.unwrap().parse::<u32>().unwrap() - 1);
                Reply::call("task", json!({ "prompt": prompt }))
            }
        }
    })
    .unwrap()
}

#[test]
fn sleep_and_task_are_there_only_if_they_are_named() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Hi")).unwrap());
    home.configure("[agents.lead]\ntools = ['read', 'task']\ndescription = 'Plans the work'");

    home.prompt(&model, &["Hi"]).ok();
    home.prompt(&model, &["Hi", "--agent=lead"]).ok();
    home.prompt(&model, &["Hi", "--tool=sleep"]).ok();
    home.prompt(&model, &["Hi"]).ok();
    home.prompt(&model, &["Hi", "--tool=bash"]).exits(2, &["--tool adds sleep or task"]);

    let received = model.received();
    assert_eq!(tool_names(&received[0]).last(), Some(&"todo"));
    assert_eq!(tool_names(&received[1]), ["read", "task"]);
    assert!(received[1].body.to_string().contains("- lead: Plans the work"));
    assert_eq!(tool_names(&received[3]), ["read", "sleep", "task"]);
}

#[test]
fn run_sits_through_a_short_sleep_and_leaves_a_long_one_to_a_steering_prompt() {
    let sleeps = [
        json!({ "seconds": 0.2 }),
        json!({ "until": "soon" }),
        json!({ "until": "2999-01-01T00:00:00Z" }),
    ];
    let replies =
        sleeps.map(|input| Reply::call("sleep", input)).into_iter().chain([Reply::text("Awake")]);
    let (home, model) = (Home::new(), Model::script(replies).unwrap());

    let left =
        home.prompt(&model, &["Wait", "--tool=sleep", "--json"]).exits(4, &["sleeping until 299"]);
    assert_eq!(left.json()["wakesAt"], 32_472_144_000_000_i64);
    assert_eq!(home.prompt(&model, &["Urgent"]).ok().stdout, "Awake\n");

    let received = model.received();
    let told = received[3].texts("tool");
    assert!(
        told[0] == "The wait is over." && told[1].contains("RFC 3339") && told[2].contains("early"),
        "{told:?}"
    );
}

#[test]
fn an_approval_expires_and_the_model_is_told() {
    let (home, model) =
        (Home::new(), Model::script([Reply::bash("touch x"), Reply::text("No")]).unwrap());
    home.configure("[limits]\napproval_timeout = '24h'\napproval_timeout_by_tool.bash = '0s'");

    home.prompt(&model, &["Go"]).ok();

    assert!(
        model.received()[1].texts("tool")[0].contains("expired") && !home.path("work/x").exists()
    );
}

#[test]
fn a_prompt_for_later_is_admitted_and_not_run() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Now")).unwrap());

    home.prompt(&model, &["Later", "--in=2h", "--id=p"]).exits(0, &["Admitted p for"]);
    home.prompt(&model, &["Later", "--in=2h", "--id=p"]).ok();
    home.abide(&["resume", "s1"]).exits(4, &["for a later time"]);
    home.prompt(&model, &["Never", "--at=tomorrow"]).exits(2, &["--at"]);
    home.prompt(&model, &["Overdue", "--at=2001-02-03 04:05"]).ok();
    assert!(model.received().is_empty());

    home.abide(&["resume"]).exits(4, &[]);
    assert_eq!(model.received()[0].texts("user"), ["Overdue"]);
}

#[test]
fn schedules_are_set_listed_and_removed() {
    let home = Home::new();
    let set = |cron| {
        home.abide(&[
            "schedule",
            "set",
            "s1",
            "daily",
            "Report",
            "--cron",
            cron,
            "--timezone=Asia/Tokyo",
        ])
    };

    set("9 o'clock").exits(2, &["not a cron expression"]);
    assert!(!home.database().exists());
    set("0 9 * * *").ok();

    let listed = home.abide(&["schedule", "list", "s1", "--json"]).ok().json();
    assert_eq!(listed[0]["next"].as_i64().unwrap() % 86_400_000, 0);
    assert!(home.abide(&["show", "s1"]).ok().stdout.contains("daily  0 9 * * * in Asia/Tokyo"));
    home.abide(&["schedule", "remove", "s1", "daily"]).ok();
    home.abide(&["schedule", "remove", "s1", "daily"]).exits(2, &["no schedule named"]);
}

#[test]
fn a_grandchilds_approval_is_answered_and_resumed_at_the_root() {
    let (home, model) = (Home::new(), delegating());

    let waiting = home
        .prompt(&model, &["deep 2", "--tool=task", "--json"])
        .exits(4, &["bash needs approval"]);
    let id = waiting.json()["requests"][0]["id"].as_str().unwrap().to_owned();
    assert!(home.abide(&["requests", "s1"]).ok().stdout.contains(&id));
    let shown = home.abide(&["show", "s1"]).ok().stdout;
    assert!(shown.contains("\n    ↳ deep 0 · waiting: a tool call needs approval"), "{shown}");
    home.abide(&["approve", &id]).exits(0, &["`abide resume s1`"]);

    assert_eq!(home.abide(&["resume"]).ok().stdout, "<<<leaf>>>\n");
    let shown = home.abide(&["show", "s1", "--json"]).ok().json();
    assert_eq!(
        (&shown["childUsage"]["input"], &shown["descendants"][1]["status"]),
        (&json!(400), &json!("idle"))
    );
    home.abide(&["delete", "s1"]).ok();
    assert_eq!(home.abide(&["sessions", "--json"]).ok().json(), json!([]));
}

#[test]
fn interrupt_stops_a_tree_that_no_process_runs() {
    let (home, model) = (Home::new(), delegating());
    home.prompt(&model, &["deep 2", "--tool=task"]).exits(4, &[]);

    home.abide(&["interrupt", "s1"]).exits(0, &["is idle"]);

    assert_eq!(home.abide(&["requests", "--json"]).ok().json(), json!([]));
}

#[test]
fn the_chat_shows_a_childs_progress_and_asks_its_approval() {
    let (home, model) = (Home::new(), delegating());
    let args = ["chat", "--tool=task", "--model=openai-chat/m", "--base-url", &model.url];
    let mut terminal = Terminal::start(home.command(&args));
    terminal.expect("/help lists");

    terminal.press("deep 1\r");
    terminal.expect("↳ deep 0").expect("Allow?");
    terminal.press("y\r");

    terminal.expect("<<leaf>>");
}

#[test]
fn a_search_by_a_child_keeps_the_denials_of_its_parents_agent() {
    let home = Home::new();
    home.write("secrets", "TOKEN=hunter2");
    home.write("notes", "TOKEN=public");
    home.configure(
        "[agents.lead]\nrules = [{ action = 'deny', tool = 'read', pattern = 'secrets' }]",
    );
    let search = Reply::call("grep", json!({ "pattern": "TOKEN" }));
    let task = Reply::call("task", json!({ "prompt": "Look", "agent": "default" }));
    let model = Model::script([task, search, Reply::text("Found"), Reply::text("Done")]).unwrap();

    home.prompt(&model, &["Go", "--agent=lead", "--tool=task"]).ok();

    let found = model.received()[2].texts("tool").concat();
    assert!(found.contains("public") && !found.contains("hunter2"), "{found}");
}

#[test]
fn run_asks_one_childs_approval_while_its_sibling_works() {
    let home = Home::new();
    let (release, held) = std::sync::mpsc::channel::<()>();
    let held = std::sync::Mutex::new(Some(held));
    let model = Model::start(move |request| match request.texts("user")[0] {
        _ if !request.texts("tool").is_empty() => Reply::text("Finished"),
        "quick" => Reply::bash("true"),
        "slow" => {
            let held = held.lock().unwrap().take().unwrap();
            Reply::text("Slow").and_wait(move || held.recv().unwrap())
        }
        _ => Reply::call("task", json!({ "prompt": "quick" }))
            .and_call("task", json!({ "prompt": "slow" })),
    })
    .unwrap();
    let args = ["run", "Go", "--tool=task", "--model=openai-chat/m", "--base-url", &model.url];
    let mut terminal = Terminal::start(home.command(&args));

    terminal.expect("Allow?");
    terminal.press("y\r");
    release.send(()).unwrap();

    terminal.expect("Finished");
}

#[test]
fn task_offers_no_agent_whose_key_would_go_to_the_sessions_base_url() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Hi")).unwrap());
    home.configure(
        "model = 'openai-chat/m'\n[agents.near]\nmodel = 'openai-chat/n'\n[agents.far]\nmodel = 'anthropic/c'",
    );

    home.abide(&["run", "Hi", "--tool=task", "--base-url", &model.url]).ok();

    let offered = model.received()[0].body["tools"].to_string();
    assert!(offered.contains("- near") && !offered.contains("- far"), "{offered}");
}
