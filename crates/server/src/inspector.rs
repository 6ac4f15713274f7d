//! The inspector. It is one document, so that nothing else need be served without a token.

use std::sync::LazyLock;

use axum::{
    http::{HeaderName, header},
    response::Html,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};

/// The text of these files of the page's folder, each on lines of its own.
macro_rules! files {
    ($($name:literal),* $(,)?) => {
        concat!($(include_str!(concat!("../inspector/", $name)), "\n"),*)
    };
}

const HTML: &str = files!["index.html"];
const STYLE: &str = files!["base.css", "session.css", "message.css", "details.css"];
const LIBRARIES: &str = concat!(
    "/*\n",
    files!["vendor/LICENSES.txt"],
    "*/\n",
    files!["vendor/markdown-it.umd.min.js", "vendor/diff.min.js"],
);
/// They become one module, in this order.
const SCRIPT: &str = files![
    // Building blocks.
    "dom.js",
    "text.js",
    "steady.js",
    "dialog.js",
    "markdown.js",
    // Talking to the server.
    "access.js",
    "api.js",
    "poller.js",
    "tabs.js",
    "log.js",
    "outbox.js",
    // The transcript.
    "arguments.js",
    "blobs.js",
    "waits.js",
    "call.js",
    "message.js",
    "transcript.js",
    // The panel beside it.
    "timeline.js",
    "usage.js",
    "inbox.js",
    "tree.js",
    "setup.js",
    "details.js",
    // Acting on a session.
    "operations.js",
    "notice.js",
    "requests.js",
    "composer.js",
    // The page.
    "session.js",
    "sidebar.js",
    "keys.js",
    "app.js",
];

struct Page {
    html: String,
    policy: String,
}

static PAGE: LazyLock<Page> = LazyLock::new(|| {
    // A browser hashes them with LF line ends, whatever the checkout had.
    let [style, libraries, script] =
        [STYLE, LIBRARIES, SCRIPT].map(|text| text.replace("\r\n", "\n"));
    let hash = |source| BASE64_STANDARD.encode(Sha256::digest(source));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{}' 'sha256-{}'; style-src 'sha256-{}'; \
         connect-src 'self'; img-src blob: data:; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
        hash(&libraries),
        hash(&script),
        hash(&style),
    );
    let html = HTML
        .replace("/* style */", &style)
        .replace("/* script */", &script)
        .replace("/* libraries */", &libraries);
    Page { html, policy }
});

pub(crate) async fn page() -> ([(HeaderName, &'static str); 2], Html<&'static str>) {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, PAGE.policy.as_str()),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    (headers, Html(&PAGE.html))
}
