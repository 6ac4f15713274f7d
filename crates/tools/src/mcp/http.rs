//! The streamable HTTP transport.

use std::{collections::HashMap, sync::Arc};

use abide_domain::ports::BoxError;
use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
    redirect,
};
use rmcp::{
    model::{ClientJsonRpcMessage, JsonRpcMessage},
    transport::{
        StreamableHttpClientTransport,
        common::client_side_sse::{BoxedSseResponse, ExponentialBackoff},
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
            StreamableHttpPostResponse,
        },
    },
};

use super::config::{Remote, secret};

const STREAM_RETRIES: usize = 2;

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpError = StreamableHttpError<reqwest::Error>;

pub(super) fn transport(
    remote: &Remote,
) -> Result<StreamableHttpClientTransport<Client>, BoxError> {
    if !Url::parse(&remote.url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        return Err("`url` must be a URL that starts with http:// or https://".into());
    }
    let mut config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str());
    config.auth_header = remote.token_env.as_deref().map(secret).transpose()?;
    for (name, value) in &remote.headers {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, value) = header.ok_or_else(|| format!("the header `{name}` is not valid"))?;
        config.custom_headers.insert(name, value);
    }
    let mut retries = ExponentialBackoff::default();
    retries.max_times = Some(STREAM_RETRIES);
    config.retry_config = Arc::new(retries);
    // A redirect would take the headers elsewhere, and reusing a stream's connection can stall.
    let client = reqwest::Client::builder().redirect(redirect::Policy::none());
    let client = Client(client.pool_max_idle_per_host(0).build()?);
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

/// Gives an error the id of the request that it answers.
///
/// A server that has restarted often refuses a request without naming it. rmcp drops such an
/// error, which would leave the call waiting for its timeout.
#[derive(Clone)]
pub(super) struct Client(reqwest::Client);

impl StreamableHttpClient for Client {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let id = match &message {
            JsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        let mut response = self.0.post_message(uri, message, session, token, headers).await?;
        if let StreamableHttpPostResponse::Json(JsonRpcMessage::Error(error), _) = &mut response {
            error.id = id;
        }
        Ok(response)
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.0.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        self.0.get_stream(uri, session, last_event, token, headers).await
    }
}
