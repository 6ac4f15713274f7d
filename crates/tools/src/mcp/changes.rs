//! Follows a server's announcements that its tools have changed.

use std::time::Duration;

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{
        ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage, ServerNotification,
        SubscriptionFilter,
    },
    transport::Transport,
};
use tokio::{sync::watch, time::sleep};

use super::connection::is_stateless;

/// Keeps a server that announces without end from being asked without end.
const LIST_PAUSE: Duration = Duration::from_millis(250);
const SUBSCRIBE_PAUSE: Duration = Duration::from_secs(2);

/// Whether the tools of one connection must be listed again. Clones share that.
#[derive(Clone, Default)]
pub(super) struct Changes(watch::Sender<List>);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum List {
    #[default]
    Current,
    Changed,
    BeingRead,
}

impl Changes {
    /// `transport`, with each announcement noted before any later message is passed on. rmcp runs
    /// its handlers as tasks, so a call's result could overtake one.
    pub(super) fn observe<T>(&self, transport: T) -> Observed<T> {
        Observed { transport, changes: self.clone() }
    }

    /// Calls `list` after each change, for as long as the future lives.
    pub(super) async fn follow<F: Future>(self, peer: Peer<RoleClient>, list: impl Fn() -> F) {
        let read = async {
            loop {
                self.reaches(List::Changed).await;
                self.0.send_replace(List::BeingRead);
                list().await;
                self.0.send_modify(|list| {
                    if *list == List::BeingRead {
                        *list = List::Current;
                    }
                });
                sleep(LIST_PAUSE).await;
            }
        };
        tokio::join!(read, self.subscribe(&peer));
    }

    /// Ends once every change so far has been listed.
    pub(super) async fn listed(&self) {
        self.reaches(List::Current).await;
    }

    /// From revision 2026-07-28 on, a server announces changes only to a subscriber.
    async fn subscribe(&self, peer: &Peer<RoleClient>) {
        let tools = peer.peer_info().and_then(|info| info.capabilities.tools.clone());
        if !is_stateless(peer) || tools.and_then(|it| it.list_changed) != Some(true) {
            return;
        }
        while !peer.is_transport_closed() {
            match peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await {
                Ok(mut subscription) => {
                    // Nothing announces a change from before the subscription.
                    self.0.send_replace(List::Changed);
                    while let Ok(Some(_)) = subscription.next().await {}
                }
                Err(ServiceError::McpError(refusal)) => {
                    return tracing::debug!(?refusal.code, "an MCP server refuses subscriptions");
                }
                Err(_) => tracing::debug!("cannot subscribe to an MCP server's changes"),
            }
            sleep(SUBSCRIBE_PAUSE).await;
        }
    }

    async fn reaches(&self, state: List) {
        // It cannot fail, since `self` is a sender.
        self.0.subscribe().wait_for(|list| *list == state).await.ok();
    }
}

pub(super) struct Observed<T> {
    transport: T,
    changes: Changes,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Observed<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.transport.receive().await?;
        if let JsonRpcMessage::Notification(sent) = &message
            && let ServerNotification::ToolListChangedNotification(_) = sent.notification
        {
            self.changes.0.send_replace(List::Changed);
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.transport.close().await
    }
}
