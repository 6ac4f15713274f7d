//! Small databases in opencode's layouts, read and then imported into a runtime.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

mod classic;
mod file;
mod fixture;
mod projected;
mod version_2;
