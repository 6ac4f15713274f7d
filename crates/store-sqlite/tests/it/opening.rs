use std::{fs, path::Path};

use abide_domain::ports::{EventStore, SessionQuery, StoreError};
use abide_schema::Blob;
use abide_store_sqlite::{
    OpenErrorKind, SqliteStore, Synchronous, hook, rusqlite::config::DbConfig,
};
use abide_testkit::conformance::fixtures::*;

use crate::File;

async fn refusal(path: &Path) -> OpenErrorKind {
    SqliteStore::open(path).await.unwrap_err().kind().clone()
}

/// Every file beside the database, with its content, but for SQLite's shared memory.
fn folder(file: &File) -> Vec<(String, Vec<u8>)> {
    let paths = fs::read_dir(file.path.parent().unwrap()).unwrap().map(|it| it.unwrap().path());
    let paths = paths.filter(|path| *path != file.beside("-shm"));
    let mut files =
        Vec::from_iter(paths.map(|it| (it.display().to_string(), fs::read(it).unwrap())));
    files.sort();
    files
}

#[tokio::test]
async fn someone_elses_file_is_left_as_it_is() {
    let makers: [fn(&File); 6] = [
        |file| fs::write(&file.path, "\n").unwrap(),
        |file| fs::write(&file.path, "notes\n".repeat(1000)).unwrap(),
        |file| file.execute("CREATE TABLE session (id)"),
        |file| file.execute("PRAGMA application_id = 7"),
        |file| file.execute("PRAGMA journal_mode = WAL; CREATE TABLE theirs (id)"),
        |file| {
            let crashed = file.connect();
            crashed.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
            crashed.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE theirs (id)").unwrap();
        },
    ];
    for (index, make) in makers.into_iter().enumerate() {
        let file = File::new();
        make(&file);
        let before = folder(&file);
        assert_eq!(refusal(&file.path).await, OpenErrorKind::Foreign, "{index}");
        assert!(folder(&file) == before, "{index}");
    }
}

#[tokio::test]
async fn a_damaged_file_is_reported_and_kept() {
    let damages: [fn(&mut Vec<u8>); 2] =
        [|bytes| bytes.truncate(8192), |bytes| bytes[100..4096].fill(0xff)];
    for damage in damages {
        let file = File::new();
        commit(&file.open().await, events("a", 0, 1)).await;
        let mut bytes = fs::read(&file.path).unwrap();
        damage(&mut bytes);
        fs::write(&file.path, &bytes).unwrap();
        assert!(matches!(refusal(&file.path).await, OpenErrorKind::Damaged(_)));
        assert!(fs::read(&file.path).unwrap() == bytes);
    }
}

#[tokio::test]
async fn a_bad_path_is_named_with_its_cause() {
    let file = File::new();
    let error = SqliteStore::options().create_if_missing(false).open(&file.path).await.unwrap_err();
    let path = file.path.display();
    assert_eq!(
        error.to_string(),
        format!("cannot open the database {path}: it does not exist: check the path")
    );
    assert!(folder(&file).is_empty());
    assert_eq!(refusal(file.path.parent().unwrap()).await, OpenErrorKind::IsFolder);
    assert_eq!(refusal(&file.path.join("below.db")).await, OpenErrorKind::NoFolder);
    fs::write(&file.path, "").unwrap();
    assert_eq!(refusal(&file.path.join("below.db")).await, OpenErrorKind::NoFolder);
    // An empty file, as `mktemp` leaves one, becomes a database.
    file.open().await;
}

#[tokio::test]
async fn every_commit_is_flushed_unless_that_is_turned_off() {
    let file = File::new();
    let normal = SqliteStore::options().synchronous(Synchronous::Normal).open(&file.path);
    for (store, name, level) in
        [(file.open().await, "full", 2), (normal.await.unwrap(), "normal", 1)]
    {
        let check = hook(move |tx, _| {
            assert_eq!(tx.query_row("PRAGMA synchronous", [], |row| row.get::<_, i64>(0))?, level);
            Ok(())
        });
        commit(&store, amend!(events(name, 0, 1), hook: Some(check))).await;
    }
    assert_eq!(file.select::<String>("PRAGMA journal_mode"), "wal");
}

#[tokio::test]
async fn closing_leaves_one_whole_file() {
    let file = File::new();
    commit(&file.open().await, events("a", 0, 1)).await;
    assert_eq!(folder(&file).len(), 1);

    let store = file.open().await;
    commit(&store, events("a", 1, 1)).await;
    store.clone().close().await.unwrap();
    assert_eq!(folder(&file).len(), 1);
    assert!(matches!(attempt(&store, events("a", 2, 1)).await, Err(StoreError::Refused(_))));
    assert_eq!(store.close().await, Ok(()));
    assert_eq!(log(&file.open().await, "a").await.len(), 2);
}

#[test]
fn the_store_needs_no_runtime() {
    futures_executor::block_on(async {
        let file = File::new();
        let store = file.open().await;
        create(&store, row("a")).await;
        assert_eq!(store.session(&id("a")).await, Ok(Some(row("a"))));
    });
}

#[tokio::test]
async fn an_undecodable_row_does_not_stop_the_others() {
    let (file, blob) = (File::new(), Blob::new(*b"bytes"));
    let store = file.open().await;
    for name in ["a", "b", "broken", "c"] {
        create(&store, row(name)).await;
    }
    store.put_blob(&id("a"), blob.clone()).await.unwrap();
    file.execute(
        "UPDATE session SET details = '{' WHERE id = 'broken'; UPDATE blob SET bytes = x'00'",
    );
    assert!(matches!(store.session(&id("broken")).await, Err(StoreError::Damaged(_))));
    assert!(matches!(store.blob(&id("a"), blob.id()).await, Err(StoreError::Damaged(_))));
    let page = store.sessions(&SessionQuery::default().limit(2)).await;
    assert_eq!(page.unwrap(), [row("c"), row("b")]);
}
