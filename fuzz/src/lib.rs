//! What must hold of Abide's own parsers for any input, besides that they neither panic nor hang.

mod arguments;
mod export;
mod patterns;
mod streams;

/// Fails if a property does not hold for this input.
pub type Check = fn(&[u8]) -> anyhow::Result<()>;

/// Each parser's check, under the name of its folder in `seeds`.
pub const CHECKS: [(&str, Check); 4] = [
    ("arguments", arguments::check),
    ("export", export::check),
    ("patterns", patterns::check),
    ("streams", streams::check),
];

fn block_on<T>(task: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(task)
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    #[test]
    fn every_seed_keeps_its_properties() {
        for (name, check) in CHECKS {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
            for seed in fs::read_dir(folder).unwrap() {
                let path = seed.unwrap().path();
                let checked = check(&fs::read(&path).unwrap());
                assert!(checked.is_ok(), "{path:?}: {checked:?}");
            }
        }
    }
}
