//! The crash explorer's scripts.

use abide_store_postgres::{PostgresStore, tokio_postgres::Client};
use tokio::sync::OnceCell;

use crate::Schema;

const EMPTY_THE_TABLES: &str = "DO $$ DECLARE name text; BEGIN
    FOR name IN SELECT tablename FROM pg_tables
        WHERE schemaname = current_schema() AND tablename <> 'abide_migration'
    LOOP EXECUTE format('DELETE FROM %I', name); END LOOP;
END $$";

abide_testkit::crash_conformance!(
    #[ignore = "needs a server: cargo xtask test-postgres"]
    async {
        // One for each test. Making a schema for each of its runs would take most of its time.
        static SHARED: OnceCell<(PostgresStore, Client)> = OnceCell::const_new();
        let (store, client) = SHARED.get_or_init(open).await;
        client.batch_execute(EMPTY_THE_TABLES).await.unwrap();
        (store.clone(), ())
    }
);

async fn open() -> (PostgresStore, Client) {
    let schema = Schema::new();
    (schema.connect().await, schema.client().await)
}
