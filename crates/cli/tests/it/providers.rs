//! Headers, and the variables that name a server.

use serde_json::json;

use crate::harness::*;

const RUN: &[&str] = &["run", "--session", "s1", "--model", "openai-chat/m", "Hi"];

fn run(home: &Home, args: &[&str], variables: &[(&str, &str)]) -> Finished {
    Running::start(home.command(args).envs(variables.iter().copied())).finish()
}

fn answering() -> Model {
    Model::start(|_| Reply::text("Ok.")).unwrap()
}

#[test]
fn a_header_from_the_environment_is_sent_and_is_a_secret() {
    let home = Home::new();
    let model = Model::script([Reply::bash("env"), Reply::error(400, "No hush-1")]).unwrap();
    home.configure(
        "[providers.openai-chat]\nheaders = { X-Team = 'blue' }\nheaders_env = { X-Pass = 'PASS' }",
    );
    let mut command = home.prompt_command(&model, &["--allow", "bash", "Hi"]);
    command.envs([("PASS", "hush-1"), ("ANTHROPIC_CUSTOM_HEADERS", "A: hush-2")]);
    Running::start(&mut command).finish().exits(1, &["No [key]"]);

    let [first, last] = model.received().try_into().unwrap();
    assert!(first.head.contains("x-team: blue\r\n") && first.head.contains("x-pass: hush-1\r\n"));
    assert!(last.texts("tool")[0].contains("HOME="));
    assert!(!json!(home.events("s1")).to_string().contains("hush"));
}

#[test]
fn anthropics_variables_reach_a_gateway() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::error(401, "No hush-1")).unwrap());
    let variables = [
        ("ANTHROPIC_BASE_URL", model.url.trim_end_matches("v1")),
        ("ANTHROPIC_AUTH_TOKEN", "hush-1"),
        ("ANTHROPIC_CUSTOM_HEADERS", "Anthropic-Workspace-Id: w1\nX-Team: blue"),
    ];
    run(&home, &["run", "--model", "anthropic/m", "Hi"], &variables)
        .exits(1, &["No [key]", "ANTHROPIC_AUTH_TOKEN"]);

    let [Received { head, .. }] = model.received().try_into().unwrap();
    for line in [
        "post /v1/messages ",
        "authorization: bearer hush-1",
        "anthropic-workspace-id: w1",
        "x-team: blue",
    ] {
        assert!(head.contains(line), "{head}");
    }
    assert!(!head.contains("x-api-key"));
}

#[test]
fn a_base_url_variable_routes_a_new_session_and_never_a_stored_one() {
    let (home, first, second) = (Home::new(), answering(), answering());
    run(&home, RUN, &[("OPENAI_BASE_URL", &first.url)]).ok();
    run(&home, RUN, &[("OPENAI_BASE_URL", &second.url)]).ok();
    run(&home, RUN, &[]).ok();
    assert_eq!((first.received().len(), second.received().len()), (3, 0));

    // Without a key, a session that is back with the vendor is refused before any request.
    let reset = [RUN, &["--base-url", ""]].concat();
    run(&home, &reset, &[("OPENAI_BASE_URL", &second.url)]).exits(2, &["set OPENAI_API_KEY"]);
}

#[test]
fn a_base_url_variable_serves_only_its_own_protocol_and_key() {
    let (home, gateway, own) = (Home::new(), answering(), answering());
    let url = &own.url;
    home.configure(format!("providers.own = {{ protocol = 'openai-chat', base_url = '{url}' }}"));
    let variables = [("OPENAI_BASE_URL", gateway.url.as_str()), ("ANTHROPIC_BASE_URL", "oops")];
    let with_model =
        |model| run(&home, &["run", "--session", "s1", "--model", model, "Hi"], &variables);

    with_model("anthropic/m").exits(2, &["cannot use ANTHROPIC_BASE_URL"]);
    with_model("own/m").ok();
    with_model("anthropic/m").exits(2, &["set ANTHROPIC_API_KEY"]);
    with_model("openai-chat/m").ok();
    assert_eq!((own.received().len(), gateway.received().len()), (1, 1));
}

#[test]
fn a_key_in_a_base_url_variable_is_never_stored() {
    const KEY: &str = "0123456789abcdef";
    let (home, model) = (Home::new(), answering());
    let url = model.url.replace("/v1", &format!("/{KEY}/v1"));
    run(&home, RUN, &[("OPENAI_BASE_URL", &url)]).ok();
    run(&home, RUN, &[]).exits(2, &["/[key]/v1", "set OPENAI_BASE_URL"]);

    assert!(model.received()[0].head.contains(KEY));
    assert!(!home.abide(&["export", "s1"]).ok().stdout.contains(KEY));
}

#[test]
fn a_providers_dialect_holds_for_its_models_unless_they_have_their_own() {
    let (home, model) = (Home::new(), answering());
    home.configure(
        "providers.openai-chat.dialect = { stream_options = false, max_completion_tokens = false }
        models.'openai-chat/m' = { max_output_tokens = 9, dialect.max_completion_tokens = true }",
    );
    home.prompt(&model, &["Hi"]).ok();
    let [Received { body, .. }] = model.received().try_into().unwrap();
    assert_eq!((body.get("stream_options"), &body["max_completion_tokens"]), (None, &json!(9)));
}

#[test]
fn a_refusal_that_names_a_difference_does_not_fail_the_prompt() {
    let model = Model::start(|request| match request.body.get("stream_options") {
        Some(_) => Reply::error(422, "stream_options: Extra inputs are not permitted"),
        None => Reply::text("Ok."),
    })
    .unwrap();
    Home::new().prompt(&model, &["Hi"]).ok();
    assert_eq!(model.received().len(), 2);
}

#[test]
fn the_limit_on_failing_steps_is_configured() {
    let home = Home::new();
    let model = Model::start(|_| Reply::call("read", json!({"path": "missing"}))).unwrap();
    home.configure("limits.max_failing_steps = 3");
    let finished = home.prompt(&model, &["Hi"]);
    assert!(finished.stderr.contains("failed in the last 3 steps"), "{}", finished.stderr);
    assert_eq!(model.received().len(), 3);
}
