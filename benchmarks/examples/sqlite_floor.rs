//! The floor: two durable commits a step, of one row each, on the same SQLite and nothing else.

use std::time::Instant;

use abide_benchmarks::{RESULT_BYTES, TEXT_BYTES, database_bytes, ensure_fresh, peak_rss_bytes};
use abide_store_sqlite::rusqlite::Connection;
use clap::Parser;
use serde_json::json;

#[derive(Parser)]
struct Options {
    #[arg(long)]
    steps: usize,
    /// A new file.
    #[arg(long)]
    db: String,
}

fn main() -> anyhow::Result<()> {
    let Options { steps, db } = Options::parse();
    ensure_fresh(&db)?;
    let connection = Connection::open(&db)?;
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         CREATE TABLE event (seq INTEGER PRIMARY KEY, data TEXT NOT NULL)",
    )?;
    let rows = ["t".repeat(TEXT_BYTES), "r".repeat(RESULT_BYTES)];
    let began = Instant::now();
    for row in rows.iter().cycle().take(2 * steps) {
        connection.prepare_cached("INSERT INTO event (data) VALUES (?1)")?.execute([row])?;
    }
    let seconds = began.elapsed().as_secs_f64();
    drop(connection);
    let report = json!({
        "steps_per_s": steps as f64 / seconds,
        "db_bytes": database_bytes(&db),
        "peak_rss_bytes": peak_rss_bytes()?,
    });
    println!("{report}");
    Ok(())
}
