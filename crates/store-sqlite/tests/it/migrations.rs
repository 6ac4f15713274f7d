use std::{
    env, fs,
    io::{self, Read},
    process::{Command, Stdio},
};

use abide_domain::ports::EventStore;
use abide_store_sqlite::{FormatError, MIGRATIONS, Migrate, OpenErrorKind, SqliteStore, hook};
use abide_testkit::conformance::fixtures::*;

use crate::File;

#[tokio::test]
async fn concurrent_first_open_migrates_once() {
    const CHILD: &str = "ABIDE_TEST_OPEN";
    if let Some(path) = env::var_os(CHILD) {
        io::stdin().read_to_end(&mut Vec::new()).unwrap();
        let store = SqliteStore::open(path).await.unwrap();
        commit(&store, events(&format!("process-{}", std::process::id()), 0, 1)).await;
        return;
    }
    let file = File::new();
    let (gate, opener) = io::pipe().unwrap();
    let children = Vec::from_iter((0..16).map(|_| {
        Command::new(env::current_exe().unwrap())
            .args(["--exact", "migrations::concurrent_first_open_migrates_once"])
            .env(CHILD, &file.path)
            .stdin(gate.try_clone().unwrap())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    }));
    drop(opener);
    for child in children {
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    assert_eq!(file.select::<i64>("SELECT count(*) FROM abide_migration"), MIGRATIONS.len() as i64);
    assert_eq!(file.open().await.logs(None, 99).await.unwrap().len(), 16);
}

/// Why a database is refused after `sql` has run on it. The refusal must change nothing.
async fn refusal_after(sql: &str) -> OpenErrorKind {
    let file = File::new();
    file.open().await.close().await.unwrap();
    file.execute(sql);
    let before = fs::read(&file.path).unwrap();
    let error = SqliteStore::open(&file.path).await.unwrap_err();
    assert!(fs::read(&file.path).unwrap() == before);
    error.kind().clone()
}

fn newer_entry(oldest_format: usize) -> String {
    let format = MIGRATIONS.len() + 1;
    format!("INSERT INTO abide_migration VALUES ({format}, 'newer', 'sum', {oldest_format})")
}

#[tokio::test]
async fn unknown_journal_is_refused() {
    let has = MIGRATIONS.len();
    let newer =
        FormatError::Newer { migration: "newer".into(), needs: has as i64 + 1, has: has as i64 };
    assert_eq!(refusal_after(&newer_entry(has + 1)).await, newer.into());
    let diverged = FormatError::Diverged { migration: MIGRATIONS[0].name.into() };
    assert_eq!(refusal_after("UPDATE abide_migration SET checksum = 'x'").await, diverged.into());
    assert_eq!(refusal_after("DROP TABLE abide_migration").await, OpenErrorKind::Foreign);
}

#[tokio::test]
async fn a_newer_format_that_is_marked_compatible_opens() {
    let file = File::new();
    commit(&file.open().await, events("a", 0, 1)).await;
    file.execute(&newer_entry(MIGRATIONS.len()));
    commit(&file.open().await, events("a", 1, 1)).await;
}

#[tokio::test]
async fn an_open_store_stops_writing_once_a_newer_release_shuts_it_out() {
    let file = File::new();
    let store = file.open().await;
    commit(&store, events("a", 0, 1)).await;
    file.execute(&newer_entry(MIGRATIONS.len() + 1));
    let refusal = attempt(&store, events("a", 1, 1)).await.unwrap_err();
    assert!(refusal.to_string().ends_with("upgrade Abide"), "{refusal}");
}

#[tokio::test]
async fn migration_can_be_turned_off_or_stopped_by_name() {
    let (file, first) = (File::new(), MIGRATIONS[0].name);
    let open = |migrate| SqliteStore::options().migrate(migrate).open(&file.path);
    let behind = FormatError::Behind { migration: first.into() };
    assert_eq!(*open(Migrate::Never).await.unwrap_err().kind(), behind.into());
    let unknown = FormatError::UnknownMigration("typo".into());
    assert_eq!(*open(Migrate::UpTo("typo".into())).await.unwrap_err().kind(), unknown.into());
    open(Migrate::UpTo(first.into())).await.unwrap();
    assert_eq!(file.select::<String>("SELECT group_concat(name) FROM abide_migration"), first);
    open(Migrate::Fully).await.unwrap();
    open(Migrate::Never).await.unwrap();
}

#[tokio::test]
async fn schema_has_its_tables_and_indexes() {
    let names = "event session session_input session_message session_context_epoch \
        session_execution session_recovery session_request blob session_blob abide_migration \
        event_aggregate_seq_idx session_input_session_admitted_seq_idx \
        session_input_session_promoted_seq_idx session_message_session_seq_idx \
        session_input_session_pending_delivery_seq_idx event_aggregate_type_seq_idx \
        session_message_session_type_seq_idx";
    let check = hook(move |tx, _| {
        let mut named = tx.prepare("SELECT 1 FROM sqlite_schema WHERE name = ?1")?;
        let missing = names.split(' ').find(|name| !named.exists([name]).unwrap());
        missing.map_or(Ok(()), |name| Err(name.into()))
    });
    let file = File::new();
    for store in [file.open().await, SqliteStore::in_memory().await.unwrap()] {
        commit(&store, amend!(events("a", 0, 1), hook: Some(check.clone()))).await;
    }
}

#[tokio::test]
async fn the_attributes_of_format_1_sessions_are_indexed() {
    let file = File::new();
    let format_1 = SqliteStore::options().migrate(Migrate::UpTo(MIGRATIONS[0].name.into()));
    format_1.open(&file.path).await.unwrap().close().await.unwrap();
    let details = r#"{"profile":{"attributes":{"a":"é\u0000","b":"\\u0000"}},"title":"\u0000"}"#;
    for (key, details) in [(1, details), (2, "damaged")] {
        file.execute(&format!(
            "INSERT INTO session VALUES ({key}, '', '', '', NULL, 0, '', '', 0, '{details}')"
        ));
    }
    file.open().await;
    let entries =
        file.select::<String>("SELECT group_concat(entry ORDER BY entry) FROM session_attribute");
    assert_eq!(entries, "a:é\u{fffd},b:\\u0000");
}

#[tokio::test]
async fn format_1_sessions_get_a_search_text_only_where_sql_folds_it_rightly() {
    let file = File::new();
    let format_1 = SqliteStore::options().migrate(Migrate::UpTo(MIGRATIONS[0].name.into()));
    format_1.open(&file.path).await.unwrap().close().await.unwrap();
    for (key, title) in
        [r#""Fix [It]""#, r#""Über""#, r#""a\u0000b""#, "null", "{"].iter().enumerate()
    {
        let details = format!(r#"{{"profile":{{}},"title":{title},"reason":null}}"#);
        file.execute(&format!(
            "INSERT INTO session VALUES ({key}, 'S', '', '', NULL, 0, '', '', 0, '{details}')"
        ));
    }
    file.open().await;
    assert_eq!(
        file.select::<String>("SELECT group_concat(search_text) FROM session"),
        "s fix [it]"
    );
}
