//! The last release, whose API and stored data are promises.

/// Its commit.
pub(crate) const COMMIT: &str = "f67d085";
/// Its storage format. Migrations, event schemas and samples up to this format never change.
pub(crate) const FORMAT: usize = 1;
