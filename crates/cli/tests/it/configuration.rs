//! The TOML configuration.

use std::process::Command;

use serde_json::json;

use crate::harness::*;

fn provider(model: &Model) -> String {
    let url = &model.url;
    format!(
        "model = 'local/small'\nproviders.local = {{ protocol = 'openai-chat', base_url = '{url}' }}\n"
    )
}

#[test]
fn a_mistake_names_itself() {
    let home = Home::new();
    let cases = [
        ("\n[limits]\nmax_stesp = 3", &["line 3", "max_stesp", "max_steps"][..]),
        ("[models.'openai/x']\ntemprature = 1", &["line 2", "temprature"]),
        ("[mcp.x]\ncommand = 'x'\narg = []", &["line 3", "`arg`"]),
        ("[providers.x]\nprotocol = 'openai'\napi_key = 'hunter2'", &["line 3", "api_key_env"]),
        ("[retry]\nbase = 'soon'", &["line 2", "duration"]),
        ("model = 'nobody/x'", &["nobody/x"]),
        ("rules = [{ action = 'deny', tool = 'shell' }]", &["no tool `shell`"]),
    ];
    for (toml, words) in cases {
        home.configure(toml);
        let refused = home.abide(&["run", "Hi"]).exits(2, words).exits(2, &["config.toml"]);
        assert!(!refused.stderr.contains("hunter2"));
    }
}

#[test]
fn the_working_directory_is_never_read_but_a_named_file_is_remembered() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Ok.")).unwrap());
    for name in ["config.toml", "abide.toml", "abide/config.toml", ".config/abide/config.toml"] {
        home.write(name, format!("\u{feff}{}", provider(&model).replace('\n', "\r\n")));
    }
    let mut relative = home.command(&["run", "Hi"]);
    Running::start(relative.env("XDG_CONFIG_HOME", ".")).finish().exits(2, &["no model"]);
    home.abide(&["run", "--session", "s1", "--config", "abide.toml", "Hi"]).ok();
    home.abide(&["run", "--session", "s1", "Hi"]).ok();
}

#[test]
fn an_agent_brings_its_model_text_tools_and_rules() {
    let calls = Reply::bash("echo fine").and_call("bash", json!({"command": "echo a; touch b"}));
    let (home, model) = (Home::new(), Model::script([calls, Reply::text("Ok.")]).unwrap());
    home.configure(
        provider(&model)
            + "
        models.'local/big'.temperature = 0.5
        [agents.reviewer]
        model = 'local/big'
        system = 'You review.'
        tools = ['bash', 'read']
        max_steps = 2
        rules = [
          { action = 'allow', tool = 'bash', pattern = 'echo *' },
          { action = 'deny', tool = 'bash', pattern = 'touch *' },
        ]",
    );
    home.abide(&["run", "--agent", "reviewer", "Go"]).ok();

    let [first, last] = model.received().try_into().unwrap();
    assert_eq!((&first.body["model"], &first.body["temperature"]), (&json!("big"), &json!(0.5)));
    assert!(first.texts("system")[0].starts_with("You review."));
    let tools = first.body["tools"].as_array().unwrap().iter().map(|it| &it["function"]["name"]);
    assert_eq!(Vec::from_iter(tools), ["bash", "read"]);
    assert_eq!((last.texts("tool")[0], &last.body["tool_choice"]), ("fine\n", &json!("none")));
    assert!(!home.path("work/b").exists());
}

#[test]
fn a_key_goes_only_to_its_own_provider() {
    let home = Home::new();
    let open = Model::start(|_| Reply::text("Ok.")).unwrap();
    let keyed = Model::script([Reply::bash("env"), Reply::text("Ok.")]).unwrap();
    let url = &keyed.url;
    home.configure(format!(
        "{}secrets = ['OTHER']\n[providers.keyed]\nprotocol = 'openai-chat'\nbase_url = '{url}'\napi_key_env = 'ITS_KEY'",
        provider(&open)
    ));
    let keys = [("OPENAI_API_KEY", "hush-1"), ("ITS_KEY", "hush-2"), ("OTHER", "hush-3")];
    for args in [&["--base-url", &open.url][..], &["--model", "keyed/m", "--allow", "bash"]] {
        let mut command = home.command(&["run", "--session", "s1", "Hi"]);
        Running::start(command.args(args).envs(keys)).finish().ok();
    }
    let ([unkeyed], [_, last]) =
        (open.received().try_into().unwrap(), keyed.received().try_into().unwrap());
    assert!(!unkeyed.head.contains("hush") && last.head.contains("bearer hush-2"));
    assert!(last.texts("tool")[0].contains("HOME=") && !last.body.to_string().contains("hush"));
}

#[test]
fn an_mcp_servers_tools_ask_and_a_dead_server_stops_nothing() {
    let replies = [Reply::call("tiny__ping", json!({})), Reply::text("Ok.")];
    let (home, model) = (Home::new(), Model::script(replies).unwrap());
    let script = home.path("work/server.sh");
    home.write("server.sh", include_str!("harness/mcp_server.sh"));
    home.configure(format!(
        "{}mcp.dead.command = 'false'\nmcp.tiny = {{ command = 'bash', args = [{script:?}] }}",
        provider(&model)
    ));
    home.abide(&["run", "Go"]).exits(4, &["MCP server `dead`", "--allow tiny__ping"]);
    let requests = home.abide(&["requests", "--json"]).json();
    home.abide(&["approve", requests[0]["id"].as_str().unwrap()]).ok();
    home.abide(&["resume"]).ok();
    assert_eq!(model.received()[1].texts("tool"), ["pong"]);
}

#[test]
fn a_reference_repository_is_cloned_listed_and_readable() {
    let home = Home::new();
    home.write("../upstream/guide.md", "Upstream's guide.");
    let commit =
        "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a";
    let mut git = Command::new("sh");
    git.args(["-c", commit]).current_dir(home.path("upstream")).env("HOME", home.path(""));
    assert!(git.status().unwrap().success());
    let model = Model::start(|request| match request.texts("tool").first() {
        Some(result) => Reply::text(result),
        None => {
            let listed = request.texts("system").concat();
            let folder = listed.split("- up at ").nth(1).unwrap().lines().next().unwrap();
            Reply::call("read", json!({ "path": format!("{folder}/guide.md") }))
        }
    })
    .unwrap();
    home.configure(format!(
        "{}references.up.remote = {:?}",
        provider(&model),
        home.path("upstream")
    ));
    assert!(home.abide(&["run", "Go"]).ok().stdout.contains("Upstream's guide."));
}

#[test]
fn a_key_in_the_base_url_is_sent_and_never_stored() {
    const KEY: &str = "0123456789abcdef";
    let replies = [Reply::error(404, &format!("No /{KEY}/v1")), Reply::text("Ok.")];
    let (home, model) = (Home::new(), Model::script(replies).unwrap());
    let url = model.url.replace("/v1", &format!("/{KEY}/v1"));
    let run = ["run", "--session", "s1", "--model", "openai-chat/m", "Hi"];
    let with_url = [&run[..], &["--base-url", &url]].concat();

    let failed = home.abide(&with_url).exits(1, &["No /[key]/v1"]);
    home.abide(&run).exits(2, &["/[key]/v1", "give --base-url again"]);
    home.abide(&with_url).ok();

    let heads = Vec::from_iter(model.received().into_iter().map(|request| request.head));
    assert!(
        heads.len() == 2 && heads.iter().all(|head| head.starts_with(&format!("post /{KEY}/v1/")))
    );
    let shown =
        ["export", "show", "log"].map(|verb| home.abide(&[verb, "s1", "--json"]).ok().stdout);
    for text in shown.iter().chain([&failed.stderr]) {
        assert!(text.contains("[key]") && !text.contains(KEY), "{text}");
    }
}

#[test]
fn a_denial_of_read_covers_searches_and_links() {
    let calls =
        Reply::call("grep", json!({"pattern": "="})).and_call("read", json!({"path": "link"}));
    let (home, model) = (Home::new(), Model::script([calls, Reply::text("Ok.")]).unwrap());
    home.write(".env", "A=hush");
    home.write("open", "B=fine");
    std::os::unix::fs::symlink(".env", home.path("work/link")).unwrap();
    home.configure(
        provider(&model) + "rules = [{ action = 'deny', tool = 'read', pattern = '.env' }]",
    );
    home.abide(&["run", "Go"]).ok();

    let refusal = "Error: link leads to a path that a rule denies. Do without it.";
    assert_eq!(model.received()[1].texts("tool"), ["open:1:B=fine\n", refusal]);
}
