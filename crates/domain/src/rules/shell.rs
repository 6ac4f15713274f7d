//! What a shell command will run, as far as its text says.
//!
//! This guards against a model's ordinary ways of writing a command. It is no sandbox: it cannot see
//! into a script file, or into a program that starts another.

use tree_sitter::{Node, Parser};

use super::permission::{Match, pattern_matches};

/// With any of these, a shell may run a second command, expand one, or write to a file.
pub(crate) const OPERATORS: &[char] =
    &[';', '&', '|', '\n', '\r', '`', '$', '(', ')', '<', '>', '{', '}'];

/// Programs that run a command which is among their arguments.
const WRAPPERS: &[&str] = &[
    "builtin", "busybox", "chroot", "chrt", "command", "coproc", "doas", "env", "exec", "fd",
    "find", "flock", "ionice", "ltrace", "nice", "nohup", "nsenter", "parallel", "runuser",
    "setsid", "ssh", "stdbuf", "strace", "sudo", "taskset", "time", "timeout", "unshare", "watch",
    "xargs",
];
/// Wrappers that add arguments of their own to that command.
const APPENDERS: &[&str] = &["fd", "find", "parallel", "xargs"];
/// Programs that run the argument of `-c` as a script, or else a file or their input.
const SHELLS: &[&str] = &["ash", "bash", "dash", "fish", "ksh", "script", "sh", "su", "zsh"];
/// Programs that run their arguments as a script.
const EVALUATORS: &[&str] = &["alias", "eval", "flock", "parallel", "ssh", "trap", "watch"];
/// The options of `find` and `fd` that a command follows.
const EXEC_OPTIONS: &[&str] =
    &["-exec", "-execdir", "-ok", "-okdir", "-x", "-X", "--exec", "--exec-batch"];

// Past any of these limits, what a command runs counts as unknown.
const MAX_BYTES: usize = 128 << 10;
const MAX_COMMANDS: usize = 2000;
const MAX_DEPTH: usize = 4;
const MAX_WRAPPER_WORDS: usize = 32;

/// A command line, and the simple commands in it.
pub(crate) struct Script {
    text: String,
    commands: Vec<Command>,
    /// It may run something that is not among `commands`.
    incomplete: bool,
}

/// One simple command, without its assignments, redirections and quotes.
struct Command {
    /// Its words, where `$` stands for one that is known only when it runs.
    text: String,
    /// The words before the first unknown one, if it has such a word.
    known_start: Option<String>,
    /// These may be only arguments of a wrapper, and no command.
    is_guess: bool,
}

/// Absent if it is known only when the command runs.
type Word = Option<String>;

pub(crate) fn parse(text: &str) -> Script {
    let mut script = Script { text: text.to_owned(), commands: Vec::new(), incomplete: false };
    script.add_source(text, false, 0);
    script
}

impl Script {
    /// A pattern covers only one simple command.
    pub(crate) fn is_covered_by(&self, pattern: &str) -> bool {
        !self.text.trim().contains(OPERATORS) && pattern_matches(pattern, &tidy(&self.text))
    }

    pub(crate) fn touches(&self, pattern: &str) -> Match {
        // A pattern can name an operator or an assignment, which only the text has.
        let mut pieces = self.text.split(OPERATORS).chain([&*self.text]);
        let in_text = pieces.any(|piece| pattern_matches(pattern, &tidy(piece)));
        let least = if self.incomplete { Match::Unknown } else { Match::No };
        self.commands
            .iter()
            .map(|it| it.matches(pattern))
            .fold(least.max(in_text.into()), Match::max)
    }

    fn add_source(&mut self, source: &str, is_guess: bool, depth: usize) {
        let source = source.replace("\\\n", "");
        let mut parser = Parser::new();
        let can_parse = source.len() <= MAX_BYTES
            && depth <= MAX_DEPTH
            && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        let Some(tree) = can_parse.then(|| parser.parse(&source, None)).flatten() else {
            self.incomplete = true;
            return;
        };
        self.incomplete |= tree.root_node().has_error() && !is_guess;
        let mut nodes = vec![tree.root_node()];
        while let Some(node) = nodes.pop() {
            let mut cursor = node.walk();
            match node.kind() {
                "command" => {
                    let name =
                        node.child_by_field_name("name").and_then(|name| name.named_child(0));
                    let arguments = node.children_by_field_name("argument", &mut cursor);
                    let words = Vec::from_iter(
                        name.into_iter().chain(arguments).map(|it| word(it, &source)),
                    );
                    self.add_command(&words, is_guess, depth);
                }
                // The grammar takes arguments that follow a redirection for more of its targets.
                "file_redirect" => {
                    self.incomplete |=
                        node.children_by_field_name("destination", &mut cursor).count() > 1;
                }
                _ => {}
            }
            nodes.extend(node.named_children(&mut cursor));
        }
    }

    fn add_command(&mut self, words: &[Word], is_guess: bool, depth: usize) {
        let Some((name, arguments)) = words.split_first() else { return };
        let program =
            name.as_deref().filter(|name| *name == "[" || !name.contains(['*', '?', '[', '{']));
        let Some(program) =
            program.filter(|_| self.commands.len() < MAX_COMMANDS && depth <= MAX_DEPTH)
        else {
            self.incomplete |= !is_guess || self.commands.len() >= MAX_COMMANDS;
            return;
        };
        self.commands.push(Command::new(program, arguments, is_guess));
        let base_name = program.rsplit('/').next().unwrap_or(program);
        if base_name != program {
            self.commands.push(Command::new(base_name, arguments, is_guess));
        }
        if WRAPPERS.contains(&base_name) {
            self.add_wrapped(base_name, arguments, is_guess, depth + 1);
        }
        if SHELLS.contains(&base_name) {
            self.add_shell_arguments(arguments, is_guess, depth + 1);
        } else if EVALUATORS.contains(&base_name) {
            self.add_evaluated(base_name, arguments, is_guess, depth + 1);
        }
    }

    /// Wrappers' options differ, so the command could begin at any argument that is not an option.
    fn add_wrapped(&mut self, wrapper: &str, arguments: &[Word], is_guess: bool, depth: usize) {
        let mut words = arguments.to_vec();
        if APPENDERS.contains(&wrapper) {
            words.push(None);
        }
        let is_one_of =
            |word: &Word, names: &[&str]| word.as_deref().is_some_and(|it| names.contains(&it));
        // `command -v NAME` only looks the name up.
        if wrapper == "command" && words.first().is_some_and(|it| is_one_of(it, &["-v", "-V"])) {
            return;
        }
        if matches!(wrapper, "find" | "fd") {
            for start in (1..arguments.len()).filter(|at| is_one_of(&words[at - 1], EXEC_OPTIONS)) {
                self.add_command(&words[start..], is_guess, depth);
            }
            return;
        }
        let is_setting = |word: &str| {
            word.starts_with('-') || word.contains('=') || word.starts_with(char::is_numeric)
        };
        let mut starts =
            (0..arguments.len()).filter(|at| !words[*at].as_deref().is_some_and(is_setting));
        for (number, start) in starts.by_ref().take(MAX_WRAPPER_WORDS).enumerate() {
            self.add_command(&words[start..], is_guess || number > 0, depth);
        }
        self.incomplete |= starts.next().is_some()
            || (wrapper == "env" && words.iter().any(|it| is_one_of(it, &["-S"])));
    }

    fn add_shell_arguments(&mut self, arguments: &[Word], is_guess: bool, depth: usize) {
        let is_option = |word: &&Word| word.as_deref().is_some_and(|it| it.starts_with('-'));
        let takes_script = |word: &Word| {
            word.as_deref()
                .is_some_and(|it| it.starts_with('-') && !it.starts_with("--") && it.contains('c'))
        };
        match arguments.iter().position(takes_script) {
            Some(at) => match arguments[at..].iter().find(|word| !is_option(word)) {
                Some(Some(source)) => self.add_source(source, is_guess, depth),
                _ => self.incomplete = true,
            },
            // With no file to run, it runs its input.
            None => {
                self.incomplete |=
                    !is_guess && arguments.iter().flatten().all(|it| it.starts_with('-'))
            }
        }
    }

    fn add_evaluated(&mut self, program: &str, arguments: &[Word], is_guess: bool, depth: usize) {
        match arguments.iter().cloned().collect::<Option<Vec<_>>>() {
            None => self.incomplete = true,
            Some(words) if program == "eval" => self.add_source(&words.join(" "), is_guess, depth),
            Some(words) => {
                for source in words.iter().filter(|word| word.contains(char::is_whitespace)) {
                    let source = source
                        .split_once('=')
                        .filter(|_| program == "alias")
                        .map_or(&**source, |it| it.1);
                    self.add_source(source, is_guess, depth);
                }
            }
        }
    }
}

impl Command {
    fn new(program: &str, arguments: &[Word], is_guess: bool) -> Self {
        let mut text = program.to_owned();
        let mut known_start = None;
        for word in arguments {
            text.push(' ');
            if word.is_none() {
                known_start.get_or_insert_with(|| text.clone());
            }
            text.push_str(word.as_deref().unwrap_or("$"));
        }
        Self { text, known_start, is_guess }
    }

    fn matches(&self, pattern: &str) -> Match {
        if pattern_matches(pattern, &self.text) {
            return if self.is_guess { Match::Unknown } else { Match::Yes };
        }
        // The unknown words could be anything, so only the known start can rule the pattern out.
        let fixed_start = pattern.split('*').next().unwrap_or_default();
        let could_match = self.known_start.as_deref().is_some_and(|known| {
            fixed_start.starts_with(known)
                || (pattern.contains('*') && known.starts_with(fixed_start))
        });
        if could_match { Match::Unknown } else { Match::No }
    }
}

/// The word as the program will get it.
fn word(node: Node, source: &str) -> Word {
    let text = source.get(node.byte_range())?;
    let mut cursor = node.walk();
    let mut parts = node.named_children(&mut cursor);
    match node.kind() {
        "word" | "number" => Some(text.replace('\\', "")),
        "raw_string" => Some(text.get(1..text.len().checked_sub(1)?)?.to_owned()),
        "string" if parts.all(|part| part.kind() == "string_content") => {
            let inner = text.get(1..text.len().checked_sub(1)?)?;
            Some(inner.replace("\\\"", "\"").replace("\\$", "$").replace("\\`", "`"))
        }
        "concatenation" => parts.map(|part| word(part, source)).collect(),
        _ => None,
    }
}

fn tidy(text: &str) -> String {
    Vec::from_iter(text.split_ascii_whitespace()).join(" ")
}

#[cfg(test)]
mod tests;
