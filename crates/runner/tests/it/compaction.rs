//! Summaries in place of older history.

use std::sync::Arc;

use crate::harness::*;

scenarios![
    compaction_rebuilds_baseline,
    compaction_is_unknown_until_ended,
    overflow_recovers_once,
    overflow_of_an_unknown_window_keeps_little,
    overflow_after_output_is_terminal,
    failed_summary_reports_original_overflow,
    interrupt_during_summary_commits_nothing,
    compaction_never_splits_a_step,
    compaction_must_make_progress,
    compaction_on_request_asks_for_no_step,
    opening_a_session_reads_only_its_epoch,
    summary_that_is_cut_off_replaces_nothing,
    compaction_that_must_wait_says_so,
    output_schema_outlives_the_summary_of_its_prompt,
];

const SUMMARY: &str = "A summary of our conversation so far:\n\nIn short";

fn overflow() -> Reply {
    Reply::new().fail(FailureKind::ContextOverflow, "Too long")
}

fn failure(compacted: Result<Compacted, Error>) -> Option<FailureKind> {
    if let Ok(Compacted::Failed(failure)) = compacted { Some(failure.kind) } else { None }
}

fn is_summary(request: &ProviderRequest) -> bool {
    user_texts(request)[0].starts_with("Summarize")
}

/// The bytes of all that the model is to read, with no allowance for the protocol.
fn size(request: &ProviderRequest) -> usize {
    let said = |block: &Block| if let Block::Text { text, .. } = block { text.len() } else { 0 };
    let texts = user_texts(request).into_iter().chain(results(request));
    texts.map(|text| text.len()).sum::<usize>() + blocks(request).iter().map(said).sum::<usize>()
}

/// Summarizes when asked to, and refuses any request of more than `limit` bytes.
fn summarizing(limit: usize) -> ScriptedProvider {
    ScriptedProvider::responding(move |request| match is_summary(request) {
        _ if size(request) > limit => overflow(),
        true => "In short".into(),
        false => "done".into(),
    })
}

/// Summarizes when asked to, in however many pieces, and otherwise follows the world's script.
fn with_summaries(w: &World) -> impl FnOnce(RuntimeBuilder) -> RuntimeBuilder {
    struct Router(ScriptedProvider);

    impl Provider for Router {
        fn origin(&self) -> &str {
            self.0.origin()
        }

        fn stream(&self, request: ProviderRequest, blobs: Arc<dyn Blobs>) -> ResponseStream {
            if is_summary(&request) {
                Reply::from("In short").into_stream()
            } else {
                self.0.stream(request, blobs)
            }
        }
    }
    |builder| builder.provider(Router(w.model.clone()))
}

/// Turns of about 100 tokens each.
async fn fill(w: &World, turns: usize) {
    let node = w.node().await;
    for turn in 0..turns {
        w.script([Reply::new().reasoning("Hmm", json!("sig")).text("word ".repeat(70))]);
        node.run(&format!("turn-{turn}")).await;
    }
    node.runtime.abort().await;
}

async fn compaction_rebuilds_baseline(w: &World) {
    let date = Source::new("date", "Monday");
    let model = summarizing(usize::MAX);
    let set_up = |builder: RuntimeBuilder| builder.provider(model.clone()).context(date.clone());
    let node = w.bare_node(|builder| set_up(builder).context_window(1000)).await;
    for turn in 0..8 {
        model.push(Reply::new().reasoning("Hmm", json!("sig")).text("word ".repeat(70)));
        node.run(&format!("turn-{turn}")).await;
        date.set(Ok(Some("Tuesday")));
    }
    assert_eq!(w.count("compaction.started").await, 0);
    node.run("last").await;

    let request = model.requests().pop().unwrap();
    assert_eq!(system(&request), ["Tuesday"]);
    assert_eq!(user_texts(&request), [SUMMARY, "turn-6", "turn-7", "last"]);
    assert_eq!(said(&request), vec![json!(["text", "word ".repeat(70), null]); 2]);
    assert_eq!(w.assistants().await.len(), 9);
}

async fn compaction_is_unknown_until_ended(w: &World) {
    fill(w, 2).await;
    w.script([overflow()]);
    w.crash_after("compaction.started").await;
    assert_eq!(w.info().await.phase, Phase::Unknown);

    w.script([overflow()]);
    let node = w.node_with(|builder| with_summaries(w)(builder).scope(Scope::Requested)).await;
    node.store.once(Trigger::Event("compaction.ended"), Fault::CrashAfter);
    node.session.wake().await.unwrap();
    node.store.crashed().await;
    w.kill(node).await;
    assert_eq!((w.info().await.phase, w.count("compaction.failed").await), (Phase::Continue, 1));

    w.recover().await;
    assert_eq!(user_texts(&w.last_request())[0], SUMMARY);
    assert_eq!(w.session.outcome("go").await.unwrap().text, "done");
}

async fn overflow_recovers_once(w: &World) {
    fill(w, 2).await;
    w.script([overflow(), "fits".into(), overflow(), overflow()]);
    let node = w.node_with(with_summaries(w)).await;
    assert_eq!(node.run("once").await.text, "fits");
    assert_eq!(user_texts(&w.last_request()), [SUMMARY, "once"]);

    assert_eq!(failure_kind(&node.run("twice").await), Some(FailureKind::ContextOverflow));
    assert_eq!(w.assistants().await.pop().unwrap().error.unwrap().message, "Too long");
    assert_eq!((w.requests(), w.count("compaction.ended").await), (6, 2));
}

async fn overflow_of_an_unknown_window_keeps_little(w: &World) {
    let node = w.node_with(with_summaries(w)).await;
    for turn in 0..20 {
        w.script([Reply::new().text("word ".repeat(800))]);
        node.run(&format!("turn-{turn}")).await;
    }
    w.script([overflow(), "fits".into()]);

    assert_eq!(node.run("last").await.text, "fits");
    assert!(size(&w.last_request()) < 5000, "{}", size(&w.last_request()));
}

async fn overflow_after_output_is_terminal(w: &World) {
    fill(w, 2).await;
    w.script([Reply::new().text("Partial").fail(FailureKind::ContextOverflow, "Too long")]);
    assert_eq!(w.node().await.run("go").await.text, "Partial");
    assert_eq!((w.requests(), w.assistants().await[2].finish), (3, Some(Finish::Error)));
}

async fn failed_summary_reports_original_overflow(w: &World) {
    fill(w, 2).await;
    let node = w.node().await;
    for (prompt, summary) in
        [("error", Reply::new().fail(FailureKind::Auth, "No")), ("blank", " ".into())]
    {
        w.script([overflow(), summary]);
        assert_eq!(node.run(prompt).await.error.unwrap().message, "Too long");
    }
    assert_eq!(
        (w.rows().await.checkpoint, w.count("compaction.ended").await, w.requests()),
        (None, 0, 6)
    );
}

async fn interrupt_during_summary_commits_nothing(w: &World) {
    fill(w, 2).await;
    let (node, summarizing) = (w.node().await, Gate::new());
    w.script([overflow(), Reply::new().text("In sh").wait(&summarizing)]);
    let receipt = node.send("go").await;
    summarizing.reached().await;
    node.session.interrupt().await.unwrap();

    assert_eq!(receipt.outcome().await.unwrap().status, OutcomeStatus::Interrupted);
    assert_eq!(
        (w.rows().await.checkpoint, w.requests(), w.info().await.phase),
        (None, 4, Phase::Safe)
    );
}

async fn compaction_never_splits_a_step(w: &World) {
    let jobs =
        |step: usize| ["a", "b", "c"].map(|job| format!("{step}{}", job.repeat(10 * step + 1)));
    (0..6)
        .map(jobs)
        .for_each(|[a, b, c]| w.model.push(calls([("work", &a), ("work", &b), ("work", &c)])));
    w.node().await.run("go").await;
    let all: Vec<String> = (0..6).flat_map(jobs).map(|job| format!("did {job}")).collect();

    let mut kept_steps = std::collections::BTreeSet::new();
    for window in (40..1400).step_by(80) {
        let model = summarizing(usize::MAX);
        let set_up =
            |builder: RuntimeBuilder| builder.provider(model.clone()).context_window(window);
        let node = w.bare_node(|builder| set_up(builder).scope(Scope::Requested)).await;
        let fork = node.session.fork().await.unwrap();
        assert_eq!(fork.compact().await.unwrap(), Compacted::Summarized);
        fork.prompt("more").await.unwrap().outcome().await.unwrap();

        let kept = results(&model.requests().pop().unwrap());
        assert!(kept.len().is_multiple_of(3) && all.ends_with(&kept), "{window}: {kept:?}");
        kept_steps.insert(kept.len() / 3);
    }
    assert_eq!(kept_steps, [0, 1, 2].into());
}

async fn compaction_must_make_progress(w: &World) {
    let full = summarizing(0);
    let node = w.node_with(|builder| builder.provider(full.clone()).context_window(10)).await;
    let error = node.run("go").await.error.unwrap();
    assert!(error.message.contains("the system text, the tools and the prompt alone"), "{error}");
    assert_eq!(full.requests().len(), 1);
    node.runtime.abort().await;

    fill(w, 44).await;
    let small = summarizing(4000);
    let node = w.bare_node(|builder| builder.provider(small.clone()).context_window(1000)).await;
    assert_eq!(node.run("last").await.text, "done");
    let pieces: Vec<String> =
        small.requests().iter().filter(|it| is_summary(it)).flat_map(user_texts).collect();
    assert!(pieces.len() > 4 && pieces[1..].iter().all(|piece| piece.contains("In short")));
    assert!(small.requests().iter().all(|request| size(request) <= 4000));
    assert!(pieces[0].contains("turn-0\n") && pieces.concat().contains("turn-40\n"));
}

async fn compaction_on_request_asks_for_no_step(w: &World) {
    assert_eq!(w.session.request_compaction().await.unwrap_err().kind(), ErrorKind::Conflict);
    fill(w, 2).await;
    w.script([Reply::new().fail(FailureKind::Auth, "No"), "In short".into()]);
    let node = w.node().await;
    assert_eq!(failure(node.session.compact().await), Some(FailureKind::Auth));
    assert_eq!(node.session.compact().await, Ok(Compacted::Summarized));
    assert_eq!(w.info().await.status, Status::Idle);
    assert_eq!(
        w.model.requests().iter().map(is_summary).collect::<Vec<_>>(),
        [false, false, true, true]
    );
}

async fn opening_a_session_reads_only_its_epoch(w: &World) {
    fill(w, 2).await;
    w.script(["In short".into()]);
    assert_eq!(w.node().await.session.compact().await.unwrap(), Compacted::Summarized);
    let shift = |by| format!("UPDATE event SET seq = seq + {by} WHERE seq IN (1, -999)");
    w.database.execute(&shift(-1000)).await;
    assert_eq!(w.node().await.run("go").await.text, "done");
    assert_eq!(user_texts(&w.last_request())[0], SUMMARY);
    w.database.execute(&shift(1000)).await;
}

async fn summary_that_is_cut_off_replaces_nothing(w: &World) {
    fill(w, 4).await;
    let cut_off = ScriptedProvider::responding(|_| Reply::from("In sh").finish(Finish::Length));
    let node = w.node_with(|builder| builder.provider(cut_off)).await;
    assert_eq!(failure(node.session.compact().await), Some(FailureKind::OutputLimit));
    assert_eq!(w.count("compaction.ended").await, 0);
}

async fn output_schema_outlives_the_summary_of_its_prompt(w: &World) {
    w.script([work("a"), work("b"), overflow(), "7".into()]);
    let node = w.node_with(with_summaries(w)).await;
    let receipt = node.session.prompt("word ".repeat(200)).output::<u8>().await.unwrap();
    assert_eq!(receipt.outcome().await.unwrap().value, Some(json!(7)));
    let heard = w.heard().pop().unwrap();
    assert_eq!((heard.len(), heard[0].as_str()), (2, SUMMARY));
    assert!(heard[1].contains(r#""maximum":255"#), "{heard:?}");
}

async fn compaction_that_must_wait_says_so(w: &World) {
    fill(w, 4).await;
    w.script([calls([("risky", "a")])]);
    let node = w.node().await;
    assert_eq!(node.send("go").await.settled().await, Ok(None));
    assert_eq!(node.session.compact().await, Ok(Compacted::NotYet));
}
