//! The inspector. It is one document, so that nothing else need be served without a token.

use std::sync::LazyLock;

use axum::{
    http::{HeaderName, header},
    response::Html,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};

const HTML: &str = include_str!("../inspector/index.html");
const STYLES: &[&str] =
    &[include_str!("../inspector/base.css"), include_str!("../inspector/session.css")];
/// They become one module, in this order.
const SCRIPTS: &[&str] = &[
    include_str!("../inspector/dom.js"),
    include_str!("../inspector/text.js"),
    include_str!("../inspector/api.js"),
    include_str!("../inspector/message.js"),
    include_str!("../inspector/transcript.js"),
    include_str!("../inspector/timeline.js"),
    include_str!("../inspector/details.js"),
    include_str!("../inspector/session.js"),
    include_str!("../inspector/sidebar.js"),
    include_str!("../inspector/app.js"),
];

struct Page {
    html: String,
    policy: String,
}

static PAGE: LazyLock<Page> = LazyLock::new(|| {
    // A browser hashes them with LF line ends, whatever the checkout had.
    let [style, script] = [STYLES, SCRIPTS].map(|files| files.concat().replace("\r\n", "\n"));
    let hash = |source| BASE64_STANDARD.encode(Sha256::digest(source));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; connect-src 'self'; \
         img-src blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
        hash(&script),
        hash(&style),
    );
    Page { html: HTML.replace("/* style */", &style).replace("/* script */", &script), policy }
});

pub(crate) async fn page() -> ([(HeaderName, &'static str); 2], Html<&'static str>) {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, PAGE.policy.as_str()),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    (headers, Html(&PAGE.html))
}
