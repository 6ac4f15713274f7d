//! Files in memory that remember which of their changes have not been flushed.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    mem,
};

pub(super) type Inode = u64;

const ROOT: Inode = 1;
/// A disk writes this many bytes whole or not at all.
const SECTOR: usize = 512;

/// The entries of all folders, by folder and name.
type Names = BTreeMap<(Inode, OsString), Inode>;

pub(super) struct Storage {
    names: Names,
    /// What `names` has been since a folder was last flushed. A power cut can bring any of them back.
    earlier_names: Vec<Names>,
    folders: BTreeSet<Inode>,
    files: BTreeMap<Inode, File>,
    last_inode: Inode,
}

/// How many unflushed sectors a power cut found, and how many of them it lost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Damage {
    pub(crate) unflushed: usize,
    pub(crate) lost: usize,
}

impl Storage {
    pub(super) fn new() -> Self {
        Self {
            names: Names::new(),
            earlier_names: Vec::new(),
            folders: BTreeSet::from([ROOT]),
            files: BTreeMap::new(),
            last_inode: ROOT,
        }
    }

    pub(super) fn find(&self, folder: Inode, name: &OsStr) -> Option<Inode> {
        self.names.get(&(folder, name.to_owned())).copied()
    }

    pub(super) fn list(&self, folder: Inode) -> impl Iterator<Item = (&OsStr, Inode)> {
        let entries = self.names.iter().filter(move |((parent, _), _)| *parent == folder);
        entries.map(|((_, name), inode)| (name.as_os_str(), *inode))
    }

    pub(super) fn is_folder(&self, inode: Inode) -> bool {
        self.folders.contains(&inode)
    }

    /// `None` if the file was opened before the last power cut.
    pub(super) fn file(&mut self, inode: Inode) -> Option<&mut File> {
        self.files.get_mut(&inode)
    }

    pub(super) fn create_file(&mut self, folder: Inode, name: &OsStr) -> Inode {
        let inode = self.add_name(folder, name);
        self.files.insert(inode, File::default());
        inode
    }

    pub(super) fn create_folder(&mut self, folder: Inode, name: &OsStr) -> Inode {
        let inode = self.add_name(folder, name);
        self.folders.insert(inode);
        inode
    }

    pub(super) fn remove(&mut self, folder: Inode, name: &OsStr) -> Option<Inode> {
        self.change_names().remove(&(folder, name.to_owned()))
    }

    pub(super) fn rename(&mut self, from: (Inode, &OsStr), to: (Inode, &OsStr)) -> Option<Inode> {
        let inode = self.remove(from.0, from.1)?;
        self.names.insert((to.0, to.1.to_owned()), inode);
        Some(inode)
    }

    /// As in a journalling file system, flushing one folder flushes them all.
    pub(super) fn flush_folders(&mut self) {
        self.earlier_names.clear();
    }

    /// Keeps each unflushed change with the probability `survival`. Files get new inodes, so that
    /// the kernel forgets their cached pages and their locks, as it would at a reboot.
    pub(super) fn cut_power(&mut self, survival: f64, random: &mut fastrand::Rng) -> Damage {
        let mut earlier_names = mem::take(&mut self.earlier_names).into_iter();
        if let Some(names) = earlier_names.find(|_| random.f64() >= survival) {
            self.names = names;
        }
        let mut damage = Damage::default();
        let mut old_files = mem::take(&mut self.files);
        for inode in self.names.values_mut() {
            if let Some(mut file) = old_files.remove(inode) {
                let unflushed = file.unflushed.len();
                file.unflushed.retain(|_| random.f64() < survival);
                // SQLite never flushes the index of its log, so that would count at every cut.
                if !file.flushed.is_empty() {
                    damage.unflushed += unflushed;
                    damage.lost += unflushed - file.unflushed.len();
                }
                file.flush();
                file.content.clone_from(&file.flushed);
                self.last_inode += 1;
                *inode = self.last_inode;
                self.files.insert(*inode, file);
            }
        }
        damage
    }

    fn add_name(&mut self, folder: Inode, name: &OsStr) -> Inode {
        self.last_inode += 1;
        let inode = self.last_inode;
        self.change_names().insert((folder, name.to_owned()), inode);
        inode
    }

    fn change_names(&mut self) -> &mut Names {
        self.earlier_names.push(self.names.clone());
        &mut self.names
    }
}

#[derive(Default)]
pub(super) struct File {
    /// What a program reads.
    content: Vec<u8>,
    /// What a power cut cannot lose.
    flushed: Vec<u8>,
    unflushed: Vec<Change>,
}

enum Change {
    /// The bytes lie within one sector.
    Write {
        offset: usize,
        bytes: Vec<u8>,
    },
    Resize(usize),
}

impl File {
    pub(super) fn content(&self) -> &[u8] {
        &self.content
    }

    pub(super) fn write(&mut self, mut offset: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(bytes.len().min(SECTOR - offset % SECTOR));
            self.change(Change::Write { offset, bytes: piece.to_vec() });
            offset += piece.len();
            bytes = rest;
        }
    }

    pub(super) fn resize(&mut self, length: usize) {
        self.change(Change::Resize(length));
    }

    pub(super) fn flush(&mut self) {
        for change in self.unflushed.drain(..) {
            change.apply(&mut self.flushed);
        }
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.content);
        self.unflushed.push(change);
    }
}

impl Change {
    fn apply(&self, content: &mut Vec<u8>) {
        match self {
            Self::Write { offset, bytes } => {
                let end = offset + bytes.len();
                content.resize(content.len().max(end), 0);
                content[*offset..end].copy_from_slice(bytes);
            }
            Self::Resize(length) => content.resize(*length, 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file of 64 flushed sectors of ones, which were then overwritten with twos.
    fn overwritten_then_cut(survival: f64) -> (Vec<u8>, Damage) {
        let mut storage = Storage::new();
        let inode = storage.create_file(ROOT, "file".as_ref());
        storage.flush_folders();
        let file = storage.file(inode).unwrap();
        file.write(0, &[1; 64 * SECTOR]);
        file.flush();
        file.write(0, &[2; 64 * SECTOR]);

        let damage = storage.cut_power(survival, &mut fastrand::Rng::with_seed(1));
        assert!(storage.file(inode).is_none());
        let inode = storage.find(ROOT, "file".as_ref()).unwrap();
        (storage.file(inode).unwrap().content().to_vec(), damage)
    }

    #[test]
    fn a_power_cut_keeps_what_was_flushed_and_drops_or_tears_the_rest() {
        let all_lost = Damage { unflushed: 64, lost: 64 };
        assert_eq!(overwritten_then_cut(0.0), (vec![1; 64 * SECTOR], all_lost));

        let (content, damage) = overwritten_then_cut(0.5);
        assert!((1..64).contains(&damage.lost));
        let count = |byte| content.chunks(SECTOR).filter(|it| *it == [byte; SECTOR]).count();
        assert_eq!((count(1), count(2)), (damage.lost, 64 - damage.lost));
    }

    #[test]
    fn a_flushed_file_is_lost_unless_its_folder_was_flushed_too() {
        let mut storage = Storage::new();
        let inode = storage.create_file(ROOT, "file".as_ref());
        storage.file(inode).unwrap().flush();
        storage.cut_power(0.0, &mut fastrand::Rng::with_seed(1));
        assert_eq!(storage.find(ROOT, "file".as_ref()), None);
    }
}
