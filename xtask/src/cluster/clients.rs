//! Clients behind a load balancer, which repeat a request until some node acknowledges it.

use std::{
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{nodes::TOKEN, trial::TIME_LIMIT};

/// Shorter than a pause, so a paused node wakes to requests that another node has served.
const TIMEOUT: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Clients {
    urls: Mutex<Vec<String>>,
    turn: AtomicUsize,
    repeats: AtomicUsize,
}

impl Clients {
    /// The nodes that get requests, in turn.
    pub(super) fn urls(&self) -> MutexGuard<'_, Vec<String>> {
        self.urls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many requests have been sent again.
    pub(super) fn repeats(&self) -> usize {
        self.repeats.load(Ordering::Relaxed)
    }

    /// Creates one of `sessions` every `pace`, and queues `prompts` in it. Returns once every
    /// prompt is acknowledged.
    pub(super) fn send(&self, sessions: &[String], prompts: &[&str], pace: Duration) -> Result<()> {
        let http = &reqwest::Client::builder().no_proxy().timeout(TIMEOUT).build()?;
        let clients = sessions.iter().zip(0..).map(|(id, place)| async move {
            sleep(pace * place).await;
            self.post(http, "/v1/sessions", json!({ "id": id })).await?;
            for prompt in prompts {
                let body = json!({ "id": prompt, "text": prompt, "delivery": "queue" });
                self.post(http, &format!("/v1/sessions/{id}/prompts"), body).await?;
            }
            anyhow::Ok(())
        });
        crate::block_on(try_join_all(clients)).map(drop)
    }

    async fn post(&self, http: &reqwest::Client, path: &str, body: Value) -> Result<()> {
        let start = Instant::now();
        loop {
            let request = http.post(self.next_url()? + path).bearer_auth(TOKEN).json(&body);
            let failure = match request.send().await {
                Ok(response) if response.status().is_success() => return Ok(()),
                Ok(response) => {
                    let status = response.status();
                    let failure = anyhow!("{status}: {:?}", response.text().await);
                    ensure!(status.as_u16() == 503, "{path} was refused with {failure}");
                    failure
                }
                Err(error) => error.into(),
            };
            ensure!(start.elapsed() < TIME_LIMIT, "no node acknowledges {path}: {failure:#}");
            self.repeats.fetch_add(1, Ordering::Relaxed);
            sleep(RETRY).await;
        }
    }

    fn next_url(&self) -> Result<String> {
        let urls = self.urls();
        let turn = self.turn.fetch_add(1, Ordering::Relaxed);
        let index = turn.checked_rem(urls.len()).context("no node takes requests")?;
        Ok(urls[index].clone())
    }
}
