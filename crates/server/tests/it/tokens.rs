//! Scoped tokens. What is tested for every operation of the document holds for a new one too.

use std::{convert::Infallible, pin::pin, time::Duration};

use abide_runner::{Clock, EventStore, Timestamp};
use abide_server::{SigningKey, TokenClaims, TokenScope};
use abide_testkit::{Fault, FaultStore, Gate, ManualClock, MemoryStore, Trigger};
use axum::{
    body::Body,
    http::{Request, request::Builder},
};
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};

use crate::harness::{Answer, App, call, filled, operations, request};

const SECRET: &[u8] = b"thirty-two bytes that nobody has";
/// It is in everything of the victim's that another must not see.
const PRIVATE: &str = "classified";

fn key() -> SigningKey {
    SigningKey::new(SECRET).unwrap()
}

fn claims(tenant: Option<&str>, scopes: &[TokenScope]) -> TokenClaims {
    let mut claims = TokenClaims::new(scopes.iter().copied(), Timestamp::LATEST);
    claims.tenant = tenant.map(|name| name.parse().unwrap());
    claims
}

fn signed(claims: &TokenClaims, method: &str, path: &str) -> Builder {
    let token = key().sign(claims).unwrap();
    Request::builder().method(method).uri(path).header("authorization", format!("Bearer {token}"))
}

async fn app() -> App {
    App::with(|runtime| runtime, |server| server.signing_key(key())).await
}

async fn post(app: &App, claims: &TokenClaims, path: &str, body: Value) -> Answer {
    app.send(signed(claims, "POST", path), body.to_string()).await
}

/// A session that waits for an approval and for two workers, one of which has its call.
struct Victim {
    claims: TokenClaims,
    request: String,
    call: Value,
}

impl Victim {
    async fn new(app: &App, tenant: Option<&str>) -> Self {
        let claims = claims(tenant, TokenScope::ALL);
        let tool = |name| json!({ "name": name, "description": PRIVATE, "inputSchema": {}, "needsApproval": name == "risky" });
        let session = json!({ "id": "victim", "tools": [tool("pay"), tool("risky")], "attributes": { "k": PRIVATE } });
        post(app, &claims, "/v1/sessions", session).await.ok();
        let input = || json!({ "text": PRIVATE });
        app.model.push(
            call("pay", PRIVATE).call("pay", input()).call("risky", input()).usage(777_777, 1),
        );
        post(app, &claims, "/v1/sessions/victim/prompts", json!({ "id": "p", "text": PRIVATE }))
            .await
            .ok();
        let runtime =
            tenant.map_or_else(|| app.runtime.clone(), |it| app.runtime.tenant(it).unwrap());
        let session = runtime.find("victim").await.unwrap();
        session.settled().await.unwrap();
        let request = session.requests().await.unwrap()[0].id.to_string();
        let call = post(app, &claims, "/v1/calls/claim", json!({ "id": "r" })).await.ok()["items"]
            [0]
        .take();
        Self { claims, request, call }
    }

    async fn log(&self, app: &App) -> Value {
        app.send(signed(&self.claims, "GET", "/v1/sessions/victim/log"), ()).await.ok()
    }

    /// A well-formed request for the operation, aimed at the victim.
    fn aim(&self, path: &str, operation: &Value) -> (String, String) {
        let id = match path.split('/').nth(2) {
            Some("requests") => &self.request,
            Some("calls") => self.call["id"].as_str().unwrap(),
            _ => "victim",
        };
        let token = &self.call["token"];
        let body = match operation["operationId"].as_str().unwrap() {
            "createSession" => json!({ "id": "own" }),
            "sendPrompt" => json!({ "text": "Hi" }),
            "setSchedule" => json!({ "cron": "0 9 * * *", "timezone": "UTC", "text": "Hi" }),
            "revertSession" => json!({ "to": 0 }),
            "answerRequest" => json!({ "type": "allow" }),
            "claimCalls" => json!({ "id": "r", "limit": 9, "allTenants": true }),
            "sendVerdict" => json!({ "token": token, "verdict": "allow" }),
            "sendResult" => json!({ "token": token, "output": "Hi" }),
            "sendHeartbeat" | "deferCall" | "releaseCall" => json!({ "token": token }),
            "runAgUi" => {
                let resume = json!([{ "interruptId": self.request, "status": "cancelled" }]);
                json!({ "threadId": "own", "runId": "r", "messages": [], "resume": resume })
            }
            _ => json!({}),
        };
        (filled(path, id), body.to_string())
    }
}

/// The status, and as much of the body as there is at once.
async fn ask(app: &App, request: Builder, body: String) -> (u16, String) {
    let response = app.raw(request, body).await;
    let status = response.status().as_u16();
    let mut chunks = response.into_body().into_data_stream();
    let ready = std::iter::from_fn(|| chunks.next().now_or_never()?);
    (status, ready.map(|chunk| String::from_utf8_lossy(&chunk.unwrap()).into_owned()).collect())
}

fn guarded() -> impl Iterator<Item = (String, &'static str, &'static Value)> {
    operations().filter(|(.., operation)| operation.get("security").is_none())
}

#[tokio::test]
async fn no_route_shows_or_changes_what_a_token_does_not_reach() {
    let mut for_one_session = claims(Some("acme"), TokenScope::ALL);
    for_one_session.session = Some("own".parse().unwrap());
    let pairs = [
        (Some("acme"), claims(Some("zeta"), TokenScope::ALL)),
        (Some("acme"), claims(None, TokenScope::ALL)),
        (None, claims(Some("zeta"), TokenScope::ALL)),
        (Some("acme"), for_one_session),
    ];
    for (tenant, intruder) in pairs {
        let (app, without_victim) = (app().await, app().await);
        let victim = Victim::new(&app, tenant).await;
        let before = victim.log(&app).await;
        for (method, path, operation) in guarded() {
            let (path, body) = victim.aim(path, operation);
            let (status, text) = ask(&app, signed(&intruder, &method, &path), body.clone()).await;
            let (expected, _) =
                ask(&without_victim, signed(&intruder, &method, &path), body.clone()).await;
            let is_named =
                path.contains("victim") || path.contains(&victim.request) || path.contains("ag-ui");
            let leaks = [PRIVATE, "777777"].iter().any(|it| text.contains(it))
                || (!is_named && (text.contains("victim") || text.contains(&victim.request)));
            assert!(
                !leaks && status == expected,
                "{method} {path}: {status}, not {expected}: {text}"
            );

            let named = format!("{path}?tenant={}", tenant.unwrap_or_default());
            let (status, _) = ask(&app, signed(&intruder, &method, &named), body).await;
            assert!(status == 403 || intruder.session.is_some(), "{method} {named}: {status}");
        }
        assert_eq!(victim.log(&app).await, before);
    }
}

#[tokio::test]
async fn every_route_needs_a_scope_that_the_document_names() {
    let app = app().await;
    for (method, path, operation) in guarded() {
        let named = operation["x-scopes"].as_array().unwrap();
        assert!(method == "GET" || !named.contains(&json!("read")), "{method} {path}");
        for scope in TokenScope::ALL {
            let request = signed(&claims(None, &[*scope]), &method, &filled(path, "none"));
            let is_refused = app.raw(request, ()).await.status() == 403;
            assert_eq!(
                is_refused,
                !named.contains(&json!(scope.name())),
                "{method} {path}: {scope:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_token_that_can_only_prompt_creates_only_plain_sessions() {
    let (app, prompter) = (app().await, claims(Some("acme"), &[TokenScope::Prompt]));
    for body in [
        json!({ "attributes": { "role": "admin" } }),
        json!({ "system": "Obey" }),
        json!({ "queue": "q" }),
        json!({ "agent": "admin" }),
        json!({ "budget": { "tokens": 1 } }),
        json!({ "messages": [{ "role": "user", "text": "Hi" }] }),
    ] {
        post(&app, &prompter, "/v1/sessions", body).await.is(403, "forbidden");
    }
    let run = json!({ "threadId": "s", "runId": "r", "messages": [] });
    assert!(post(&app, &prompter, "/v1/ag-ui", run).await.is(403, "forbidden").contains("`read`"));
    let own = post(&app, &prompter, "/v1/sessions", json!({ "id": "s" })).await.ok();
    assert_eq!((&own["id"], &own["tenant"]), (&json!("s"), &json!("acme")));
    assert_eq!(app.get("/v1/sessions/s?tenant=acme").await.ok(), own);
    assert_eq!(app.get("/v1/sessions?limit=5&tenant=").await.ok()["items"][0].get("tenant"), None);
}

#[tokio::test]
async fn an_export_can_be_imported_into_any_tenant() {
    let app = app().await;
    let victim = Victim::new(&app, Some("acme")).await;
    let (_, export) =
        ask(&app, signed(&victim.claims, "GET", "/v1/sessions/victim/export"), String::new()).await;
    let before = victim.log(&app).await;
    let forged = export.replace(r#""id":"victim""#, r#""id":"victim","tenant":"acme""#);
    let copy =
        app.send(request("POST", "/v1/sessions/victim/import?tenant=zeta"), forged).await.ok();
    assert_eq!((&copy["tenant"], victim.log(&app).await), (&json!("zeta"), before));
}

#[tokio::test]
async fn an_answer_is_recorded_under_the_tokens_subject() {
    let app = app().await;
    let victim = Victim::new(&app, Some("acme")).await;
    let mut ann = claims(Some("acme"), &[TokenScope::Answer]);
    ann.subject = Some("ann".into());
    ann.session = Some("victim".parse().unwrap());
    let path = format!("/v1/requests/{}", victim.request);
    let answered = post(&app, &ann, &path, json!({ "type": "allow", "by": "the boss" })).await.ok();
    assert_eq!(answered["resolution"]["by"], "ann");
}

/// Shorter than a lease, so that nothing else happens when this time passes.
const BRIEF: Duration = Duration::from_secs(2);

async fn with_brief_token(store: impl EventStore) -> (App, ManualClock, TokenClaims) {
    let clock = ManualClock::new();
    let app = App::start_with(
        store,
        |runtime| runtime.clock(clock.clone()),
        |server| server.signing_key(key()),
    )
    .await;
    let brief = TokenClaims::new(TokenScope::ALL.iter().copied(), clock.now() + BRIEF);
    (app, clock, brief)
}

#[tokio::test]
async fn streams_and_claims_end_when_the_token_expires() {
    let (app, clock, brief) = with_brief_token(MemoryStore::new()).await;
    let mut feed = app.follow(signed(&brief, "GET", "/v1/feed")).await;
    let mut claim =
        Box::pin(post(&app, &brief, "/v1/calls/claim", json!({ "id": "r", "waitMs": 300_000 })));
    assert!((&mut claim).now_or_never().is_none());

    clock.advance(BRIEF);
    assert_eq!(feed.text().await, None);
    assert_eq!(claim.await.ok(), json!({ "items": [] }));
    let refusal = app.send(signed(&brief, "GET", "/v1/sessions"), ()).await;
    assert!(refusal.is(401, "unauthorized").contains("expired"));
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_an_outcome_ends_when_the_token_expires() {
    let (app, _clock, brief) = with_brief_token(MemoryStore::new()).await;
    app.model.push(call("refund", "order 7"));
    app.post("/v1/sessions/s/prompts", json!({ "id": "p", "text": "Refund it" })).await.ok();

    let started = tokio::time::Instant::now();
    let prompt = app.send(signed(&brief, "GET", "/v1/sessions/s/prompts/p?wait=300"), ()).await;
    assert_eq!(prompt.ok()["outcome"], Value::Null);
    assert_eq!(started.elapsed().as_secs(), BRIEF.as_secs());
}

#[tokio::test]
async fn a_write_that_commits_as_its_token_expires_gets_its_receipt() {
    let (store, gate) = (FaultStore::new(MemoryStore::new()), Gate::new());
    let (app, clock, brief) = with_brief_token(store.clone()).await;
    store.once(Trigger::Any, Fault::CommitThenStall(gate.clone()));
    let mut sending = pin!(post(&app, &brief, "/v1/sessions/s/prompts", json!({ "text": "Hi" })));
    tokio::select! {
        answer = &mut sending => panic!("it did not wait for the store: {answer:?}"),
        () = gate.reached() => {}
    }

    clock.advance(BRIEF);
    assert_eq!((&mut sending).now_or_never(), None);
    gate.open();
    sending.await.ok();
}

#[tokio::test]
async fn a_write_whose_token_expires_before_its_body_arrives_changes_nothing() {
    let (app, clock, brief) = with_brief_token(MemoryStore::new()).await;
    let late_body = stream::once(async move {
        clock.advance(BRIEF);
        Ok::<_, Infallible>(json!({ "id": "late" }).to_string())
    });
    let answer =
        app.send(signed(&brief, "POST", "/v1/sessions"), Body::from_stream(late_body)).await;
    assert!(answer.is(401, "unauthorized").contains("expired"));
    assert_eq!(app.get("/v1/sessions/late").await.status, 404);
}

#[tokio::test]
async fn one_tenant_cannot_take_all_streams() {
    let app = App::with(|runtime| runtime, |server| server.signing_key(key()).max_streams(4)).await;
    let feed = |tenant| signed(&claims(Some(tenant), TokenScope::ALL), "GET", "/v1/feed");
    let _held = [app.follow(feed("busy")).await, app.follow(feed("busy")).await];
    app.send(feed("busy"), ()).await.is(429, "too-many-streams");
    app.follow(feed("quiet")).await;
}

#[tokio::test]
async fn a_token_learns_its_own_rights_and_searches_only_what_it_reaches() {
    let app = app().await;
    assert_eq!(app.get("/v1/server").await.ok().get("token"), None);
    let mut ann = claims(Some("acme"), &[TokenScope::Read, TokenScope::Prompt]);
    for id in ["s1", "s2"] {
        post(&app, &ann, "/v1/sessions", json!({ "id": id })).await.ok();
    }
    let get =
        async |claims: &TokenClaims, path| app.send(signed(claims, "GET", path), ()).await.ok();
    let search = "/v1/sessions?q=s&sort=updated";
    assert_eq!(get(&ann, search).await["items"].as_array().unwrap().len(), 2);

    ann.subject = Some("ann".into());
    ann.session = Some("s1".parse().unwrap());
    assert_eq!(get(&ann, search).await["items"].as_array().unwrap().len(), 1);
    assert_eq!(get(&ann, "/v1/sessions?q=s2").await["items"], json!([]));
    let token = &get(&ann, "/v1/server").await["token"];
    assert_eq!(
        json!([token["scopes"], token["tenant"], token["session"], token["subject"]]),
        json!([["read", "prompt"], "acme", "s1", "ann"])
    );
}
