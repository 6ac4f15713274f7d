//! Making a provider.

use std::sync::Arc;

use abide_domain::ports::Provider;
use abide_provider::{Anthropic, Endpoint, ModelOptions, OpenAi, OpenAiChat, Protocol};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::{
    harness::{KEY, ask},
    server::{Reply, Server},
};

fn refusal(protocol: Protocol, endpoint: &Endpoint, options: Value) -> String {
    match serde_json::from_value::<ModelOptions>(options) {
        Ok(options) => protocol.provider("m", endpoint, options).err().unwrap().to_string(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn an_adapter_knows_its_origin_and_window_and_hides_its_key() {
    let anthropic = Anthropic::with_key(KEY).unwrap();
    assert_eq!(
        (anthropic.origin(), anthropic.context_window()),
        ("anthropic/claude-sonnet-5", Some(200_000))
    );

    let endpoint =
        Endpoint::default().base_url("http://127.0.0.1/secret/v1?key=secret").api_key(KEY);
    let unknown = OpenAi::new(&endpoint).unwrap().model("org/m");
    assert_eq!((unknown.origin(), unknown.context_window()), ("openai/org/m", None));

    let shown = format!("{anthropic:?} {endpoint:?} {unknown:?}");
    assert!(!shown.contains(KEY) && !shown.contains("secret"), "{shown}");

    let mut options = ModelOptions::default();
    options.context_window = Some(8);
    assert_eq!(unknown.options(options).unwrap().context_window(), Some(8));
}

#[tokio::test]
async fn a_server_of_ones_own_gets_no_key() {
    let mut server = Server::start([Reply::json(401, &json!("Denied"))]).await.unwrap();
    let ask = ask(Protocol::OpenAiChat);
    let mut stream = OpenAiChat::at(&server.url).unwrap().stream(ask.request, Arc::new(ask.blobs));
    let error = stream.next().await.unwrap().unwrap_err();
    assert!(
        error.to_string().ends_with("Denied. No key was sent: give the provider an API key."),
        "{error}"
    );
    assert!(!server.requests.try_recv().unwrap().head.contains("authorization"));
}

#[test]
fn protocols_are_parsed_from_their_names() {
    let parsed =
        ["anthropic", "openai", "openai-chat"].map(|name| name.parse::<Protocol>().unwrap());
    assert_eq!(parsed, Protocol::ALL);
    let error = "gemini".parse::<Protocol>().unwrap_err().to_string();
    assert_eq!(error, r#""gemini" is not a protocol: use anthropic, openai or openai-chat"#);
}

#[test]
fn a_bad_option_is_named() {
    let cases = [
        (Protocol::OpenAi, json!({"temprature": 1}), "unknown field `temprature`"),
        (Protocol::OpenAi, json!({"temperature": -1}), "`temperature` must be"),
        (Protocol::OpenAi, json!({"idle_timeout": "soon"}), "expected a duration"),
        (Protocol::OpenAi, json!({"idle_timeout": "0s"}), "`idle_timeout` must be more than 0"),
        (Protocol::OpenAi, json!({"thinking": "adaptive"}), "`thinking` is only for anthropic"),
        (Protocol::OpenAi, json!({"extra_body": {"stream": false}}), "cannot set `stream`"),
        (Protocol::Anthropic, json!({"thinking": true}), "`thinking` must be \"off\""),
        (Protocol::Anthropic, json!({"thinking": 2000, "max_output_tokens": 2000}), "and below"),
        (Protocol::Anthropic, json!({"api_version": "a\nb"}), "`api_version` must be"),
    ];
    for (protocol, options, expected) in cases {
        let message = refusal(protocol, &Endpoint::default().api_key(KEY), options);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_bad_endpoint_is_explained_and_not_repeated() {
    let at = |url| Endpoint::default().base_url(url);
    let cases = [
        (at("localhost:8080/secret"), "does not start with http://"),
        (at("secret"), "is not valid"),
        (at("http://me:secret@localhost/v1"), "holds a user name or password"),
        (Endpoint::default().api_key("secret\u{2026}"), "printable ASCII"),
        (Endpoint::default().api_key_env("ABIDE_TEST_UNSET"), "no API key: set ABIDE_TEST_UNSET"),
    ];
    for (endpoint, expected) in cases {
        let message = refusal(Protocol::OpenAi, &endpoint, json!({}));
        assert!(message.contains(expected) && !message.contains("secret"), "{message}");
    }
}
