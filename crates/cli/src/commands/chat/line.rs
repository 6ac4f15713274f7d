//! What a typed line means.

use super::editor::Entry;

pub(super) const HELP: &str = "\
Type to prompt the agent, or to steer it while it works.
  /queue TEXT    prompt it once the current work is done
  @PATH          in a prompt, attach this text file, PDF or image
  !COMMAND       run a shell command, and let the agent see it
  /model [NAME]  show or switch the model
  /agent [NAME]  show or switch the agent
  /undo          take the last prompt back, and restore the files that it changed
  /compact       replace older history with a summary
  /budget TOKENS set the token budget, or with $2.50 the budget of money
  /cost          show what the session has spent, and how full its context is
  /resume        run pending prompts, and unpark
  /quit          leave, as Ctrl-D does
Ctrl-C interrupts. A line that ends in \\ goes on in the next.";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Line<'a> {
    Blank,
    Text(&'a str),
    /// Text that begins with a pasted document, in which nothing is a command or a mention.
    Pasted(&'a str),
    Queue(&'a str),
    Shell(&'a str),
    Model(Option<&'a str>),
    Agent(Option<&'a str>),
    Budget(&'a str),
    Cost,
    Undo,
    Compact,
    Resume,
    Help,
    Quit,
    Unknown(&'a str),
}

impl<'a> Line<'a> {
    pub(super) fn of(entry: &'a Entry) -> Self {
        match Self::parse(&entry.text) {
            Self::Blank => Self::Blank,
            _ if entry.is_literal => Self::Pasted(&entry.text),
            line => line,
        }
    }

    /// Text keeps its white space, since the indentation of a first line is part of it.
    fn parse(text: &'a str) -> Self {
        let line = text.trim();
        if let Some(command) = line.strip_prefix('!') {
            return Self::Shell(command.trim_start());
        }
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let rest = rest.trim_start();
        let argument = Some(rest).filter(|rest| !rest.is_empty());
        match word.strip_prefix('/') {
            _ if line.is_empty() => Self::Blank,
            Some("queue") => Self::Queue(rest),
            Some("model") => Self::Model(argument),
            Some("agent") => Self::Agent(argument),
            Some("budget") => Self::Budget(rest),
            Some("cost") => Self::Cost,
            Some("undo") => Self::Undo,
            Some("compact") => Self::Compact,
            Some("resume") => Self::Resume,
            Some("help" | "?") => Self::Help,
            Some("quit" | "exit") => Self::Quit,
            Some(name) if name.chars().all(char::is_alphabetic) => Self::Unknown(word),
            _ => Self::Text(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_text_and_a_misspelt_command_is_not() {
        assert_eq!(Line::parse("/etc/hosts is wrong"), Line::Text("/etc/hosts is wrong"));
        assert_eq!(Line::parse("/modle x"), Line::Unknown("/modle"));
        assert_eq!(Line::parse(" /model  a/b "), Line::Model(Some("a/b")));
    }
}
