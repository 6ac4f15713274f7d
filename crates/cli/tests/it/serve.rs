//! `abide serve`, over real connections.

use std::{
    fs,
    io::{self, BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    sync::Barrier,
    thread,
};

use serde_json::{Value, json};

use crate::harness::*;

const PROMPTS: &str = "/v1/sessions/s1/prompts";
/// Leaves a mark, and waits for the file `go`.
const HELD: &str = "echo once >> effects; until [ -e go ]; do sleep 0.02; done; echo finished";

fn serve(home: &Home, model: &Model, args: &[&str]) -> Served {
    let mut command =
        home.command(&["serve", "--model", "openai-chat/m", "--base-url", &model.url]);
    Served::start(command.args(args))
}

/// A server whose session `s1` is in the middle of [`HELD`].
fn mid_command(home: &Home, model: &Model, args: &[&str]) -> Served {
    let server = serve(home, model, &[&["--allow", "bash", "--lease", "1h"], args].concat());
    server.post("/v1/sessions", json!({ "id": "s1" }));
    assert_eq!(server.post(PROMPTS, json!({ "id": "p", "text": "Go" })).0, 202);
    eventually("the command runs", || home.read("effects") == "once\n");
    server
}

fn outcome(server: &Served) -> Value {
    server.get(&format!("{PROMPTS}/p?wait=80")).1["outcome"].clone()
}

/// Connects, reads up to the first durable event or the end of the replay, and disconnects.
fn one_event(server: &Served, last: Option<&Value>) -> Option<Value> {
    let header = last.map(|event| format!("Last-Event-ID: {}\r\n", event["seq"]));
    let stream = server.open("GET", "/v1/sessions/s1/events", &header.unwrap_or_default(), "");
    let mut id = None;
    for line in BufReader::new(stream).lines().map(Result::unwrap) {
        if let Some(seq) = line.strip_prefix("id: ") {
            id = Some(seq.parse::<u64>().unwrap());
        } else if let Some(data) = line.strip_prefix("data: ") {
            let frame: Value = serde_json::from_str(data).unwrap();
            assert_eq!(frame["seq"].as_u64(), id);
            return id.map(|_| frame);
        }
    }
    panic!("the stream ended without a frame");
}

#[test]
fn a_client_that_always_disconnects_sees_each_event_once_across_kill_9() {
    let (home, (hold, wait)) = (Home::new(), gate());
    let cut_off = Reply::text("Let me ").and_wait(wait);
    let model = Model::script([Reply::bash(HELD), cut_off, Reply::text("Checked.")]).unwrap();
    let mut server = mid_command(&home, &model, &[]);
    let mut seen = Vec::new();
    let mut read_until = |server: &Served, name: &str| {
        let kind = format!("session.next.{name}.1");
        eventually(name, || {
            seen.extend(one_event(server, seen.last()));
            seen.last().is_some_and(|event: &Value| event["type"] == *kind)
        });
    };
    // It dies in the middle of a tool, with the client behind, and then in the middle of a response.
    for name in ["prompted", "text.started"] {
        read_until(&server, name);
        server.process.signal(Signal::KILL);
        assert_eq!(server.process.finish().code, None);
        server = serve(&home, &model, &["--allow", "bash"]);
    }
    read_until(&server, "turn.ended");
    drop(hold);

    assert_eq!(one_event(&server, seen.last()), None);
    let mut log = home.events("s1");
    log[0]["data"]["profile"].as_object_mut().unwrap().remove("settings");
    assert_eq!(seen, log);
    assert_eq!(home.count("s1", "recovery.planned"), 2);
    assert_eq!(
        (outcome(&server)["text"].as_str(), &*home.read("effects")),
        (Some("Checked."), "once\n")
    );
}

#[test]
fn twenty_posts_of_one_id_at_once_make_one_turn() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Once.")).unwrap());
    let servers = [serve(&home, &model, &[]), serve(&home, &model, &[])];
    servers[0].post("/v1/sessions", json!({ "id": "s1" }));
    let start = Barrier::new(20);
    let answers: Vec<_> = thread::scope(|scope| {
        let post = |n: usize| {
            let (server, start) = (&servers[n % 2], &start);
            scope.spawn(move || {
                start.wait();
                server.post(PROMPTS, json!({ "id": "p", "text": "Go" }))
            })
        };
        let posts: Vec<_> = (0..20).map(post).collect();
        posts.into_iter().map(|post| post.join().unwrap()).collect()
    });
    assert_eq!(answers.iter().filter(|(status, _)| *status == 202).count(), 1, "{answers:?}");
    assert!(answers.iter().all(|(_, receipt)| *receipt == answers[0].1), "{answers:?}");
    assert_eq!(outcome(&servers[1])["text"], "Once.");
    assert_eq!((model.received().len(), home.count("s1", "turn.ended")), (1, 1));
}

#[test]
fn sigterm_stops_admitting_and_lets_a_tool_finish() {
    let home = Home::new();
    let model = Model::script([Reply::bash(HELD), Reply::text("Done.")]).unwrap();
    let server = mid_command(&home, &model, &["--grace", "1h"]);
    server.process.signal(Signal::TERM);
    eventually("admission stops", || {
        server.post(PROMPTS, json!({ "id": "p", "text": "Go" })).0 == 503
    });
    home.write("go", "");
    server.process.finish().exits(0, &["Shutting down"]);
    assert_eq!((home.count("s1", "tool.success"), model.received().len()), (1, 1));

    assert_eq!(outcome(&serve(&home, &model, &[]))["text"], "Done.");
    assert!(model.received()[1].texts("tool")[0].contains("finished"));
}

#[test]
fn what_outlasts_the_grace_or_a_second_ctrl_c_is_left_recoverable() {
    for (grace, signals) in [("0s", 1), ("1h", 2)] {
        let home = Home::new();
        let model = Model::script([Reply::bash(HELD), Reply::text("Done.")]).unwrap();
        let server = mid_command(&home, &model, &["--grace", grace]);
        for _ in 0..signals {
            server.process.signal(Signal::INT);
            eventually("it shuts down", || server.process.stderr().contains("Shutting down"));
        }
        server.process.finish().ok();
        assert_eq!(outcome(&serve(&home, &model, &[]))["text"], "Done.");
        assert_eq!(home.read("effects"), "once\n");
    }
}

#[test]
fn it_carries_out_what_the_command_line_asks_but_lends_requests_no_rights() {
    let home = Home::new();
    let model = Model::script([Reply::bash("echo ran > effects"), Reply::text("Done.")]).unwrap();
    home.prompt(&model, &["--id", "p", "--allow", "write", "Go"]).exits(4, &[]);
    home.abide(&["run", "--session", "outside", "--dir", "..", "--no-resume", "Go"]).ok();
    let server = serve(&home, &model, &[]);

    let request = server.get("/v1/requests").1["items"][0]["id"].as_str().unwrap().to_owned();
    let answer = server.post(&format!("/v1/requests/{request}"), json!({ "type": "allow" }));
    assert_eq!(answer.1["type"], "read-only");
    assert_eq!(server.post(PROMPTS, json!({ "text": "More" })).1["type"], "read-only");
    assert_eq!(server.post("/v1/sessions/outside/resume", json!({})).1["type"], "other-directory");
    assert_eq!(
        server.post("/v1/sessions", json!({ "model": "anthropic/m" })).1["type"],
        "not-offered"
    );

    home.abide(&["approve", &request]).ok();
    assert_eq!(
        (outcome(&server)["text"].as_str(), &*home.read("effects")),
        (Some("Done."), "ran\n")
    );
}

#[test]
fn a_generated_token_is_private_kept_and_never_logged() {
    let (home, model) = (Home::new(), Model::script([Reply::text("Done.")]).unwrap());
    let path = home.path(".local/share/abide/token");
    let start = || {
        let mut command = home.command(&["serve", "--json", "--model", "openai-chat/m"]);
        Served::start_with(command.args(["--base-url", &model.url]).env("ABIDE_LOG", "trace"), "")
    };
    let first = start();
    assert_eq!(first.get("/v1/sessions").0, 401);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let token = fs::read_to_string(&path).unwrap().trim().to_owned();
    drop(first);

    let server = Served { token: token.clone(), ..start() };
    server.post("/v1/sessions", json!({ "id": "s1" }));
    server.post(PROMPTS, json!({ "id": "p", "text": "A private matter" }));
    assert_eq!(outcome(&server)["text"], "Done.");
    server.process.signal(Signal::TERM);
    let log = server.process.finish().ok().stderr;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["span"]["gen_ai.usage.input_tokens"] == 100), "{log}");
    assert!(!log.contains(&token) && !log.contains("private matter"), "{log}");

    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    home.abide(&["serve", "--listen", "127.0.0.1:0"]).exits(2, &["other users can open"]);
}

#[test]
fn a_bad_start_names_its_cause_and_creates_no_database() {
    let (home, taken) = (Home::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let taken = taken.local_addr().unwrap().to_string();
    home.abide(&["serve", "--listen", &taken]).exits(2, &["cannot listen on", &taken]);
    home.abide(&["serve", "--listen", "7433"]).exits(2, &["HOST:PORT"]);
    home.abide(&["serve", "--model", "anthropic/m"]).exits(2, &["ANTHROPIC_API_KEY"]);
    let mut command = home.command(&["serve", "--listen", "127.0.0.1:0"]);
    Running::start(command.env("ABIDE_TOKEN", "")).finish().exits(2, &["ABIDE_TOKEN is not valid"]);
    assert!(!home.database().exists());
}

#[test]
fn a_key_in_the_base_url_is_in_no_response() {
    let (home, model) = (Home::new(), Model::script([Reply::error(404, "No such model")]).unwrap());
    let url = format!("{}/hunter2-0123456789?key=hunter2", model.url);
    let mut command = home.command(&["serve", "--model", "openai-chat/m", "--base-url", &url]);
    let server = Served::start(&mut command);
    server.post("/v1/sessions", json!({ "id": "s1" }));
    server.post(PROMPTS, json!({ "id": "p", "text": "Go" }));
    assert_eq!(outcome(&server)["status"], "failed");
    assert!(model.received()[0].head.contains("/hunter2-0123456789/chat/completions?key=hunter2"));
    for path in ["", "/log", "/messages", "/prompts/p", "/export"] {
        let response = server.open("GET", &format!("/v1/sessions/s1{path}"), "", "");
        let response = io::read_to_string(response).unwrap();
        assert!(response.contains("No such model") && !response.contains("hunter2"), "{response}");
    }
}

#[test]
fn a_server_waits_out_a_provider_unless_its_retries_are_limited() {
    for (retry, ends) in [("", "completed"), ("max_retries = 5", "failed")] {
        let home = Home::new();
        home.configure(format!("[retry]\ncap = '1ms'\n{retry}"));
        let outage = (0..7).map(|_| Reply::error(503, "Overloaded"));
        let model = Model::script(outage.chain([Reply::text("Back.")])).unwrap();
        let server = serve(&home, &model, &[]);
        server.post("/v1/sessions", json!({ "id": "s1" }));
        server.post(PROMPTS, json!({ "id": "p", "text": "Go" }));
        assert_eq!(outcome(&server)["status"], ends);
    }
}

#[test]
fn a_server_whose_database_is_replaced_is_not_ready_and_gives_no_receipt() {
    let (home, model) = (Home::new(), Model::script([]).unwrap());
    let server = serve(&home, &model, &[]);
    server.post("/v1/sessions", json!({ "id": "s1" }));
    let backup = home.path("backup.db");
    home.abide(&["backup", text(&backup)]).ok();
    server.post("/v1/sessions", json!({ "id": "after-the-backup" }));
    assert_eq!(server.get("/readyz").0, 200);

    let bytes = fs::read(&backup).unwrap();
    fs::rename(backup, home.database()).unwrap();
    assert_eq!((server.get("/readyz").0, server.get("/healthz").0), (503, 200));
    assert!(server.post(PROMPTS, json!({ "text": "Lost" })).0 >= 500);
    server.process.signal(rustix::process::Signal::TERM);
    server.process.finish();

    assert!(fs::read(home.database()).unwrap() == bytes, "the backup was changed");
    assert_eq!(home.abide(&["sessions", "--json"]).ok().json().as_array().unwrap().len(), 1);
}

#[test]
fn a_damaged_session_gives_a_problem_and_hides_no_other() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::bash("true")).unwrap());
    for session in ["s1", "s2"] {
        let run = ["run", "Go", "--model", "openai-chat/m", "--base-url", &model.url, "--session"];
        home.abide(&[&run[..], &[session]].concat()).exits(4, &[]);
    }
    let database = abide_store_sqlite::rusqlite::Connection::open(home.database()).unwrap();
    for damage in [
        "UPDATE event SET data = '{' WHERE seq = 1 AND session_id = (SELECT min(id) FROM aggregate)",
        "UPDATE session SET details = '{' WHERE id = 's1'",
    ] {
        assert_eq!(database.execute(damage, []), Ok(1));
        let server = serve(&home, &model, &[]);
        let (status, problem) = server.get("/v1/sessions/s1/log");
        assert_eq!((status, &problem["type"]), (500, &json!("internal")));
        for list in ["/v1/requests", "/v1/sessions"] {
            assert!(server.get(list).1["items"].to_string().contains(r#""s2""#), "{list}");
        }
        home.abide(&["prune", "--older-than", "0s"]).ok();
    }
}
