//! Serves a [`Storage`] to the kernel. It has only the operations that SQLite and Abide use.

use std::{
    ffi::OsStr,
    sync::{Arc, atomic::Ordering},
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use fuser::{
    BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation,
    INodeNo, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyWrite, Request, TimeOrNow, WriteFlags,
};

use super::{
    Shared,
    storage::{Inode, Storage},
};

/// The kernel may remember no name or size, since a power cut changes them behind its back.
const CACHE_TIME: Duration = Duration::ZERO;
/// A flush is slow, so that power cuts often land between a write and the end of its flush.
const FLUSH_TIME: Duration = Duration::from_millis(8);

pub(super) struct Fuse(pub(super) Arc<Shared>);

impl Fuse {
    fn reply_with_attributes(&self, inode: Inode, reply: ReplyAttr) {
        match attributes(&mut self.0.storage(), inode) {
            Some(attributes) => reply.attr(&CACHE_TIME, &attributes),
            None => reply.error(Errno::EIO),
        }
    }

    fn reply_with_entry(&self, inode: Option<Inode>, reply: ReplyEntry) {
        match inode.and_then(|inode| attributes(&mut self.0.storage(), inode)) {
            Some(attributes) => reply.entry(&CACHE_TIME, &attributes, Generation(0)),
            None => reply.error(Errno::ENOENT),
        }
    }
}

impl Filesystem for Fuse {
    fn lookup(&self, _: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let inode = self.0.storage().find(folder.0, name);
        self.reply_with_entry(inode, reply);
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.reply_with_attributes(inode.0, reply);
    }

    fn setattr(
        &self,
        _: &Request,
        inode: INodeNo,
        _: Option<u32>,
        _: Option<u32>,
        _: Option<u32>,
        length: Option<u64>,
        _: Option<TimeOrNow>,
        _: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        if let (Some(file), Some(length)) = (self.0.storage().file(inode.0), length) {
            file.resize(length as usize);
        }
        self.reply_with_attributes(inode.0, reply);
    }

    fn mkdir(
        &self,
        _: &Request,
        folder: INodeNo,
        name: &OsStr,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let inode = self.0.storage().create_folder(folder.0, name);
        self.reply_with_entry(Some(inode), reply);
    }

    fn create(
        &self,
        _: &Request,
        folder: INodeNo,
        name: &OsStr,
        _: u32,
        _: u32,
        _: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let mut storage = self.0.storage();
        let inode = storage.create_file(folder.0, name);
        match attributes(&mut storage, inode) {
            Some(file) => {
                reply.created(
                    &CACHE_TIME,
                    &file,
                    Generation(0),
                    FileHandle(0),
                    FopenFlags::empty(),
                );
            }
            None => reply.error(Errno::EIO),
        }
    }

    fn unlink(&self, _: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        match self.0.storage().remove(folder.0, name) {
            Some(_) => reply.ok(),
            None => reply.error(Errno::ENOENT),
        }
    }

    fn rename(
        &self,
        _: &Request,
        folder: INodeNo,
        name: &OsStr,
        new_folder: INodeNo,
        new_name: &OsStr,
        _: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        match self.0.storage().rename((folder.0, name), (new_folder.0, new_name)) {
            Some(_) => reply.ok(),
            None => reply.error(Errno::ENOENT),
        }
    }

    fn read(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        match self.0.storage().file(inode.0) {
            Some(file) => {
                let rest = file.content().get(offset as usize..).unwrap_or_default();
                reply.data(&rest[..rest.len().min(length as usize)]);
            }
            None => reply.error(Errno::EIO),
        }
    }

    fn write(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        match self.0.storage().file(inode.0) {
            Some(file) => {
                file.write(offset as usize, bytes);
                reply.written(bytes.len() as u32);
            }
            None => reply.error(Errno::EIO),
        }
    }

    fn fsync(&self, _: &Request, inode: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        thread::sleep(FLUSH_TIME);
        match self.0.storage().file(inode.0) {
            Some(_) if self.0.ignores_flushes.load(Ordering::Relaxed) => reply.ok(),
            Some(file) => {
                file.flush();
                reply.ok();
            }
            None => reply.error(Errno::EIO),
        }
    }

    fn fsyncdir(&self, _: &Request, _: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.0.storage().flush_folders();
        reply.ok();
    }

    fn readdir(
        &self,
        _: &Request,
        folder: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let storage = self.0.storage();
        for ((name, inode), next) in storage.list(folder.0).zip(1..).skip(offset as usize) {
            let is_full = reply.add(INodeNo(inode), next, kind(&storage, inode), name);
            if is_full {
                break;
            }
        }
        reply.ok();
    }
}

fn kind(storage: &Storage, inode: Inode) -> FileType {
    if storage.is_folder(inode) { FileType::Directory } else { FileType::RegularFile }
}

fn attributes(storage: &mut Storage, inode: Inode) -> Option<FileAttr> {
    let size = if storage.is_folder(inode) { 0 } else { storage.file(inode)?.content().len() };
    Some(FileAttr {
        ino: INodeNo(inode),
        size: size as u64,
        blocks: 0,
        atime: UNIX_EPOCH,
        mtime: UNIX_EPOCH,
        ctime: UNIX_EPOCH,
        crtime: UNIX_EPOCH,
        kind: kind(storage, inode),
        perm: 0o700,
        nlink: 1,
        uid: rustix::process::getuid().as_raw(),
        gid: rustix::process::getgid().as_raw(),
        rdev: 0,
        flags: 0,
        blksize: 4096,
    })
}
