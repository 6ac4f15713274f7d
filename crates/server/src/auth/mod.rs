//! Who a request is from, and what it may reach.
//!
//! [`authenticate`] gives each request a [`Caller`], whose runtime reaches one tenant. Handlers have
//! no other, so none can forget the tenant. [`authorize`] then checks the scope that the route table names.

pub(crate) mod caller;
pub(crate) mod scoped;
pub(crate) mod token;

use std::{sync::Arc, time::Duration};

use abide_runner::Tenant;
use axum::{
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, Uri, header},
    middleware::Next,
    response::Response,
};
use futures_util::StreamExt;

use self::{caller::Caller, scoped::TokenScope};
use crate::{
    problem::{Code, Problem},
    state::ServerState,
};

/// What a scoped token must have for a route. The server's own token passes everywhere.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Needs {
    AnyOf(&'static [TokenScope]),
    OwnToken,
}

pub(crate) async fn authenticate(
    State(state): State<Arc<ServerState>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let claims = state.verify(bearer_token(request.headers())?)?;
    let expires_at = claims.as_ref().map(|claims| claims.expires_at);
    let tenant = take_tenant(request.uri_mut())?;
    let caller = ServerState::caller(&state, claims, tenant)?;
    let clock = caller.runtime.clock().clone();
    request.extensions_mut().insert(caller);
    // A handler is never cut off, because a 401 must mean that nothing was changed.
    let response = next.run(request).await;
    let Some(expires_at) = expires_at else { return Ok(response) };

    let expiry = clock.sleep(expires_at.since(clock.now()));
    let is_stream =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == "text/event-stream");
    let until_expiry = |body: Body| Body::from_stream(body.into_data_stream().take_until(expiry));
    Ok(if is_stream { response.map(until_expiry) } else { response })
}

pub(crate) async fn authorize(
    State(needs): State<Needs>,
    caller: Caller,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    // The token may have expired while the body arrived.
    if caller.time_left() == Some(Duration::ZERO) {
        return Err(scoped::expired());
    }
    match needs {
        Needs::AnyOf(scopes) => caller.require_scope(scopes)?,
        Needs::OwnToken if caller.claims().is_none() => {}
        Needs::OwnToken => {
            return Err(Problem::new(Code::Forbidden, "this needs the server's own token"));
        }
    }
    Ok(next.run(request).await)
}

fn bearer_token(headers: &HeaderMap) -> Result<&str, Problem> {
    let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    match credentials.and_then(|text| text.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(unauthorized()),
    }
}

pub(crate) fn unauthorized() -> Problem {
    let advice = "send the server's token in the header `Authorization: Bearer TOKEN`";
    Problem::new(Code::Unauthorized, advice)
}

/// Takes `tenant` out of the query, which handlers then parse strictly. An empty one is the default tenant.
fn take_tenant(uri: &mut Uri) -> Result<Option<Option<Tenant>>, Problem> {
    let pairs = uri.query().unwrap_or_default().split('&');
    let (named, others): (Vec<_>, Vec<_>) =
        pairs.partition(|pair| pair.split('=').next() == Some("tenant"));
    let name = match named[..] {
        [] => return Ok(None),
        [pair] => String::from_iter(form_urlencoded::parse(pair.as_bytes()).map(|(_, name)| name)),
        _ => return Err(Problem::invalid("give `tenant` only once")),
    };
    let tenant = Some(name).filter(|name| !name.is_empty()).map(Tenant::try_from).transpose();
    *uri = format!("{}?{}", uri.path(), others.join("&")).parse().map_err(Problem::invalid)?;
    tenant.map(Some).map_err(Problem::invalid)
}
