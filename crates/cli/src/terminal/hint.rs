//! The options that a suggested command needs, to reach the same sessions as this one.

use std::{fmt, path::Path, sync::OnceLock};

use abide_runner::Tenant;

static OPTIONS: OnceLock<String> = OnceLock::new();

/// Shows as the `--db` and `--tenant` that this process was given, each after a space.
pub(crate) const SAME_PLACE: SamePlace = SamePlace;

pub(crate) struct SamePlace;

impl fmt::Display for SamePlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(OPTIONS.get().map_or("", String::as_str))
    }
}

pub(crate) fn remember(database: Option<&Path>, tenant: Option<&Tenant>) {
    OPTIONS.get_or_init(|| {
        let database = database.map(Path::to_string_lossy);
        // Only a NUL cannot be quoted, and no argument has one.
        let database =
            database.and_then(|path| Some(format!(" --db {}", shlex::try_quote(&path).ok()?)));
        database.into_iter().chain(tenant.map(|name| format!(" --tenant {name}"))).collect()
    });
}
