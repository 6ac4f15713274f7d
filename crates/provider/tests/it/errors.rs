//! Each error has its class, says what to do, and never shows the key.

use std::time::Duration;

use abide_provider::Protocol;
use abide_schema::{
    FailureKind::{
        Auth, ContextOverflow, InvalidRequest, InvalidStream, Quota, Transient, Unknown,
    },
    ProviderError,
};
use serde_json::{Value, json};

use crate::{
    harness::{KEY, ask, sse},
    server::{Reply, Server},
};

async fn error(reply: Reply) -> ProviderError {
    ask(Protocol::OpenAiChat).send(reply).await.error.unwrap()
}

fn saying(message: &str) -> Value {
    json!({"error": {"message": message}})
}

fn with_header(mut reply: Reply, name: &'static str, value: &str) -> Reply {
    reply.headers.push((name, value.to_owned()));
    reply
}

#[tokio::test]
async fn statuses_codes_and_wording_give_the_class() {
    let spend_limit = json!({"details": {"error_code": "enforced_spend_limit_reached"}});
    let cases = [
        (400, saying("Unknown parameter"), InvalidRequest),
        (404, json!({"detail": "Not Found"}), InvalidRequest),
        (401, saying("No"), Auth),
        (403, json!({"error": "No"}), Auth),
        (400, json!([saying("API key not valid.")]), Auth),
        (402, saying("No credit"), Quota),
        (400, saying("Your credit balance is too low"), Quota),
        (429, json!({"error": {"type": "insufficient_quota"}}), Quota),
        (429, json!({"error": spend_limit}), Quota),
        (429, json!({"error": {"details": {"error_code": "contract_spend_limit_reached"}}}), Quota),
        (429, saying("You exceeded your current quota"), Transient),
        (429, saying("Please reduce the length of the messages"), Transient),
        (400, saying("Rate limit: reduce the length of the messages"), Transient),
        (408, json!(null), Transient),
        (409, json!({}), Transient),
        (500, json!([]), Transient),
        (529, saying("Overloaded"), Transient),
        (413, json!("Too large"), ContextOverflow),
        (400, saying("Prompt is too long: 9 tokens > 8 maximum"), ContextOverflow),
        (400, json!({"error": {"code": "context_length_exceeded"}}), ContextOverflow),
        (
            400,
            json!({"object": "error", "message": "maximum context length is 8"}),
            ContextOverflow,
        ),
        (500, json!({"error": "input is longer than the context length"}), ContextOverflow),
        (
            400,
            json!({"error": {"message": "Upstream", "metadata": {"raw": "prompt too long"}}}),
            ContextOverflow,
        ),
        (500, saying("image input is not supported"), InvalidRequest),
    ];
    for (status, body, kind) in cases {
        let error = error(Reply::json(status, &body)).await;
        assert_eq!((error.failure.kind, error.refused_reasoning), (kind, false), "{status} {body}");
    }
}

#[tokio::test]
async fn an_error_inside_a_stream_has_its_class_in_every_protocol() {
    let cases = [
        (sse(&[json!({"type": "error", "error": {"type": "overloaded_error"}})]), Transient),
        (sse(&[json!({"type": "error", "code": "insufficient_quota", "message": "No"})]), Quota),
        (sse(&[json!({"error": {"code": "context_length_exceeded"}})]), ContextOverflow),
        (sse(&[json!({"error": {"status_code": 400}})]), InvalidRequest),
        (sse(&[json!({"error": "Odd"})]), Unknown),
        (Reply::stream("event: error\ndata: Too many requests\n\n"), Transient),
        (Reply::json(200, &json!({"error": {"code": 503}})), Transient),
        (Reply::new(200, "text/html", "<p>Welcome"), InvalidStream),
        (sse(&[json!("{broken")]), InvalidStream),
        (Reply::stream(b"data: \"\xff\"\n\n".as_slice()), InvalidStream),
    ];
    for protocol in Protocol::ALL {
        for (reply, kind) in cases.clone() {
            let error = ask(*protocol).send(reply).await.error.unwrap();
            assert_eq!(error.failure.kind, kind, "{protocol}: {error}");
        }
    }
}

#[tokio::test]
async fn overflow_is_recognized_in_each_servers_words() {
    let overflows = [
        "The decoder prompt (length 9) is longer than the maximum model length of 8.",
        "Keeping 9 tokens when context the overflows: loaded with context length of only 8",
        "Input is too long for requested model.",
        "Too many input tokens. Max input tokens: 8, request input token count: 9",
        "too many tokens: total number of tokens in the prompt cannot exceed 8 - received 9",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8",
        "The input (9 tokens) is longer than the model's context length (8 tokens).",
        "Your request exceeded model token limit: 8",
        "prompt token count of 9 exceeds the limit of 8",
        "invalid params, context window exceeds limit",
    ];
    let others = [
        "Too many tokens, please wait before trying again.",
        "You exceeded the limit of 8 input tokens per minute",
        "context deadline exceeded",
        "max_tokens is too large: 9. This model supports at most 8 completion tokens",
        "String too long: the description exceeds 1024 characters",
    ];
    for message in overflows.into_iter().chain(others) {
        let kind = error(Reply::json(400, &saying(message))).await.failure.kind;
        assert_eq!(kind == ContextOverflow, overflows.contains(&message), "{message}");
    }
}

#[tokio::test]
async fn a_call_that_the_server_could_not_parse_is_the_models_mistake() {
    let body = json!({"error": {"code": "tool_use_failed", "message": "No", "status_code": 400}});
    for reply in [Reply::json(400, &body), sse(std::slice::from_ref(&body))] {
        let error = error(reply).await;
        assert_eq!((error.failure.kind, error.model_mistake), (Transient, true));
    }
}

#[tokio::test]
async fn an_error_on_a_line_of_its_own_is_reported() {
    let start = r#"data: {"choices": [{"delta": {"content": "error: a"}}]}"#;
    let lines = [
        "error: {\"code\": 500, \"message\": \"Out of memory\"}\r\n\r\n",
        "{\"error\": {\"code\": 500, \"message\": \"Out of memory\"}}\n",
    ];
    for line in lines {
        for chunk_bytes in [1, usize::MAX] {
            let reply = Reply { chunk_bytes, ..Reply::stream(format!("{start}\n\n{line}")) };
            let heard = ask(Protocol::OpenAiChat).send(reply).await;
            assert_eq!(heard.trace(), "text | +error: a | error Transient");
            assert!(heard.error.unwrap().to_string().ends_with("Out of memory"), "{line}");
        }
    }
}

#[tokio::test]
async fn a_refused_image_is_marked() {
    assert!(error(Reply::json(500, &saying("image input is not supported"))).await.refused_images);
    assert!(!error(Reply::json(400, &saying("unknown field"))).await.refused_images);
}

#[tokio::test]
async fn refused_reasoning_is_marked() {
    let messages = [
        "messages.1.content.0: Invalid `signature` in `thinking` block",
        "The block is bound to a different conversation",
        "The encrypted content could not be verified",
        "Item 'rs_1' of type 'reasoning' was provided without its required following item.",
        "Item 'msg_1' of type 'message' was provided without its required 'reasoning' item",
        "Items are not persisted when `store` is set to false",
        "Corrupted thought signature",
    ];
    for message in messages {
        let error = error(Reply::json(400, &saying(message))).await;
        assert_eq!(
            (error.failure.kind, error.refused_reasoning),
            (InvalidRequest, true),
            "{message}"
        );
    }
}

#[tokio::test]
async fn the_server_can_say_whether_and_when_to_retry() {
    let reply = |status, name, value| with_header(Reply::json(status, &json!({})), name, value);
    let in_body = json!({"error": {"details": [{"retryDelay": "48s"}]}});
    let cases = [
        (reply(429, "retry-after", "18000"), Transient, Some(18_000_000)),
        (reply(429, "retry-after-ms", "20"), Transient, Some(20)),
        (reply(402, "retry-after", "0"), Transient, Some(0)),
        (Reply::json(429, &in_body), Transient, Some(48_000)),
        (reply(400, "x-should-retry", "true"), Transient, None),
        (reply(500, "x-should-retry", "false"), Unknown, None),
    ];
    for (reply, kind, millis) in cases {
        let error = error(reply).await;
        assert_eq!(
            (error.failure.kind, error.retry_after),
            (kind, millis.map(Duration::from_millis))
        );
    }
}

#[tokio::test]
async fn messages_name_the_cause_and_the_next_step() {
    let cases = [
        (401, "Bad key.", "Bad key. Check that the API key is valid and has access to this model."),
        (
            402,
            "Empty",
            "Empty. Add credit to the account or raise its limit, or use another model.",
        ),
        (404, "No m", "No m. Check the model's name and the base URL, which usually ends in /v1."),
    ];
    for (status, said, expected) in cases {
        let server = Server::start([Reply::json(status, &saying(said))]).await.unwrap();
        let error = ask(Protocol::Anthropic).send_to(&server.url).await.error.unwrap();
        assert_eq!(
            error.to_string(),
            format!("{} answered {status}: {expected}", server.url.trim_end_matches("/v1"))
        );
    }
}

#[tokio::test]
async fn a_key_that_the_server_echoes_is_hidden() {
    let escaped = format!(r#"{{"odd": "{}"}}"#, KEY.replace('/', r"\/"));
    let replies = [
        Reply::json(401, &saying(&format!("Bad key {KEY}"))),
        Reply::new(500, "text/plain", format!("{}{KEY}", "x".repeat(990))),
        Reply::new(400, "application/json", escaped),
        sse(&[saying(KEY)]),
        sse(&[json!(format!("not JSON {KEY}"))]),
        with_header(Reply::new(302, "text/plain", ""), "location", &format!("/{KEY}")),
    ];
    for reply in replies {
        let shown = format!("{:?}", error(reply).await);
        assert!(shown.contains("[key]") && !shown.contains(&KEY[..7]), "{shown}");
    }
}

#[tokio::test]
async fn a_key_in_the_url_is_hidden_also_when_the_server_echoes_it() {
    let rest = "/0123456789abcdef/v1?token=fedcba9876543210";
    let server = Server::start([Reply::json(400, &saying(&format!("No {rest}")))]).await.unwrap();
    let origin = server.url.trim_end_matches("/v1");
    let error = ask(Protocol::OpenAi).send_to(&format!("{origin}{rest}")).await.error.unwrap();
    assert_eq!(error.to_string(), format!("{origin} answered 400: No /[key]/v1?token=[key]"));
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    for protocol in Protocol::ALL {
        let mut target = Server::start([sse(&[])]).await.unwrap();
        let redirect = with_header(Reply::new(307, "text/plain", ""), "location", &target.url);
        let error = ask(*protocol).send(redirect).await.error.unwrap();
        assert_eq!(error.failure.kind, InvalidRequest);
        assert!(error.to_string().contains(&target.url), "{error}");
        assert!(target.requests.try_recv().is_err());
    }
}
