//! What a session and its children have done to files, and what it takes to undo that.
//!
//! The state keeps none of this, so that it does not grow with the log.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use abide_schema::{
    Call, FileChange, FileRestore, FileVersion, PartIndex, Seq, SessionId, Timestamp,
};

use crate::{Event, EventBody as E};

/// The fold of one log, to which those of its descendants can be added.
///
/// Each entry has the message of the first log under which it happened.
#[derive(Debug)]
pub struct FileHistory {
    session: SessionId,
    directory: Option<PathBuf>,
    open_message: Seq,
    open_calls: BTreeMap<PartIndex, OpenCall>,
    changes: Vec<(Seq, Saved)>,
    /// The calls that have started, are not repeatable, and have saved no file.
    other_effects: Vec<(Seq, Call)>,
    children: Vec<(Seq, SessionId)>,
    restores: Vec<Restore>,
}

#[derive(Debug)]
struct OpenCall {
    call: Call,
    is_repeatable: bool,
    has_unknown_effect: bool,
}

#[derive(Debug, Clone)]
struct Saved {
    time: Timestamp,
    session: SessionId,
    tool: String,
    change: FileChange<FileVersion>,
}

/// An earlier restore, of the messages after `to` and before `began`.
#[derive(Debug)]
struct Restore {
    to: Seq,
    began: Seq,
    left: BTreeSet<String>,
}

impl Restore {
    fn covers(&self, message: Seq) -> bool {
        self.to < message && message < self.began
    }
}

impl FileHistory {
    /// That of a session before its first event.
    pub fn new(session: SessionId) -> Self {
        Self {
            session,
            directory: None,
            open_message: 0,
            open_calls: BTreeMap::new(),
            changes: Vec::new(),
            other_effects: Vec::new(),
            children: Vec::new(),
            restores: Vec::new(),
        }
    }

    /// Takes the next event.
    pub fn feed(&mut self, event: Event) {
        match event.body {
            E::Created { profile } => self.directory.clone_from(&profile.setup.directory),
            // The saved files are those of another directory, or of another database.
            E::Configured { setup } if setup.directory != self.directory => {
                *self = Self { directory: setup.directory, ..Self::new(self.session.clone()) };
            }
            E::Detached { .. } => *self = Self::new(self.session.clone()),
            E::StepStarted { .. } => self.open_message = event.seq,
            E::ShellEnded { command, .. } => {
                let arguments = serde_json::json!({ "command": command }).to_string();
                self.other_effects.push((event.seq, Call::new("", "shell", arguments)));
            }
            E::FileSaved { part, change } => self.on_file_saved(part, event.time, change),
            E::ChildRequested { part, child } => {
                self.open_calls.remove(&part);
                self.children.push((self.open_message, child.session));
            }
            E::FilesRestoring { to, .. } => {
                self.restores.push(Restore { to, began: event.seq, left: BTreeSet::new() });
            }
            E::FilesRestored { left } => {
                if let Some(restore) = self.restores.last_mut() {
                    restore.left.extend(left.into_iter().map(|file| file.path));
                }
            }
            other => self.follow_call(other),
        }
    }

    fn follow_call(&mut self, event: E) {
        match event {
            E::ToolInputStarted { part, id, name, hosted: false } => {
                let call = Call::new(id, name, "");
                let open = OpenCall { call, is_repeatable: false, has_unknown_effect: false };
                self.open_calls.insert(part, open);
            }
            E::ToolInputEnded { part, arguments, .. } => {
                self.amend(part, |open| open.call.arguments = arguments);
            }
            E::ToolCalled { part, deferred, repeatable, .. } => self.amend(part, |open| {
                open.is_repeatable = repeatable;
                open.has_unknown_effect = !deferred;
            }),
            E::ToolStarted { part } | E::ToolClaimed { part, .. } => {
                self.amend(part, |open| open.has_unknown_effect = true);
            }
            E::ToolEscalated { part, .. } => {
                self.amend(part, |open| open.has_unknown_effect = false);
            }
            E::ToolSuccess { part, .. } | E::ToolFailed { part, .. } => {
                let ended = self.open_calls.remove(&part);
                let ended = ended.filter(|open| open.has_unknown_effect && !open.is_repeatable);
                self.other_effects.extend(ended.map(|open| (self.open_message, open.call)));
            }
            _ => {}
        }
    }

    fn amend(&mut self, part: PartIndex, change: impl FnOnce(&mut OpenCall)) {
        if let Some(open) = self.open_calls.get_mut(&part) {
            change(open);
        }
    }

    fn on_file_saved(&mut self, part: PartIndex, time: Timestamp, change: FileChange<FileVersion>) {
        if let Some(open) = self.open_calls.get_mut(&part) {
            open.has_unknown_effect = false;
            let saved =
                Saved { time, session: self.session.clone(), tool: open.call.name.clone(), change };
            self.changes.push((self.open_message, saved));
        }
    }

    /// The children that were begun after the message `to`, each with the message that began it.
    pub fn children_after(&self, to: Seq) -> impl Iterator<Item = &(Seq, SessionId)> {
        self.children.iter().filter(move |(message, _)| *message > to)
    }

    /// Adds what a descendant has done, under the `message` that led to it.
    pub fn add_descendant(&mut self, message: Seq, other: Self) {
        self.changes.extend(other.changes.into_iter().map(|(_, saved)| (message, saved)));
        self.other_effects.extend(other.other_effects.into_iter().map(|(_, call)| (message, call)));
    }

    /// The files that were changed after the message `to` and are not restored since. The one that
    /// was first changed last comes first, so that a new folder is empty when its turn comes.
    pub fn files_after(&self, to: Seq) -> Vec<ChangedFile> {
        let is_restored = |message: Seq, path: &str| {
            self.restores.iter().any(|it| it.covers(message) && !it.left.contains(path))
        };
        let mut changes = Vec::from_iter(
            self.changes
                .iter()
                .filter(|(message, it)| *message > to && !is_restored(*message, &it.change.path)),
        );
        changes.sort_by_key(|(message, saved)| (*message, saved.time));
        let mut files: Vec<ChangedFile> = Vec::new();
        let mut places = BTreeMap::new();
        for (_, saved) in changes {
            match places.get(&saved.change.path).and_then(|place: &usize| files.get_mut(*place)) {
                Some(file) => file.later.push(saved.clone()),
                None => {
                    places.insert(&saved.change.path, files.len());
                    files.push(ChangedFile { first: saved.clone(), later: Vec::new() });
                }
            }
        }
        files.reverse();
        files
    }

    /// The calls after the message `to` whose effects no restore can undo.
    pub fn other_effects_after(&self, to: Seq) -> Vec<Call> {
        let is_new =
            |message: Seq| message > to && !self.restores.iter().any(|it| it.covers(message));
        let mut calls = Vec::from_iter(self.other_effects.iter().filter(|(at, _)| is_new(*at)));
        calls.sort_by_key(|(message, _)| *message);
        calls.into_iter().map(|(_, call)| call.clone()).collect()
    }
}

/// The changes of one file, oldest first.
#[derive(Debug)]
pub struct ChangedFile {
    first: Saved,
    later: Vec<Saved>,
}

impl ChangedFile {
    /// Relative to the session's directory.
    pub fn path(&self) -> &str {
        &self.first.change.path
    }

    /// The tools that have changed it.
    pub fn tools(&self) -> Vec<String> {
        let tools = BTreeSet::from_iter(self.all().map(|saved| &saved.tool));
        tools.into_iter().cloned().collect()
    }

    /// What it was before its first change, and the session that has that blob.
    pub fn oldest(&self) -> (&FileVersion, &SessionId) {
        (&self.first.change.before, &self.first.session)
    }

    /// What it was after its last change, and the session that has that blob.
    pub fn newest(&self) -> (&FileVersion, &SessionId) {
        let last = self.later.last().unwrap_or(&self.first);
        (&last.change.after, &last.session)
    }

    /// Whether every version of it was kept.
    pub fn is_kept(&self) -> bool {
        let versions = |saved: &Saved| [saved.change.before.clone(), saved.change.after.clone()];
        self.all().flat_map(versions).all(|version| version != FileVersion::TooLarge)
    }

    /// How to restore it from `now`. Absent if that would lose a change that something else made.
    pub fn restore_from(&self, now: FileVersion) -> Option<FileRestore> {
        let Saved { session, change: first, .. } = &self.first;
        // Bringing back a file that has been deleted loses nothing.
        let is_safe =
            now == FileVersion::Absent || now.has_same_bytes(&first.before) || self.explains(&now);
        let change = FileChange::new(self.path(), first.before.clone(), now);
        let new_folders = self.all().map(|saved| saved.change.new_folders).max();
        let change = change.with_new_folders(new_folders.unwrap_or_default());
        is_safe.then(|| FileRestore::new(change, self.tools(), session.clone()))
    }

    /// Whether its own changes, and no others, lead from its oldest version to `now`.
    fn explains(&self, now: &FileVersion) -> bool {
        let mut rest = Vec::from_iter(self.all().map(|saved| &saved.change));
        let mut versions = vec![now];
        let mut version = now;
        while let Some(at) = rest.iter().rposition(|it| it.after.has_same_bytes(version)) {
            version = &rest.remove(at).before;
            versions.push(version);
        }
        // A change that is left over was saved, and then a crash or an error came before it was made.
        rest.iter().all(|change| versions.iter().any(|it| it.has_same_bytes(&change.before)))
            && versions.iter().any(|it| it.has_same_bytes(&self.first.change.before))
    }

    fn all(&self) -> impl Iterator<Item = &Saved> {
        std::iter::once(&self.first).chain(&self.later)
    }
}

#[cfg(test)]
mod tests {
    use abide_schema::FileContent;

    use super::*;

    fn version(letter: char) -> FileVersion {
        match letter {
            '-' => FileVersion::Absent,
            _ => FileContent::new(vec![letter as u8], 0o644).version(),
        }
    }

    /// `changes` are such as `"AB BC"`: from A to B, and then from B to C. A dash is no file.
    fn can_restore(changes: &str, now: char) -> bool {
        let mut saved = changes.split(' ').map(|change| {
            let [before, after] = Vec::from_iter(change.chars().map(version)).try_into().unwrap();
            let session = SessionId::from_bits(0);
            let change = FileChange::new("a", before, after);
            Saved { time: Timestamp::EPOCH, session, tool: "edit".into(), change }
        });
        let file = ChangedFile { first: saved.next().unwrap(), later: saved.collect() };
        file.restore_from(version(now)).is_some()
    }

    #[test]
    fn a_file_is_restored_only_if_no_other_change_is_lost() {
        for (changes, now, expected, case) in [
            ("AB BC", 'C', true, "two edits"),
            ("-A AB", 'B', true, "a new file"),
            ("-- -A", 'A', true, "a new file in a new folder"),
            ("AB BA AC", 'C', true, "an edit that was taken back"),
            ("AB BC", 'B', true, "a crash before the last edit"),
            ("AB AC", 'C', true, "a crash before the first edit"),
            ("AB AB", 'B', true, "a save that was recorded twice"),
            ("AB BC", 'A', true, "restored by hand"),
            ("AB", '-', true, "deleted since"),
            ("AB", 'X', false, "changed since"),
            ("AB XC", 'C', false, "changed between two edits"),
            ("XB AB", 'B', false, "changed between two equal results"),
            ("-A", 'X', false, "a new file that was changed since"),
        ] {
            assert_eq!(can_restore(changes, now), expected, "{case}");
        }
    }
}
