//! The files that a typed prompt attaches with `@path`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use abide_runner::Prompt;

use crate::{draft::Draft, error::Result};

const IMAGE_EXTENSIONS: [&str; 3] = ["png", "jpg", "jpeg"];
/// What can follow a path in a sentence.
const PUNCTUATION: [char; 8] = ['.', ',', ';', ':', '!', '?', ')', '\''];

/// The prompt with its files, and a line for the user about each. A mention that names no file
/// stays text, since it may be a person or a decorator.
pub(super) fn attach(text: &str, directory: &Path) -> Result<(Draft, Vec<String>)> {
    let mut draft = Draft::new(Prompt::new(text))?;
    let mut notes = Vec::new();
    let mut attached = BTreeSet::new();
    for mention in mentions(text) {
        let spellings = [mention, mention.trim_end_matches(PUNCTUATION)];
        let found = spellings
            .into_iter()
            .map(|name| (name, locate(name, directory)))
            .find(|it| it.1.is_file());
        match found {
            Some((_, path)) if !attached.insert(path.clone()) => {}
            Some((name, path)) => {
                let extension = path.extension().unwrap_or_default();
                if IMAGE_EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it)) {
                    draft.attach_image(&path)?;
                } else {
                    draft.attach_file(&path)?;
                }
                notes.push(format!("Attached {name}."));
            }
            None if spellings[1].contains(['/', '.']) => {
                notes.push(format!("{} is no file, so it is not attached.", spellings[1]));
            }
            None => {}
        }
    }
    Ok((draft, notes))
}

fn locate(name: &str, directory: &Path) -> PathBuf {
    match (name.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => directory.join(name),
    }
}

/// What follows each `@` that begins a word: up to a space, or all that is in double quotes.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let begins_word =
        |at: &usize| text[..*at].chars().next_back().is_none_or(|c| c.is_whitespace() || c == '(');
    let starts = text.match_indices('@').map(|(at, _)| at).filter(begins_word);
    starts.filter_map(|at| match text[at + 1..].strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => text[at + 1..].split(char::is_whitespace).next(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_no_mention_and_quotes_hold_spaces() {
        let text = r#"@a.rs, mail me@b.org (@c.rs) and @"my café.txt"."#;
        assert_eq!(Vec::from_iter(mentions(text)), ["a.rs,", "c.rs)", "my café.txt"]);
    }
}
