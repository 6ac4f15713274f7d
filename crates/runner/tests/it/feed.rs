//! Notices, their consumers, and usage.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::harness::*;

scenarios![
    requests_outcomes_and_parkings_come_in_one_order_from_any_node,
    a_commit_whose_answer_was_lost_gives_one_notice,
    copies_add_no_notice_or_usage_and_a_deletion_removes_none,
    a_cursor_past_the_retention_is_refused_and_a_consumer_holds_its_notices_back,
    a_failing_notice_is_tried_again_by_another_node_and_holds_up_no_other,
    a_summary_counts_under_its_model_and_day,
    a_reader_that_stops_in_the_middle_of_a_read_holds_up_no_other,
    a_consumer_survives_a_panic_in_its_filter,
];

const DAY: Duration = Duration::from_hours(24);

async fn stored(w: &World) -> Vec<Notice> {
    w.store
        .notices(&abide_testkit::conformance::fixtures::notices_after(NoticeId(0)))
        .await
        .unwrap()
        .notices
}

/// Fails for the prompt `bad` while it is told to, and keeps the prompts that it has taken.
#[derive(Clone, Default)]
struct Receiver {
    refuses: bool,
    seen: Arc<Mutex<Vec<String>>>,
}

#[async_trait]
impl NoticeHandler for Receiver {
    async fn handle(&self, notice: &Notice) -> Result<(), BoxError> {
        let NoticeBody::PromptEnded { prompt, .. } = &notice.body else { return Ok(()) };
        self.seen.lock().unwrap().push(prompt.to_string());
        if self.refuses && prompt.as_str() == "bad" { Err("no".into()) } else { Ok(()) }
    }
}

impl Receiver {
    fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

async fn requests_outcomes_and_parkings_come_in_one_order_from_any_node(w: &World) {
    let mut feed = w.observer.feed(&FeedQuery::default()).await.unwrap();
    w.script([work("secret").usage(10, 0)]);
    let node = w.node_with(|builder| builder.rule(Rule::ask("work"))).await;
    let receipt = node.send("go").await;
    receipt.settled().await.unwrap();
    let request = node.session.requests().await.unwrap().remove(0).id;
    node.runtime.answer(&request, Answer::Allow, "ann").await.unwrap();
    receipt.outcome().await.unwrap();
    node.session.configure(|setup| setup.token_budget = Some(1)).await.unwrap();
    node.send("more").await.settled().await.unwrap();

    w.observer.scan().await.unwrap();
    let mut notices = Vec::new();
    while notices.len() < 4 {
        notices.push(feed.next().await.unwrap().unwrap());
    }
    assert_eq!(
        json!(Vec::from_iter(notices.iter().map(|notice| &notice.body))),
        json!([
            { "type": "request.opened", "request": request, "kind": "approval", "tool": "work" },
            { "type": "request.closed", "request": request, "status": "allowed" },
            { "type": "prompt.ended", "prompt": "go", "status": "completed" },
            { "type": "session.parked", "reason": { "type": "token-budget", "budget": 1 } },
        ])
    );
    assert_eq!(stored(w).await, notices);
    let mut later = w.observer.feed(&FeedQuery::default().after(notices[2].id)).await.unwrap();
    assert_eq!(later.next().await, Some(Ok(notices[3].clone())));
}

async fn a_commit_whose_answer_was_lost_gives_one_notice(w: &World) {
    w.script([Reply::new().text("done").usage(5, 2)]);
    let node = w.node().await;
    node.store.once(Trigger::Event("turn.ended"), Fault::CommitThenFail);
    node.run("go").await;
    assert_eq!(stored(w).await.len(), 1);
    assert_eq!(w.observer.usage(&UsageQuery::default()).await.unwrap()[0].input, 5);
}

async fn copies_add_no_notice_or_usage_and_a_deletion_removes_none(w: &World) {
    w.script([Reply::new().text("done").usage(5, 2)]);
    let node = w.node().await;
    node.run("go").await;
    node.session.prompt("later").resume(false).await.unwrap();
    let look = async || (stored(w).await, w.observer.usage(&UsageQuery::default()).await.unwrap());
    let before = look().await;
    assert_eq!((before.0.len(), before.1[0].output), (1, 2));

    let log = w.log().await;
    node.session.fork().await.unwrap();
    w.rebuild().await;
    node.session.delete().await.unwrap();
    node.runtime.import(&log, Vec::new(), Trust::Own).await.unwrap();
    node.runtime.tenant("acme").unwrap().replay(&log).await.unwrap();
    assert_eq!(look().await, before);
}

async fn a_cursor_past_the_retention_is_refused_and_a_consumer_holds_its_notices_back(w: &World) {
    let node = w.node_with(|builder| builder.feed_retention(DAY)).await;
    node.run("first").await;
    node.run("second").await;
    let gone = w.node().await;
    gone.runtime.consume("down", Receiver::default()).await.unwrap();
    gone.runtime.abort().await;
    node.run("third").await;
    let [first, second, third] = stored(w).await.try_into().unwrap();

    w.clock.advance(2 * DAY);
    until(async || stored(w).await.len() < 3).await;
    assert_eq!(stored(w).await, std::slice::from_ref(&third));
    for cursor in [first.id, NoticeId(third.id.0 + 1)] {
        let refused = node.runtime.feed(&FeedQuery::default().after(cursor)).await;
        assert_eq!(refused.unwrap_err(), Error::CursorExpired(cursor));
    }
    for query in [FeedQuery::default(), FeedQuery::default().after(second.id)] {
        assert_eq!(node.runtime.feed(&query).await.unwrap().next().await, Some(Ok(third.clone())));
    }
    assert_eq!(node.runtime.metrics().await.unwrap().consumer_lag["down"], 2 * DAY);
}

async fn a_failing_notice_is_tried_again_by_another_node_and_holds_up_no_other(w: &World) {
    let (first, refusing) = (w.node().await, Receiver { refuses: true, ..Receiver::default() });
    first.run("before").await;
    first.runtime.consume("hook", refusing.clone()).await.unwrap();
    first.run("bad").await;
    first.run("good").await;
    let is_at_rest =
        async || w.store.consumers().await.unwrap()[0].state.contains(r#""lease":null"#);
    until(async || refusing.seen().len() == 2 && is_at_rest().await).await;
    assert_eq!(refusing.seen(), ["bad", "good"]);
    w.kill(first).await;

    let (second, taking) = (w.node().await, Receiver::default());
    second.runtime.consume("hook", taking.clone()).await.unwrap();
    until(async || second.runtime.metrics().await.unwrap().consumer_lag["hook"].is_zero()).await;
    assert_eq!(taking.seen(), ["bad"]);
}

async fn a_summary_counts_under_its_model_and_day(w: &World) {
    let priced = w.model.clone().with_origin("test/priced").with_price(2);
    let node = w.node_with(|builder| builder.model("priced", priced)).await;
    w.script(["one", "two", "summary"].map(|text| Reply::new().text(text).usage(10, 1)));
    node.run("first").await;
    node.run("second").await;
    w.clock.advance(DAY);
    node.session.switch_model(Some("priced")).await.unwrap();
    assert_eq!(node.session.compact().await.unwrap(), Compacted::Summarized);

    let empty = UsageQuery::default().from(w.clock.now()).to(w.clock.now());
    assert_eq!(node.runtime.usage(&empty).await.unwrap_err().kind(), ErrorKind::Invalid);
    let today = node.runtime.usage(&UsageQuery::default().from(w.clock.now())).await.unwrap();
    assert_eq!((today.len(), today[0].key.as_deref()), (1, Some("test/priced")));
    let days = node.runtime.usage(&UsageQuery::default().by(UsageBy::Day)).await.unwrap();
    assert_eq!(
        Vec::from_iter(days.iter().map(|it| (it.input, it.cost_micros))),
        [(20, None), (10, Some(22))]
    );
    assert_eq!(days[0].key.as_ref().unwrap().len(), "2026-01-31".len());
}

async fn a_reader_that_stops_in_the_middle_of_a_read_holds_up_no_other(w: &World) {
    let node = w.node().await;
    let mut stopped = node.runtime.feed(&FeedQuery::default()).await.unwrap();
    node.run("go").await;
    let paused = node.store.pause();
    assert_eq!(futures_util::FutureExt::now_or_never(stopped.next()), None);
    paused.open();

    let mut other = node.runtime.feed(&FeedQuery::default()).await.unwrap();
    assert_eq!(other.next().await.unwrap(), stopped.next().await.unwrap());
}

async fn a_consumer_survives_a_panic_in_its_filter(w: &World) {
    struct Panicking(Receiver);

    #[async_trait]
    impl NoticeHandler for Panicking {
        fn wants(&self, _: &Notice) -> bool {
            panic!("a mistake in the filter")
        }

        async fn handle(&self, notice: &Notice) -> Result<(), BoxError> {
            self.0.handle(notice).await
        }
    }

    let (node, receiver) = (w.node().await, Receiver::default());
    node.runtime.consume("hook", Panicking(receiver.clone())).await.unwrap();
    node.run("go").await;
    until(async || receiver.seen() == ["go"]).await;
}
