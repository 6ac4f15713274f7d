//! What has been released, and so is a promise.

/// The commit of the release that `compat` builds and compares with.
pub(crate) const COMMIT: &str = "f67d085";
/// The last released storage format.
pub(crate) const FORMAT: usize = 2;
/// The files that never change, with their checksums, as `sha256sum` prints them.
pub(crate) const FROZEN_FILES: &str = "xtask/released.sha256";
