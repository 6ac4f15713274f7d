//! Framing, timeouts and limits.

use std::time::Duration;

use abide_provider::Protocol;
use abide_schema::FailureKind;
use futures_util::StreamExt;
use serde_json::json;
use tokio::{net::TcpSocket, time};

use crate::{
    chat::{delta, finish},
    harness::{Ask, ask, sse},
    server::{Reply, Server, Then},
};

fn chat() -> Ask {
    ask(Protocol::OpenAiChat)
}

fn one_chunk(then: Then) -> Reply {
    Reply { then, ..sse(&[delta(json!({"content": "a"}))]) }
}

#[tokio::test]
async fn comments_padding_crlf_and_a_bom_change_nothing() {
    let (text, stop) = (delta(json!({"content": "é"})), finish("stop"));
    let body = format!(
        "\u{feff}data:{text}  \r\n\r\n: wait\r\n\r\ndata:\n\nevent: x\nid: 1\ndata: {stop}\n\n"
    );
    let heard = chat().send(Reply { chunk_bytes: 1, ..Reply::stream(body) }).await;
    assert_eq!(heard.trace(), "text | +é | end | Stop");
}

#[tokio::test]
async fn events_of_any_shape_are_ignored_or_refused() {
    let odd =
        [json!(null), json!(7), json!([]), json!({"type": "novel", "choices": 7, "index": -1})];
    for protocol in Protocol::ALL {
        assert_eq!(ask(*protocol).hear(&odd).await.trace(), "error Transient");
    }
}

#[tokio::test]
async fn a_broken_connection_or_half_an_event_is_transient() {
    assert_eq!(chat().send(one_chunk(Then::Break)).await.trace(), "text | +a | error Transient");
    assert_eq!(chat().send(Reply::stream("data: {\"cho")).await.trace(), "error Transient");
    let no_answer = Reply { status: None, ..one_chunk(Then::Break) };
    assert_eq!(chat().send(no_answer).await.trace(), "error Transient");
}

#[tokio::test]
async fn an_unreachable_server_is_named() {
    // A bound port that nobody listens on refuses connections.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let error = chat().send_to(&format!("{url}/secret/v1/?key=secret")).await.error.unwrap();

    let message = error.to_string();
    assert_eq!(error.failure.kind, FailureKind::Transient);
    assert!(message.starts_with(&format!("{url} cannot be reached: ")), "{message}");
    assert!(message.ends_with("that the server is running.") && !message.contains("secret"));
}

/// The message of the error that comes once the clock is left to run ahead.
async fn timed_out(reply: Reply, items_before: usize) -> String {
    let mut server = Server::start([reply]).await.unwrap();
    let mut stream = chat().open(&server.url);
    for _ in 0..items_before {
        stream.next().await.unwrap().unwrap();
    }
    let next = tokio::spawn(async move { stream.next().await });
    server.requests.recv().await.unwrap();
    time::pause();
    let outcome = time::timeout(Duration::from_secs(3600), next).await;
    time::resume();
    let error = outcome.unwrap().unwrap().unwrap().unwrap_err();
    assert_eq!(error.failure.kind, FailureKind::Transient);
    error.to_string()
}

#[tokio::test]
async fn silence_times_out_by_default() {
    let no_headers = Reply { status: None, ..one_chunk(Then::Stall) };
    assert!(
        timed_out(no_headers, 0).await.contains("300s (the model option `first_byte_timeout`)")
    );

    let only_comments = Reply { then: Then::Stall, ..Reply::stream(": wait\n\n") };
    assert!(timed_out(only_comments, 0).await.contains("`first_byte_timeout`"));

    assert!(
        timed_out(one_chunk(Then::Stall), 2)
            .await
            .contains("300s (the model option `idle_timeout`)")
    );
}

#[tokio::test]
async fn dropping_a_stream_closes_its_connection() {
    // The server takes the second request only once the first client has left.
    let server = Server::start([one_chunk(Then::Stall), sse(&[finish("stop")])]).await.unwrap();
    let mut stream = chat().open(&server.url);
    stream.next().await.unwrap().unwrap();
    drop(stream);
    assert_eq!(chat().send_to(&server.url).await.trace(), "Stop");
}

#[tokio::test]
async fn a_stream_and_its_events_have_caps() {
    let many = sse(&vec![delta(json!({})); 100]);
    let endless =
        Reply { then: Then::Stall, ..Reply::stream(format!("data: {}", "x".repeat(2000))) };
    let large = sse(&[delta(json!({"content": "x".repeat(2000)}))]);
    let cases = [
        ("max_stream_bytes", many.clone()),
        ("max_event_bytes", Reply { chunk_bytes: 100, ..endless }),
        ("max_event_bytes", large),
    ];
    for (option, reply) in cases {
        let error = chat().options(json!({option: 1000})).send(reply).await.error.unwrap();
        assert_eq!(error.failure.kind, FailureKind::InvalidStream);
        assert!(error.to_string().contains(&format!("1000 bytes (the model option `{option}`)")));
    }
    let small_events = chat().options(json!({"max_event_bytes": 1000})).send(many).await;
    assert_eq!(small_events.trace(), "error Transient");
}

#[tokio::test]
async fn an_endless_error_body_is_cut() {
    let endless = Reply { then: Then::Stall, ..Reply::new(502, "text/html", "é".repeat(100_000)) };
    let error = chat().send(endless).await.error.unwrap();
    assert_eq!(error.failure.kind, FailureKind::Transient);
    assert_eq!(error.to_string().matches('é').count(), 1000);
}
