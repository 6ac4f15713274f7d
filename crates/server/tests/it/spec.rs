//! The document, and what holds for every route in it.

use std::{env, fs};

use axum::{Router, http::Request};
use serde_json::json;

use crate::harness::{App, SPEC, TOKEN, filled, operations, request};

#[tokio::test]
async fn the_committed_document_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.json");
    let generated = format!("{:#}\n", App::new().await.get("/openapi.json").await.ok());
    if env::var_os("UPDATE_OPENAPI").is_some() {
        fs::write(path, &generated).unwrap();
    }
    let current = fs::read_to_string(path).unwrap().lines().eq(generated.lines());
    assert!(current, "the API has changed; run `UPDATE_OPENAPI=1 cargo test -p abide-server`");
}

#[test]
fn every_reference_resolves() {
    let text = SPEC.to_string();
    let targets: Vec<_> = text.split(r##""$ref":"#"##).skip(1).collect();
    assert!(!targets.is_empty());
    for target in targets {
        let pointer = target.split('"').next().unwrap();
        assert!(SPEC.pointer(pointer).is_some(), "{pointer}");
    }
}

#[tokio::test]
async fn only_four_routes_answer_without_the_token() {
    let app = App::new().await;
    let longer = format!("Bearer {TOKEN}x");
    let wrong = [None, Some("Bearer"), Some("Bearer open"), Some(TOKEN), Some(longer.as_str())];
    let routes = operations().map(|(method, path, _)| (method, path));
    let mut open = Vec::new();
    for (method, path) in
        routes.chain([("GET".into(), "/nowhere"), ("PATCH".into(), "/v1/sessions")])
    {
        for credentials in wrong {
            let mut request = Request::builder().method(&*method).uri(filled(path, "s"));
            if let Some(credentials) = credentials {
                request = request.header("authorization", credentials);
            }
            if app.raw(request, ()).await.status() != 401 {
                open.push(path);
            }
        }
    }
    open.dedup();
    assert_eq!(open, ["/", "/healthz", "/readyz", "/openapi.json"]);
}

#[tokio::test]
async fn every_body_refuses_an_unknown_field_by_name() {
    let app = App::new().await;
    let takes_json = |operation: &serde_json::Value| {
        operation["requestBody"]["content"].get("application/json").is_some()
    };
    // AG-UI asks that fields of its later versions be ignored.
    for (method, path, _) in
        operations().filter(|(_, path, it)| takes_json(it) && *path != "/v1/ag-ui")
    {
        let mut body = json!({ "baseUrl": "x" });
        if path.starts_with("/v1/requests") {
            body["type"] = "allow".into();
        }
        let detail = app.json(&method, &filled(path, "s"), body).await.is(400, "invalid-request");
        assert!(detail.contains("unknown field `baseUrl`"), "{path}: {detail}");
    }
}

#[tokio::test]
async fn every_kind_of_mistake_is_a_problem() {
    let app = App::new().await;
    for body in ["{", "[]", "null", "{} {}", r#"{"id":7}"#, r#"{"id":"a/b"}"#] {
        app.send(request("POST", "/v1/sessions"), body).await.is(400, "invalid-request");
    }
    for path in ["/v1/sessions?limit=0", "/v1/sessions?x=1", "/v1/sessions/%FF", "/v1/sessions/-"] {
        app.get(path).await.is(400, "invalid-request");
    }
    for path in ["/nowhere", "/v1/sessions/other", "/v1/sessions/s/prompts/p", "/v1/requests/r"] {
        app.get(path).await.is(404, "not-found");
    }
    app.delete("/v1/sessions").await.is(405, "method-not-allowed");
    app.delete("/healthz").await.is(405, "method-not-allowed");
    app.send(request("POST", "/v1/sessions"), "\u{feff}{\r\n}\r\n").await.ok();
}

#[tokio::test]
async fn the_router_can_be_nested_under_a_path_with_parameters() {
    let mut app = App::new().await;
    app.router = Router::new().nest("/{tenant}/agents", app.router);
    assert_eq!(app.get("/acme/agents/v1/sessions/s").await.ok()["id"], "s");
    assert_eq!(app.get("/acme/agents/openapi.json").await.ok(), *SPEC);
    let page = app.raw(request("GET", "/acme/agents"), ()).await;
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
}
