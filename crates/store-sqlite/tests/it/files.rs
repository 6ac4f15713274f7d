//! Who can read the database's files, and what happens when they change under an open store.

use std::{fs, os::unix::fs::PermissionsExt};

use abide_domain::ports::StoreError;
use abide_testkit::conformance::fixtures::*;

use crate::File;

#[tokio::test]
async fn only_their_owner_can_read_a_new_database_and_its_backup() {
    let file = File::new();
    let store = file.open().await;
    commit(&store, events("a", 0, 1)).await;
    store.backup(file.beside(".backup")).await.unwrap();
    for suffix in ["", "-wal", "-shm", ".backup"] {
        let mode = file.beside(suffix).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{suffix}");
    }
}

#[tokio::test]
async fn an_existing_database_keeps_its_permissions() {
    let file = File::new();
    file.open().await.close().await.unwrap();
    fs::set_permissions(&file.path, fs::Permissions::from_mode(0o660)).unwrap();
    commit(&file.open().await, events("a", 0, 1)).await;
    assert_eq!(file.path.metadata().unwrap().permissions().mode() & 0o777, 0o660);
}

#[tokio::test]
async fn no_write_is_acknowledged_once_a_file_is_gone() {
    for gone in [&[""][..], &["-wal"], &["", "-wal", "-shm"]] {
        let file = File::new();
        let store = file.open().await;
        commit(&store, events("a", 0, 1)).await;
        gone.iter().for_each(|suffix| fs::remove_file(file.beside(suffix)).unwrap());
        for _ in 0..2 {
            let refused = attempt(&store, events("a", 1, 1)).await;
            assert!(matches!(&refused, Err(StoreError::Refused(why)) if why.contains("deleted")));
        }
    }
}

#[tokio::test]
async fn a_backup_that_is_moved_into_place_is_left_whole() {
    for writes_again in [true, false] {
        let file = File::new();
        let store = file.open().await;
        commit(&store, events("a", 0, 1)).await;
        store.backup(file.beside(".backup")).await.unwrap();
        commit(&store, events("a", 1, 50)).await;
        let backup = fs::read(file.beside(".backup")).unwrap();

        fs::rename(file.beside(".backup"), &file.path).unwrap();
        if writes_again {
            attempt(&store, events("a", 51, 1)).await.unwrap_err();
        }
        drop(store);
        assert!(fs::read(&file.path).unwrap() == backup);
        assert_eq!(log(&file.open().await, "a").await.len(), 1);
    }
}
