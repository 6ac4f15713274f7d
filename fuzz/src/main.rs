//! Fuzzes the parser that `ABIDE_FUZZ` names. `fuzz/run` starts it.

#![no_main]
#![allow(clippy::expect_used, reason = "a panic is how libFuzzer learns of a failure")]

use std::sync::LazyLock;

use abide_fuzz::{CHECKS, Check};

static CHECK: LazyLock<Check> = LazyLock::new(|| {
    let wanted = std::env::var("ABIDE_FUZZ").unwrap_or_default();
    CHECKS.iter().find(|(name, _)| *name == wanted).expect("ABIDE_FUZZ names no parser").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| CHECK(input).expect("a property does not hold"));
