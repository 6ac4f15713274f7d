//! Finding sessions by their text, and listing them by their last event.

use std::time::Duration;

use crate::harness::*;

scenarios![sessions_are_found_by_text_in_the_order_of_their_last_events];

async fn sessions_are_found_by_text_in_the_order_of_their_last_events(w: &World) {
    for id in ["a", "b", "c", "refunds"] {
        w.observer
            .session(id)
            .attribute("team", if id == "b" { "blue" } else { "red" })
            .await
            .unwrap();
    }
    for (id, title) in [("b", "Refund order 7"), ("c", "Ölwechsel"), ("a", "No REFUND")] {
        w.clock.advance(Duration::from_secs(1));
        w.observer.find(id).await.unwrap().prompt(title).resume(false).await.unwrap();
    }
    let found = async |query: SessionQuery| {
        let sessions = w.observer.sessions(&query).await.unwrap();
        Vec::from_iter(sessions.iter().map(|info| info.profile.id.to_string()))
    };
    let id = |id: &str| id.parse::<SessionId>().unwrap();
    let latest = || SessionQuery::default().order(SessionOrder::Updated);
    let check = async || {
        assert_eq!(found(latest()).await, ["a", "c", "b", "s1", "refunds"]);
        assert_eq!(found(SessionQuery::default().text("refund")).await, ["refunds", "b", "a"]);
        assert_eq!(found(latest().text("refund")).await, ["a", "b", "refunds"]);
        assert_eq!(found(latest().text("refund").after(id("a")).limit(1)).await, ["b"]);
        assert_eq!(found(latest().text("refund").attribute("team", "red")).await, ["a", "refunds"]);
        assert_eq!(found(latest().text("ölw").limit(1)).await, ["c"]);
        assert_eq!(found(latest().after(id("unknown"))).await, [""; 0]);
    };
    check().await;
    // This is how the migration leaves a title that SQL cannot fold.
    w.database.execute("UPDATE session SET search_text = NULL").await;
    check().await;
    w.rebuild().await;
    let rows = w.store.sessions(&latest().text("order")).await.unwrap();
    assert_eq!(rows.len(), 1, "the store searches by itself");
}
