//! The runner's behaviours, through a real store. Each runs on SQLite and, with a server, on
//! PostgreSQL.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

#[macro_use]
mod harness;

mod admission;
mod approvals;
mod beginning;
mod children;
mod claims;
mod compaction;
mod context;
mod feed;
mod guards;
mod history;
mod interactions;
mod isolation;
mod models;
mod outages;
mod outputs;
mod overload;
mod races;
mod recovery;
mod replay;
mod retries;
mod scheduling;
mod search;
mod seeding;
mod steps;
mod storage;
mod tenants;
mod tools;
mod upgrades;
mod waits;
mod workers;
