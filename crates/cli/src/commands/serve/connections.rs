//! Accepts connections, and closes those that only use up descriptors.

use std::{sync::Arc, time::Duration};

use axum::{Router, serve::Listener};
use hyper::service::{Service, service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How long a new connection has to send the head of a request.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// The same, while others wait for its place.
const FIRST_REQUEST_WHEN_FULL: Duration = Duration::from_secs(1);
/// Longer than the minute for which load balancers keep an idle connection.
const IDLE: Duration = Duration::from_secs(75);

/// Serves at most `limit` connections at once. After `closing`, it ends once they have.
pub(super) async fn serve(
    mut listener: TcpListener,
    router: Router,
    limit: usize,
    closing: CancellationToken,
) {
    let places = Arc::new(Semaphore::new(limit));
    let is_full = watch::Sender::new(false);
    let connections = TaskTracker::new();
    let accept = async {
        loop {
            is_full.send_if_modified(|full| {
                let was_full = std::mem::replace(full, places.available_permits() == 0);
                was_full != *full
            });
            let Ok(place) = places.clone().acquire_owned().await else { return };
            let (stream, _) = Listener::accept(&mut listener).await;
            let connection =
                serve_one(stream, router.clone(), is_full.subscribe(), closing.clone());
            connections.spawn(async move {
                connection.await;
                drop(place);
            });
        }
    };
    closing.run_until_cancelled(accept).await;
    connections.close();
    connections.wait().await;
}

async fn serve_one(
    stream: TcpStream,
    router: Router,
    is_full: watch::Receiver<bool>,
    closing: CancellationToken,
) {
    if let Err(error) = tune(&stream) {
        tracing::debug!(%error, "cannot set a connection's options");
    }
    let has_request = CancellationToken::new();
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| {
        has_request.cancel();
        router.call(request)
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    let ended = tokio::select! {
        biased;
        ended = &mut connection => ended,
        Some(()) = has_request.run_until_cancelled(first_request_overdue(is_full)) => return,
        () = closing.cancelled() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!(%error, "a connection has ended early");
    }
}

async fn first_request_overdue(mut is_full: watch::Receiver<bool>) {
    sleep(FIRST_REQUEST_WHEN_FULL).await;
    let rest = FIRST_REQUEST - FIRST_REQUEST_WHEN_FULL;
    tokio::time::timeout(rest, is_full.wait_for(|full| *full)).await.ok();
}

fn tune(stream: &TcpStream) -> std::io::Result<()> {
    // A client that takes none of its response for this long is gone, or has stalled.
    #[cfg(target_os = "linux")]
    rustix::net::sockopt::set_tcp_user_timeout(stream, 5 * 60 * 1000)?;
    // Otherwise small deltas wait for each other.
    stream.set_nodelay(true)
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use axum::routing::get;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        time::Instant,
    };

    use super::*;

    async fn server(limit: usize) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let slow = async || sleep(Duration::from_mins(5)).await;
        let router = Router::new().route("/", get(async || ())).route("/slow", get(slow));
        tokio::spawn(serve(listener, router, limit, CancellationToken::new()));
        // A paused clock jumps to the next timer whenever it waits for a socket. These keep the
        // jumps small.
        tokio::spawn(async {
            loop {
                sleep(Duration::from_millis(10)).await;
            }
        });
        address
    }

    /// Sends `text`. Returns what came back, and after how many seconds the connection was closed.
    async fn exchange(address: SocketAddr, text: &str) -> (String, u64) {
        let (start, mut response) = (Instant::now(), String::new());
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream.read_to_string(&mut response).await.unwrap();
        (response.chars().take(12).collect(), start.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_without_a_request_is_closed_and_one_that_waits_for_its_answer_is_not() {
        let address = server(10).await;
        for (sent, response, seconds) in [
            ("", "", 10),
            ("GET / HT", "", 10),
            ("GET / HTTP/1.1\r\n\r\n", "HTTP/1.1 200", 75),
            ("GET /slow HTTP/1.0\r\n\r\n", "HTTP/1.0 200", 300),
        ] {
            assert_eq!(exchange(address, sent).await, (response.into(), seconds), "{sent}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn silent_connections_give_way_at_the_limit() {
        let address = server(2).await;
        let _silent = [TcpStream::connect(address).await, TcpStream::connect(address).await];
        assert_eq!(exchange(address, "GET / HTTP/1.0\r\n\r\n").await, ("HTTP/1.0 200".into(), 1));
    }
}
