//! The file as a whole: its journal, and what is never done to it.

use std::fs;

use abide_opencode::{Database, Error};

use crate::fixture::Fixture;

/// 2026-01-27 22:23:53 and 2026-02-11 17:17:08, in UTC.
const FIRST: i64 = 1_769_552_633_000;
const SECOND: i64 = 1_770_830_228_000;

fn version(sql: &str) -> Result<u64, Error> {
    Database::open(Fixture::with(sql).path()).map(|database| database.version())
}

fn drizzle(columns: &str, rows: &str) -> String {
    format!(
        "DROP TABLE migration; CREATE TABLE __drizzle_migrations ({columns});
         INSERT INTO __drizzle_migrations VALUES {rows};"
    )
}

fn unknown(entry: &str) -> Result<u64, Error> {
    Err(Error::UnknownMigration(entry.into()))
}

#[test]
fn the_version_comes_from_any_form_of_the_journal() {
    assert_eq!(version(""), Ok(20260622202450));
    let named = drizzle("name, created_at", "('20260225215848_workspace', 1)");
    assert_eq!(version(&named), Ok(20260225215848));
    assert_eq!(version(&format!("{named} CREATE TABLE migration (id)")), Ok(20260225215848));
    let unnamed = drizzle("created_at", &format!("({SECOND}), ({FIRST})"));
    assert_eq!(version(&unnamed), Ok(20260211171708));
    let half_named = drizzle("name, created_at", &format!("(NULL, {FIRST})"));
    assert_eq!(version(&half_named), Ok(20260127222353));
}

#[test]
fn an_unknown_entry_is_refused_in_any_form() {
    let newer = "20270101000000_new_layout";
    assert_eq!(version(&format!("INSERT INTO migration VALUES ('{newer}')")), unknown(newer));
    let named = drizzle("name, created_at", &format!("('{newer}', {FIRST})"));
    assert_eq!(version(&named), unknown(newer));
    let a_second_off = drizzle("created_at", &format!("({FIRST} + 1000), ({SECOND})"));
    assert_eq!(version(&a_second_off), unknown("20260127222354"));
    assert_eq!(version(&drizzle("created_at", "(NULL)")), unknown("NULL"));
    assert_eq!(version("DROP TABLE migration"), Err(Error::NoJournal));
}

#[tokio::test]
async fn the_oldest_layout_and_old_workspace_rows_are_no_obstacle() {
    let db = Fixture::with(&format!(
        "{} DROP TABLE session_message; DROP TABLE session_input;
         CREATE TABLE workspace (id, config); INSERT INTO workspace VALUES ('wrk_1', 'not JSON')",
        drizzle("created_at", &format!("({FIRST})"))
    ));
    db.user("hello");
    assert_eq!(db.import().await.heard().await, ["user: hello"]);
}

#[test]
fn no_other_table_can_be_read_even_through_a_view() {
    let db = Fixture::with(
        r#"CREATE TABLE credential (value);
           INSERT INTO credential VALUES ('{"type": "text", "text": "SECRET"}')"#,
    );
    let message = db.user("hello");
    db.sql
        .execute_batch(&format!(
            "DROP TABLE part; CREATE VIEW part AS SELECT 'prt_1' AS id, '{message}' AS message_id,
             1 AS time_created, value AS data FROM credential"
        ))
        .unwrap();
    let error = Database::open(db.path()).unwrap().read("ses_1", "default").unwrap_err();
    assert!(error.to_string().contains("credential.value is prohibited"), "{error}");
}

#[test]
fn a_file_in_use_is_read_whole_and_left_as_it_is() {
    let db = Fixture::with("PRAGMA journal_mode = WAL");
    db.user("only in the write-ahead log");
    let files = || ["db", "db-wal"].map(|end| fs::read(db.path().with_extension(end)).unwrap());
    let before = files();
    assert!(db.read().log[1].data.contains("only in the write-ahead log"));
    assert!(files() == before);
}

#[test]
fn another_kind_of_file_is_refused_and_a_missing_one_is_not_made() {
    let db = Fixture::new();
    let path = db.path().with_extension("txt");
    assert!(Database::open(&path).unwrap_err().to_string().contains("check the path"));
    assert!(!path.exists());
    fs::write(&path, "some notes ".repeat(100)).unwrap();
    assert!(Database::open(&path).unwrap_err().to_string().contains("not a database"));
}
