//! Which migrations a database needs, judged by its journal.
//!
//! A database's format is the number of migrations that it has had. A store applies each in one
//! transaction with its journal row, and reads the journal again inside that transaction.

use sha2::{Digest, Sha256};

/// The format of this build's statements.
pub const FORMAT: i64 = 2;

/// One step of a schema's history. A released one never changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Migration {
    /// Its name, such as `0001_initial`.
    pub name: &'static str,
    /// The oldest format whose code can still use a database that has had it.
    pub oldest_format: i64,
    /// Its statements.
    pub sql: &'static str,
}

impl Migration {
    /// The SHA-256 of its statements, whatever line endings a checkout gave them.
    pub fn checksum(&self) -> String {
        let hash = Sha256::digest(self.sql.replace("\r\n", "\n"));
        hash.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// A row of the journal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// The format that the migration led to, from 1.
    pub format: i64,
    /// The migration's name.
    pub name: String,
    /// Its checksum when it was applied.
    pub checksum: String,
    /// The oldest format whose code can still use the database.
    pub oldest_format: i64,
}

/// How far a store migrates when it opens.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Migrate {
    /// To the newest format.
    #[default]
    Fully,
    /// Not at all: a database that is behind is refused.
    Never,
    /// Up to and including the migration of this name. The store then works only as far as that
    /// schema allows, so this is for testing an upgrade.
    UpTo(String),
}

/// Why a database's format cannot be used. The database was not changed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// A newer Abide has migrated it beyond what this one can use.
    #[error(
        "a newer Abide has migrated it (`{migration}` needs format {needs}, and this build has \
         {has}): upgrade Abide"
    )]
    Newer {
        /// The migration that shuts this build out.
        migration: String,
        /// The oldest format that can use the database.
        needs: i64,
        /// This build's format.
        has: i64,
    },
    /// The journal does not agree with this build's migrations.
    #[error(
        "its migration `{migration}` is not the one that this build has: use the build that made \
         the database, or restore a backup"
    )]
    Diverged {
        /// The first entry that differs.
        migration: String,
    },
    /// It is behind, and migration is off.
    #[error(
        "it needs the migration `{migration}`, and automatic migration is off: open it once with \
         migration on"
    )]
    Behind {
        /// The first migration that it lacks.
        migration: String,
    },
    /// [`Migrate::UpTo`] names no migration.
    #[error("this build has no migration named `{0}`: check the name")]
    UnknownMigration(String),
}

/// The migration to apply next, with its row, to a database whose `journal` is in order of format.
pub fn next<'a>(
    known: &'a [Migration],
    journal: &[Entry],
    migrate: &Migrate,
) -> Result<Option<(&'a Migration, Entry)>, FormatError> {
    let has = known.len() as i64;
    for (index, entry) in journal.iter().enumerate() {
        let migration = entry.name.clone();
        let agrees = match known.get(index) {
            Some(ours) => *entry == row(index, ours),
            None => entry.format == index as i64 + 1,
        };
        if !agrees {
            return Err(FormatError::Diverged { migration });
        }
        if entry.oldest_format > has {
            return Err(FormatError::Newer { migration, needs: entry.oldest_format, has });
        }
    }
    let wanted = match migrate {
        Migrate::UpTo(name) => {
            let last = known.iter().position(|migration| migration.name == name);
            &known[..=last.ok_or_else(|| FormatError::UnknownMigration(name.clone()))?]
        }
        Migrate::Fully | Migrate::Never => known,
    };
    match wanted.get(journal.len()) {
        Some(next) if *migrate == Migrate::Never => {
            Err(FormatError::Behind { migration: next.name.into() })
        }
        next => Ok(next.map(|next| (next, row(journal.len(), next)))),
    }
}

fn row(index: usize, migration: &Migration) -> Entry {
    Entry {
        format: index as i64 + 1,
        name: migration.name.into(),
        checksum: migration.checksum(),
        oldest_format: migration.oldest_format,
    }
}
