//! Added headers.

use std::sync::Arc;

use abide_provider::{Endpoint, ModelOptions, Protocol};
use futures_util::StreamExt;
use serde_json::json;

use crate::{
    harness::{KEY, ask},
    server::{Reply, Server},
};

#[tokio::test]
async fn a_header_replaces_the_default_and_a_credential_in_one_is_hidden() {
    for protocol in Protocol::ALL {
        let echo = Reply::json(400, &json!({"error": "No tok-12345 in team-blue"}));
        let mut server = Server::start([echo]).await.unwrap();
        let endpoint = Endpoint::default()
            .base_url(&server.url)
            .api_key(KEY)
            .header("X-Team", "team-blue")
            .header("Authorization", "Bearer tok-12345");
        let provider = protocol.provider("m", &endpoint, ModelOptions::default()).unwrap();
        let ask = ask(*protocol);
        let mut stream = provider.stream(ask.request, Arc::new(ask.blobs));

        let error = stream.next().await.unwrap().unwrap_err().to_string();
        assert!(error.ends_with("No [key] in team-blue"), "{error}");
        assert!(!format!("{endpoint:?}").contains("tok-"));
        let head = server.requests.try_recv().unwrap().head;
        let authorizations =
            Vec::from_iter(head.lines().filter(|it| it.starts_with("authorization")));
        assert_eq!(authorizations, ["authorization: Bearer tok-12345"]);
        assert!(head.contains("x-team: team-blue\r\n"), "{head}");
    }
}

#[test]
fn a_bad_header_is_explained_and_not_repeated() {
    let keyed = || Endpoint::default().api_key(KEY);
    let cases = [
        (keyed().header("Content-Length", "1"), "`content-length` is set by the HTTP client"),
        (keyed().header("X-Key: secret", ""), "a name must be one word"),
        (keyed().header("x-a", "secret\r\nx-b: 1"), "`x-a` has characters other than"),
        (keyed().header_env("x-a", "ABIDE_TEST_UNSET"), "has no value: set ABIDE_TEST_UNSET"),
    ];
    for (endpoint, expected) in cases {
        let refusal = Protocol::OpenAi.provider("m", &endpoint, ModelOptions::default());
        let message = refusal.err().unwrap().to_string();
        assert!(message.contains(expected) && !message.contains("secret"), "{message}");
    }
}
