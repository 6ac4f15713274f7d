//! Which pages a browser lets call the server.

use std::{str::FromStr, time::Duration};

use axum::http::{HeaderValue, Method, header};
use reqwest::Url;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

/// The origin of a page, such as `https://app.example.com`, or `*` for any. Make it with [`str::parse`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin(HeaderValue);

/// A string that no browser would send as an origin.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("an origin is a scheme, a host and perhaps a port, such as http://localhost:3000")]
#[non_exhaustive]
pub struct InvalidOrigin;

impl FromStr for Origin {
    type Err = InvalidOrigin;

    fn from_str(text: &str) -> Result<Self, InvalidOrigin> {
        if text == "*" {
            return Ok(Self(HeaderValue::from_static("*")));
        }
        let url: Url = text.parse().map_err(|_| InvalidOrigin)?;
        let origin = url.as_str().trim_end_matches('/');
        let is_bare =
            url.has_host() && url.username().is_empty() && origin.matches('/').count() == 2;
        origin
            .parse()
            .ok()
            .filter(|_| is_bare && !origin.contains('*'))
            .map(Self)
            .ok_or(InvalidOrigin)
    }
}

/// Tokens travel in a header that a page must set itself, so no cookie is ever allowed.
pub(crate) fn layer(origins: Vec<Origin>) -> CorsLayer {
    let is_any = origins.iter().any(|origin| origin.0 == "*");
    let listed = origins.into_iter().map(|origin| origin.0);
    CorsLayer::new()
        .allow_origin(if is_any { AllowOrigin::any() } else { AllowOrigin::list(listed) })
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([header::RETRY_AFTER])
        .max_age(Duration::from_mins(10))
}
