//! All the built-in tools at once.

use std::{ffi::OsString, path::PathBuf, sync::Arc};

use abide_domain::ports::Tool;

use crate::{Bash, Edit, Glob, Grep, Question, Read, Roots, Secrets, Todo, Write};

/// Builds every built-in tool with the same settings.
#[derive(Debug, Clone, Default)]
pub struct Builtins {
    roots: Roots,
    secrets: Secrets,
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

    /// The variables that are kept from child processes, for other tools to keep too.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// `bash`, `read`, `write`, `edit`, `grep`, `glob`, `question` and `todo`, in that order.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        vec![
            Arc::new(Bash::new(self.secrets.clone())),
            Arc::new(Read::new(self.roots.clone())),
            Arc::new(Write::new(self.roots.clone())),
            Arc::new(Edit::new(self.roots.clone())),
            Arc::new(Grep::new(self.roots.clone())),
            Arc::new(Glob::new(self.roots.clone())),
            Arc::new(Question::new()),
            Arc::new(Todo::new()),
        ]
    }
}
