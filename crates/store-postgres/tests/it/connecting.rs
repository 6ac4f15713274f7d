use std::{net::TcpListener, time::Duration};

use abide_store_postgres::{ConnectError, FormatError, MIGRATIONS, Migrate, PostgresStore, hook};
use abide_testkit::conformance::fixtures::*;
use futures_util::future::join_all;

use crate::{Schema, url};

#[tokio::test]
async fn bad_settings_are_refused_without_the_password() {
    let urls = [
        "mysql://me:hunter2@127.0.0.1/db",
        "host=127.0.0.1 password=hunter2",
        "postgres://me:x@hunter2@127.0.0.1/db",
        "postgres://me:hunter2/x@127.0.0.1/db",
        "postgres://me:hunter2",
        "postgres://me:hunter2@/db",
        "postgres://127.0.0.1/db?password=hunter2@x",
        "postgres://127.0.0.1/db?password=x&hunter2=y",
        "postgres://me:hunter2@127.0.0.1/db?sslmode=maybe",
        "postgres://me:hunter2@127.0.0.1/db?sslrootcert=no-such-file",
        "postgres://me:hunter2@127.0.0.1/db?schema=a%22b",
    ];
    for url in urls {
        let error = PostgresStore::connect(url).await.unwrap_err();
        assert!(matches!(error, ConnectError::Settings(_)), "{url}: {error}");
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_silent_server_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://me:hunter2@{}/db", silent.local_addr().unwrap());
    let connected = PostgresStore::options().timeout(Duration::from_millis(20)).connect(&url).await;
    assert_eq!(connected.unwrap_err(), ConnectError::Unreachable("no answer in 20ms".into()));
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_refuses_a_wrong_password_without_showing_it() {
    let error = PostgresStore::connect(&url().replace('@', "hunter2@")).await.unwrap_err();
    assert!(matches!(error, ConnectError::Refused(_)), "{error}");
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_is_encrypted_and_verified_as_the_url_says() {
    let certificate = std::env::var("ABIDE_TEST_POSTGRES_CERT").unwrap();
    let with = |parameters: &str| url().replace("sslmode=disable", parameters);
    let verified = format!("sslmode=verify-full&sslrootcert={certificate}");
    let cases = [
        ("sslmode=disable", false),
        ("sslmode=allow", false),
        ("", true),
        ("sslmode=require", true),
        (&verified, true),
    ];
    for (parameters, encrypted) in cases {
        let store = Schema::new().options().connect(&with(parameters)).await.unwrap();
        let check = hook(move |tx, _| {
            Box::pin(async move {
                let ssl = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
                assert_eq!(tx.query_one_scalar::<bool, _>(ssl, &[]).await?, encrypted);
                Ok(())
            })
        });
        commit(&store, amend!(events("a", 0, 1), hook: Some(check))).await;
    }
    let other_name =
        with(&format!("{verified}&hostaddr=127.0.0.1")).replacen("127.0.0.1", "localhost", 1);
    for url in [with("sslmode=verify-full"), other_name] {
        let error = PostgresStore::connect(&url).await.unwrap_err().to_string();
        assert!(error.contains("invalid peer certificate"), "{error}");
    }
}

/// Makes a user that the cluster's `pg_hba.conf` has rules for, and returns its URL.
async fn url_of(user: &str, parameters: &str) -> String {
    Schema::new().execute(&format!("CREATE ROLE {user} LOGIN SUPERUSER")).await;
    url().replacen("abide:", &format!("{user}:"), 1).replace("sslmode=disable", parameters)
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_identifies_a_user_by_its_certificate() {
    let certificate = std::env::var("ABIDE_TEST_POSTGRES_CLIENT_CERT").unwrap();
    let url = url_of("certified", "sslmode=require").await;
    let error = Schema::new().options().connect(&url).await.unwrap_err();
    assert!(error.to_string().contains("requires a valid client certificate"), "{error}");
    let key = certificate.replace("client.crt", "client.key");
    let url = format!("{url}&sslcert={certificate}&sslkey={key}");
    Schema::new().options().connect(&url).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_that_demands_tls_gets_it_from_allow() {
    let url = url_of("only_tls", "sslmode=allow").await;
    Schema::new().options().connect(&url).await.unwrap();
    let error = PostgresStore::connect(&url.replace("=allow", "=disable")).await.unwrap_err();
    assert!(error.to_string().contains("pg_hba.conf"), "{error}");
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_prefer_gives_up_tls_only_for_a_rule_against_it() {
    let url = url_of("only_plain", "sslmode=prefer").await;
    Schema::new().options().connect(&url).await.unwrap();
    let error = PostgresStore::connect(&url.replace("=prefer", "=require")).await.unwrap_err();
    assert!(error.to_string().contains("pg_hba.conf"), "{error}");

    // This user would get in without TLS, and has no password to give over it.
    let error = PostgresStore::connect(&url_of("trusted", "sslmode=prefer").await).await;
    assert!(error.unwrap_err().to_string().contains("password authentication failed"));
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_concurrent_first_open_migrates_once() {
    let schema = Schema::new();
    let url = format!("{}&schema={}", url(), schema.0);
    for connected in join_all((0..16).map(|_| PostgresStore::connect(&url))).await {
        connected.unwrap();
    }
    assert_eq!(schema.count("abide_migration").await, MIGRATIONS.len() as i64);
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_failed_migration_changes_nothing() {
    let schema = Schema::new();
    schema
        .execute(&format!("CREATE SCHEMA {}; CREATE TABLE session (theirs text)", schema.0))
        .await;
    let error = schema.options().connect(&url()).await.unwrap_err();
    assert!(matches!(error, ConnectError::Migration { .. }), "{error}");
    assert_eq!(schema.count("pg_tables WHERE schemaname = current_schema").await, 1);
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_unknown_journal_is_refused() {
    let (schema, first, has) = (Schema::new(), MIGRATIONS[0].name, MIGRATIONS.len() as i64);
    let refusal = async |migrate| schema.options().migrate(migrate).connect(&url()).await.err();
    let behind = FormatError::Behind { migration: first.into() };
    assert_eq!(refusal(Migrate::Never).await, Some(behind.into()));
    assert_eq!(refusal(Migrate::Fully).await, None);

    schema
        .execute(&format!("INSERT INTO abide_migration VALUES ({has} + 1, 'new', '', {has})"))
        .await;
    assert_eq!(refusal(Migrate::Never).await, None);
    schema.execute("UPDATE abide_migration SET oldest_format = format WHERE name = 'new'").await;
    let newer = FormatError::Newer { migration: "new".into(), needs: has + 1, has };
    assert_eq!(refusal(Migrate::Fully).await, Some(newer.into()));
    schema.execute("UPDATE abide_migration SET checksum = ''").await;
    let diverged = FormatError::Diverged { migration: first.into() };
    assert_eq!(refusal(Migrate::Fully).await, Some(diverged.into()));
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_indexes_the_attributes_of_format_1_sessions() {
    let schema = Schema::new();
    schema
        .options()
        .migrate(Migrate::UpTo(MIGRATIONS[0].name.into()))
        .connect(&url())
        .await
        .unwrap();
    let details = r#"{"profile":{"attributes":{"a":"é\u0000","b":"\\u0000"}},"title":"\u0000"}"#;
    for (key, details) in [(1, details), (2, "damaged")] {
        let columns = "session_id, id, pool, status, head, phase, usage, time_updated, details";
        schema.execute(&format!("INSERT INTO session ({columns}) VALUES ({key}, '{key}', '', '', 0, '', '', 0, '{details}')")).await;
    }
    schema.options().connect(&url()).await.unwrap();
    assert_eq!(
        schema.count("session_attribute WHERE entry IN ('a:é\u{fffd}', 'b:\\u0000')").await,
        2
    );
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_gives_format_1_sessions_a_search_text_only_where_sql_folds_it_rightly() {
    let schema = Schema::new();
    let format_1 = schema.options().migrate(Migrate::UpTo(MIGRATIONS[0].name.into()));
    format_1.connect(&url()).await.unwrap();
    for (key, title) in
        [r#""Fix [It]""#, r#""Über""#, r#""a\u0000b""#, "null", "{"].iter().enumerate()
    {
        let details = format!(r#"{{"profile":{{}},"title":{title},"reason":null}}"#);
        let columns = "session_id, id, pool, status, head, phase, usage, time_updated, details";
        let values = format!("{key}, 'S', '', '', 0, '', '', 0, '{details}'");
        schema.execute(&format!("INSERT INTO session ({columns}) VALUES ({values})")).await;
    }
    schema.options().connect(&url()).await.unwrap();
    assert_eq!(schema.count("session WHERE search_text IS NOT NULL").await, 1);
    assert_eq!(schema.count("session WHERE search_text = 's fix [it]'").await, 1);
}
