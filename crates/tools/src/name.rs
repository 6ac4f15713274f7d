//! The names that a configuration gives to servers and repositories.

use sha2::{Digest, Sha256};

const MAX_BYTES: usize = 32;

/// Accepts a name that is safe in a path and, followed by `__`, an unambiguous prefix.
pub(crate) fn check(name: &str) -> Result<(), String> {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric());
    if name.len() <= MAX_BYTES && name.split(['-', '_']).all(is_word) {
        return Ok(());
    }
    Err(format!("give it a name of up to {MAX_BYTES} letters and digits, joined by one `-` or `_`"))
}

/// Twelve hexadecimal digits that stand for `text`, in every version and process.
pub(crate) fn fingerprint(text: &str) -> String {
    Sha256::digest(text).iter().take(6).map(|byte| format!("{byte:02x}")).collect()
}
