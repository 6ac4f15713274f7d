//! What handlers take from a request. Each refusal is a [`Problem`].

use std::{collections::BTreeMap, error::Error, fmt::Display, str::FromStr};

use abide_runner::{Session, SessionInfo, count_json_values};
use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::request::Parts,
};
use serde::de::DeserializeOwned;

use crate::{
    auth::caller::Caller,
    problem::{Code, Problem},
    state::Access,
};

/// A parsed value takes some fifty times the bytes of its text. The largest output schema has fewer.
const MAX_JSON_VALUES: usize = 200_000;

/// The session in the path, which the request may read.
pub(crate) struct Readable(pub(crate) Session, pub(crate) SessionInfo);

/// The session in the path, which the request may change.
pub(crate) struct Writable(pub(crate) Session);

impl Readable {
    pub(crate) async fn find(caller: &Caller, id: &str, needed: Access) -> Result<Self, Problem> {
        let session = caller.runtime.find(id).await?;
        let info = session.info().await?;
        caller.require(needed, &info.profile)?;
        Ok(Self(session, info))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Readable {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let id: String = Ids::from_request_parts(parts, state).await?.get("id")?;
        Self::find(&Caller::from_request_parts(parts, state).await?, &id, Access::Read).await
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Writable {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Readable(session, info) = Readable::from_request_parts(parts, state).await?;
        Caller::from_request_parts(parts, state).await?.require(Access::Write, &info.profile)?;
        Ok(Self(session))
    }
}

/// The path's parameters, by name: an application may have nested the router under its own.
pub(crate) struct Ids(BTreeMap<String, String>);

impl Ids {
    pub(crate) fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, Problem> {
        self.0.get(name).map_or("", String::as_str).parse().map_err(Problem::invalid)
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Ids {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(ids)| Self(ids)).map_err(|cause| Problem::invalid(cause.body_text()))
    }
}

/// The query string.
pub(crate) struct Params<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = Query::try_from_uri(&parts.uri);
        query.map(|Query(params)| Self(params)).map_err(|rejection| {
            let cause = rejection.source().unwrap_or(&rejection);
            Problem::invalid(format!("in the query, {cause}"))
        })
    }
}

/// The caller's W3C trace, which the work for a prompt continues.
pub(crate) struct Traceparent(pub(crate) Option<String>);

impl<S: Sync> FromRequestParts<S> for Traceparent {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(Self(parts.headers.get("traceparent").and_then(|it| it.to_str().ok()).map(Into::into)))
    }
}

/// The whole body, which [`crate::body`] has held to its limits.
pub(crate) struct RawBody(pub(crate) Bytes);

impl<S: Send + Sync> FromRequest<S> for RawBody {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let bytes = Bytes::from_request(request, state).await;
        bytes.map(Self).map_err(|cause| Problem::invalid(cause.body_text()))
    }
}

/// A JSON object, whatever the `Content-Type` says. No body is the empty object.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let RawBody(bytes) = RawBody::from_request(request, state).await?;
        let json = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
            [] => b"{}",
            json @ [b'{', ..] => json,
            // serde would fill a struct from an array.
            _ => return Err(Problem::invalid("the body must be a JSON object")),
        };
        if count_json_values(json) > MAX_JSON_VALUES {
            let detail = format!("the body has more than {MAX_JSON_VALUES} JSON values");
            return Err(Problem::new(Code::TooLarge, detail));
        }
        let invalid = |cause: &dyn Display| Problem::invalid(format!("in the body, {cause}"));
        let mut parser = serde_json::Deserializer::from_slice(json);
        let body =
            serde_path_to_error::deserialize(&mut parser).map_err(|cause| invalid(&cause))?;
        parser.end().map_err(|cause| invalid(&cause))?;
        Ok(Self(body))
    }
}
