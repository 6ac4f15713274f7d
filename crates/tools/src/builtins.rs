//! All the built-in tools at once.

use std::{ffi::OsString, path::PathBuf, sync::Arc};

use abide_domain::ports::{Files, Tool};
use abide_schema::Rule;

use crate::{
    Bash, Edit, Glob, Grep, Question, Read, Roots, Sandbox, Secrets, Todo, Write,
    files::{Denials, Restorer},
};

/// Builds every built-in tool with the same settings.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Builtins {
    roots: Roots,
    secrets: Secrets,
    rules: Vec<Rule>,
    sandbox: Option<Sandbox>,
}

impl Builtins {
    /// The default [`Roots`] and [`Secrets`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the file tools read, but not change, what is under `root`.
    #[must_use]
    pub fn read_only(mut self, root: impl Into<PathBuf>) -> Self {
        self.roots = self.roots.read_only(root);
        self
    }

    /// Keeps the environment variable `name` from shell commands.
    #[must_use]
    pub fn secret(mut self, name: impl Into<OsString>) -> Self {
        self.secrets = self.secrets.with(name);
        self
    }

    /// Makes the file tools keep the denials among an agent's `rules` where the runtime cannot,
    /// since it sees only a call's arguments: behind a symbolic link, and for each file of a
    /// search. What is denied to `read` is then left out by `grep` and `glob` too.
    ///
    /// The agent still needs the rules itself.
    #[must_use]
    pub fn rules(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.rules.extend(rules);
        self
    }

    /// Confines `bash`, which then runs unasked.
    #[must_use]
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        Self { sandbox: Some(sandbox), ..self }
    }

    /// What a runtime needs to restore the files that `write` and `edit` have changed. It keeps
    /// the same roots and denials as they do.
    pub fn files(&self) -> impl Files + use<> {
        Restorer { roots: self.roots.clone(), rules: self.rules.clone() }
    }

    /// The variables that are kept from child processes, for other tools to keep too.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// `bash`, `read`, `write`, `edit`, `grep`, `glob`, `question` and `todo`, in that order.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let roots = |tools: &[&str]| self.roots.less(Denials::of(&self.rules, tools));
        let bash = Bash::new(self.secrets.clone());
        vec![
            Arc::new(self.sandbox.iter().cloned().fold(bash, Bash::sandbox)),
            Arc::new(Read::new(roots(&["read"]))),
            Arc::new(Write::new(roots(&["write"]))),
            Arc::new(Edit::new(roots(&["edit"]))),
            Arc::new(Grep::new(roots(&["grep", "read"]))),
            Arc::new(Glob::new(roots(&["glob", "read"]))),
            Arc::new(Question::new()),
            Arc::new(Todo::new()),
        ]
    }
}
