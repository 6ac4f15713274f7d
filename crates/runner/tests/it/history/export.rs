use futures_util::StreamExt;
use tokio::io::{AsyncReadExt, repeat};

use super::*;

scenarios!(
    session_moves_between_stores_with_its_blobs,
    second_import_changes_nothing,
    longer_file_extends_and_a_diverging_one_is_refused,
    ordinary_variants_of_a_file_import_alike,
    file_cut_anywhere_is_refused_whole,
    bad_line_is_named_with_its_cause,
    endless_line_is_refused,
    export_is_a_snapshot_of_a_running_session,
    export_of_a_replaced_session_has_no_end,
    export_holds_no_credential_of_a_url,
);

/// A file with a call, text that needs escaping, and a blob.
async fn sample(w: &World) -> Vec<String> {
    w.script([work("a"), "é\r\n\0\u{2028}日本".into()]);
    show(&w.node().await.session, "look").await;
    exported(&w.session).await
}

fn refusal(result: Result<Copied, Error>) -> (usize, String) {
    match result {
        Err(Error::InvalidFile { line, cause, .. }) => (line, cause.to_string()),
        other => panic!("{other:?}"),
    }
}

async fn session_moves_between_stores_with_its_blobs(w: &World) {
    let node = w.node().await;
    compacted(w, &node).await;
    let blob = show(&node.session, "look").await;
    // More than one page of events.
    w.write((0..300).map(|n| body("synthetic", json!({ "text": n.to_string() })))).await;
    w.session.configure(|setup| setup.directory = Some("/mine".into())).await.unwrap();
    let (transcript, profile) = (w.session.transcript().await.unwrap(), w.info().await.profile);

    let there = import(&elsewhere(w).await, &exported(&w.session).await, Trust::Own).await.unwrap();
    assert_eq!(there.new_events, w.log().await.len());
    w.until_at_rest().await;
    w.session.delete().await.unwrap();
    let other_pool = RuntimeBuilder::new(w.store.clone()).pool("other").scope(Scope::Nothing);
    let other_pool = other_pool.start().await.unwrap();
    import(&other_pool, &exported(&there.session).await, Trust::Own).await.unwrap();

    assert_eq!(w.session.transcript().await.unwrap(), transcript);
    assert_eq!(w.info().await.profile, profile);
    assert_eq!(w.session.blob(blob.id()).await.unwrap(), Some(blob));
    assert_eq!(node.run("more").await.text, "done");
}

async fn second_import_changes_nothing(w: &World) {
    let (file, there) = (sample(w).await, elsewhere(w).await);
    assert_eq!(import(&w.observer, &file, Trust::Data).await.unwrap().new_events, 0);
    assert_eq!(exported(&w.session).await, file);

    let copy = import(&there, &file, Trust::Data).await.unwrap().session;
    copy.synthetic("it has moved on").await.unwrap();
    let before = exported(&copy).await;
    for trust in [Trust::Data, Trust::Own] {
        assert_eq!(import(&there, &file, trust).await.unwrap().new_events, 0);
    }
    assert_eq!(exported(&copy).await, before);
}

async fn longer_file_extends_and_a_diverging_one_is_refused(w: &World) {
    let there = elsewhere(w).await;
    let copy = import(&there, &sample(w).await, Trust::Own).await.unwrap().session;
    copy.synthetic("there").await.unwrap();
    import(&w.observer, &exported(&copy).await, Trust::Own).await.unwrap();
    assert_eq!(w.session.transcript().await.unwrap(), copy.transcript().await.unwrap());

    let parting = copy.info().await.unwrap().head as usize + 1;
    copy.synthetic("only there").await.unwrap();
    copy.synthetic("and more").await.unwrap();
    let log = w.log().await;
    let result = import(&w.observer, &exported(&copy).await, Trust::Own).await;
    assert_eq!(kind(result.clone()), Some(ErrorKind::Conflict));
    let (line, cause) = refusal(result);
    assert_eq!(line, parting + 2);
    assert!(cause.contains(&format!("a different event {parting}")), "{cause}");
    assert_eq!(w.log().await, log);
}

async fn ordinary_variants_of_a_file_import_alike(w: &World) {
    let clean = sample(w).await.concat();
    let imported = async |file: &str| {
        let copied = elsewhere(w).await.import_file(file.as_bytes(), Trust::Data).await;
        exported(&copied.unwrap().session).await
    };
    let variants = [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        format!("\n{}", clean.replace('\n', " \n\t\r\n")),
        clean.trim_end().to_owned(),
    ];
    for variant in variants {
        assert_eq!(imported(&variant).await, imported(&clean).await);
    }
}

async fn file_cut_anywhere_is_refused_whole(w: &World) {
    let (file, there) = (sample(w).await, elsewhere(w).await);
    let (bytes, header) = (file.concat().into_bytes(), file[0].len());
    for length in 0..bytes.len() - 1 {
        let (line, cause) = refusal(there.import_file(&bytes[..length], Trust::Data).await);
        let whole_lines = bytes[..=length].iter().filter(|byte| **byte == b'\n').count();
        assert_eq!(line, whole_lines + 1, "cut at {length}: {cause}");
        let says_so = cause.contains("truncated") || cause.contains("cut off");
        assert!(says_so || length < header, "cut at {length}: {cause}");
    }
    assert_eq!(there.verify().await.unwrap().sessions, 0);
}

async fn bad_line_is_named_with_its_cause(w: &World) {
    let (file, there) = (sample(w).await, elsewhere(w).await);
    let (blob, end) = (file.len() - 1, file.len());
    let edited = |line: usize, old: &str, new: &str| {
        let mut file = file.clone();
        assert!(file[line - 1].contains(old), "{old} is not in {}", file[line - 1]);
        file[line - 1] = file[line - 1].replace(old, new);
        file
    };
    let without = |line: usize| [&file[..line - 1], &file[line..]].concat();
    let twice = |line: usize| [&file[..line], &file[line - 1..]].concat();
    let cases = [
        (edited(1, ":1}", ":2}"), 1, "format version 2"),
        (without(1), 1, "not an Abide export"),
        (edited(3, "admitted.1", "admitted.2"), 3, "needs a newer version"),
        (edited(3, "\"delivery\"", "\"x\""), 3, "missing field `delivery`"),
        (edited(3, "image/png", "text/html"), 3, "an image's type"),
        (edited(2, "\"s1\"", "\"../s1\""), 2, "not a valid session id"),
        (edited(4, "{\"seq\"", "oops"), 4, "no event, blob or end marker"),
        (without(4), 4, "event 2 must come next"),
        (twice(4), 5, "event 3 must come next"),
        (edited(blob, "bG9vaw==", "bG9vbA=="), blob, "does not match its hash"),
        (without(blob), end - 1, "the end marker counts"),
        (without(blob - 1), end - 1, "the end marker counts"),
        (twice(end), end + 1, "follows the end marker"),
    ];
    for (file, line, words) in cases {
        let refusal = refusal(import(&there, &file, Trust::Data).await);
        assert!(refusal.0 == line && refusal.1.contains(words), "{words}: {refusal:?}");
    }
    assert_eq!(there.verify().await.unwrap().sessions, 0);
}

async fn endless_line_is_refused(w: &World) {
    let header = exported(&w.session).await.remove(0);
    let result = w.observer.import_file(header.as_bytes().chain(repeat(b'[')), Trust::Data).await;
    assert_eq!(refusal(result), (2, "the line is larger than the limit of 67108864 bytes".into()));
}

async fn export_is_a_snapshot_of_a_running_session(w: &World) {
    w.script([work("a")]);
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    let receipt = node.send("go").await;
    running.reached().await;
    let export = w.session.export().await.unwrap();
    running.open();
    receipt.outcome().await.unwrap();

    let file: Vec<String> = export.try_collect().await.unwrap();
    let copy = import(&elsewhere(w).await, &file, Trust::Own).await.unwrap().session;
    let [_, Message { body: MessageBody::Assistant(step), .. }] =
        &copy.transcript().await.unwrap()[..]
    else {
        panic!("{file:#?}")
    };
    let CallState::Failed { error } = &step.calls().next().unwrap().state else { panic!() };
    assert_eq!(error.kind, FailureKind::UnknownOutcome);
}

async fn export_of_a_replaced_session_has_no_end(w: &World) {
    w.session.synthetic("first").await.unwrap();
    let mut export = w.session.export().await.unwrap();
    export.next().await.unwrap().unwrap();
    w.session.delete().await.unwrap();
    w.observer.session("s1").await.unwrap().synthetic("second").await.unwrap();
    assert_eq!(kind(export.try_collect::<Vec<_>>().await), Some(ErrorKind::Conflict));
}

async fn export_holds_no_credential_of_a_url(w: &World) {
    let url = |url: &'static str| {
        move |setup: &mut Setup| drop(setup.settings.insert("baseUrl".into(), url.into()))
    };
    let session = w.observer.session("s2").setup(url("https://me:SECRET@old.test/v1"));
    let session = session.await.unwrap();
    session.configure(url("https://new.test/v1?key=SECRET")).await.unwrap();

    let file = exported(&session).await;
    assert!(!file.concat().contains("SECRET"));
    assert_eq!(import(&w.observer, &file, Trust::Own).await.unwrap().new_events, 0);
    let copy = import(&elsewhere(w).await, &file, Trust::Own).await.unwrap().session;
    assert_eq!(copy.info().await.unwrap().profile.setup.settings["baseUrl"], "https://new.test/v1");
}
