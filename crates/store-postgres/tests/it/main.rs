//! The PostgreSQL store. `cargo xtask test-postgres` runs the tests that need a server.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod connecting;
mod nodes;
mod postgres_crashes;
mod tls;

use abide_store_postgres::{
    LeaseClock, PostgresOptions, PostgresStore,
    tokio_postgres::{self, Client, NoTls},
};

mod postgres_conformance {
    abide_testkit::store_conformance!(
        #[ignore = "needs a server: cargo xtask test-postgres"]
        async {
            (super::Schema::new().connect().await, ())
        }
    );
}

fn url() -> String {
    std::env::var("ABIDE_TEST_POSTGRES").expect("run this with `cargo xtask test-postgres`")
}

/// A schema that no other test uses.
struct Schema(String);

impl Schema {
    fn new() -> Self {
        Self(format!("test_{}", uuid::Uuid::new_v4().simple()))
    }

    /// Names the connections after the schema, so that a test can find its own.
    fn url(&self) -> String {
        format!("{}&application_name={}", url(), self.0)
    }

    fn options(&self) -> PostgresOptions {
        PostgresStore::options().schema(&self.0).lease_clock(LeaseClock::Caller)
    }

    async fn connect(&self) -> PostgresStore {
        self.options().connect(&self.url()).await.unwrap()
    }

    /// A connection of the test's own, which finds the schema's tables by their bare names.
    async fn client(&self) -> Client {
        let (client, connection) = tokio_postgres::connect(&url(), NoTls).await.unwrap();
        tokio::spawn(connection);
        client.batch_execute(&format!("SET search_path = {}", self.0)).await.unwrap();
        client
    }

    async fn execute(&self, sql: &str) {
        self.client().await.batch_execute(sql).await.unwrap();
    }

    async fn count(&self, rows: &str) -> i64 {
        let count = format!("SELECT count(*) FROM {rows}");
        self.client().await.query_one_scalar(&count, &[]).await.unwrap()
    }
}
