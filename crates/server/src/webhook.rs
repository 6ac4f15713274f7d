//! Posts notices to a URL, signed as [Standard Webhooks](https://www.standardwebhooks.com) says.

use std::{fmt, sync::Arc, time::Duration};

use abide_runner::{BoxError, Clock, Notice, NoticeBody, NoticeHandler, Runtime, async_trait};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Client, Url, header::CONTENT_TYPE, redirect::Policy};
use sha2::Sha256;

/// The minimum that Standard Webhooks allows.
const MIN_SECRET_BYTES: usize = 24;
const TIMEOUT: Duration = Duration::from_secs(15);

/// An endpoint that gets each notice at least once, as [`Runtime::consume`] describes.
#[derive(Clone)]
#[must_use = "nothing is delivered before it is started"]
pub struct Webhook {
    url: Url,
    signer: Hmac<Sha256>,
    types: Option<Vec<String>>,
}

/// Why a webhook cannot be used. No message holds its secret or its URL.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WebhookError {
    /// The URL is not one.
    #[error("its URL must begin with http:// or https://")]
    Url,
    /// The secret is malformed or short.
    #[error(
        "its secret must be `whsec_` and at least {MIN_SECRET_BYTES} bytes in base64; \
         `echo whsec_$(openssl rand -base64 32)` makes one"
    )]
    Secret,
    /// No notice has this type.
    #[error("there is no type `{0}`: use {known}", known = NoticeBody::TYPES.join(", "))]
    Type(String),
    /// No HTTP client could be made.
    #[error("cannot make an HTTP client: {0}")]
    Client(String),
    /// The runtime refused it.
    #[error(transparent)]
    Runtime(#[from] abide_runner::Error),
}

impl Webhook {
    /// One that gets notices of every type.
    pub fn new(url: &str, secret: &str) -> Result<Self, WebhookError> {
        let url = url.parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
        let signer = key
            .filter(|key| key.len() >= MIN_SECRET_BYTES)
            .and_then(|key| Hmac::new_from_slice(&key).ok());
        Ok(Self {
            url: url.ok_or(WebhookError::Url)?,
            signer: signer.ok_or(WebhookError::Secret)?,
            types: None,
        })
    }

    /// Has it get only notices of these types, such as `request.opened`.
    pub fn types(
        self,
        types: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, WebhookError> {
        let types = Vec::from_iter(types.into_iter().map(Into::into));
        match types.iter().find(|name| !NoticeBody::TYPES.contains(&name.as_str())) {
            Some(unknown) => Err(WebhookError::Type(unknown.clone())),
            None => Ok(Self { types: Some(types), ..self }),
        }
    }

    /// Delivers until `runtime` shuts down. The store remembers its progress under `name`.
    pub async fn start(self, runtime: &Runtime, name: &str) -> Result<(), WebhookError> {
        // A redirect would let the endpoint name another URL for the server to call.
        let client = Client::builder().redirect(Policy::none()).timeout(TIMEOUT).build();
        let client = client.map_err(|error| WebhookError::Client(error.to_string()))?;
        Ok(runtime
            .consume(name, Sender { webhook: self, client, clock: runtime.clock().clone() })
            .await?)
    }

    fn signature(&self, id: &str, timestamp: i64, body: &str) -> String {
        let signed = self.signer.clone().chain_update(format!("{id}.{timestamp}.{body}"));
        format!("v1,{}", BASE64_STANDARD.encode(signed.finalize().into_bytes()))
    }
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhook").field("types", &self.types).finish_non_exhaustive()
    }
}

struct Sender {
    webhook: Webhook,
    client: Client,
    clock: Arc<dyn Clock>,
}

#[async_trait]
impl NoticeHandler for Sender {
    fn wants(&self, notice: &Notice) -> bool {
        self.webhook
            .types
            .as_ref()
            .is_none_or(|types| types.iter().any(|it| it == notice.body.name()))
    }

    async fn handle(&self, notice: &Notice) -> Result<(), BoxError> {
        let (id, body) = (notice.id.to_string(), serde_json::to_string(notice)?);
        let timestamp = self.clock.now().0 / 1000;
        let request = self
            .client
            .post(self.webhook.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-signature", self.webhook.signature(&id, timestamp, &body))
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp);
        match request.body(body).send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("the endpoint answered {}", response.status()).into()),
            Err(error) => Err(root_cause(&error.without_url()).into()),
        }
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
