//! Has Linux enforce a sandbox on one thread, and on the processes that the thread starts.

use std::{fs::OpenOptions, io, os::unix::fs::OpenOptionsExt, path::Path, thread};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use seccompiler::BpfProgram;

use super::{
    SandboxError,
    paths::{Grants, is_out_of_reach},
    syscalls,
};

/// The ABIs that add something which the sandbox uses, newest first. ABI 1 is too old: it forbids
/// moving a file to another folder, which compilers and git do all the time.
const ABIS: [(u8, ABI); 4] = [(6, ABI::V6), (5, ABI::V5), (3, ABI::V3), (2, ABI::V2)];

/// A policy that is ready to be enforced.
#[derive(Debug)]
pub(crate) struct Confinement {
    ruleset: RulesetCreated,
    filters: Vec<BpfProgram>,
}

impl Confinement {
    pub(super) fn new(
        grants: &Grants,
        has_network: bool,
        newest_abi: u8,
    ) -> Result<Self, SandboxError> {
        let mut abis = ABIS.into_iter().filter(|(number, _)| *number <= newest_abi);
        let supported = abis.find_map(|(_, abi)| Some((abi, deny_all(abi).ok()?)));
        let (abi, ruleset) = supported.ok_or(SandboxError::Unsupported)?;

        // Programs list the folders above their own, and a grant covers all that is below it.
        let mut ruleset = ruleset.create().map_err(io::Error::other)?;
        grant(&mut ruleset, abi, Path::new("/"), AccessFs::ReadDir.into())?;
        for path in &grants.readable {
            grant(&mut ruleset, abi, path, AccessFs::from_read(abi))?;
        }
        // A device file in a writable folder would open the way to a disk.
        let change = AccessFs::from_all(abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        for path in &grants.writable {
            grant(&mut ruleset, abi, path, change)?;
        }
        let has_truncate = AccessFs::from_all(abi).contains(AccessFs::Truncate);
        let filters = syscalls::filters(has_network, has_truncate).map_err(io::Error::other)?;

        let confinement = Self { ruleset, filters };
        confinement.run(|| Ok(()))?;
        Ok(confinement)
    }

    /// Runs `work` on a confined thread. That has ended when this returns, so a process which it has
    /// started cannot look into this one through it.
    pub(crate) fn run<T: Send>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        thread::scope(|scope| {
            let confined = || self.confine_this_thread().and_then(|()| work());
            let thread = thread::Builder::new().spawn_scoped(scope, confined)?;
            thread.join().map_err(|_| io::Error::other("the sandbox's thread has panicked"))?
        })
    }

    fn confine_this_thread(&self) -> io::Result<()> {
        // Root keeps its access to files, which Landlock limits, and loses its other powers.
        let mut sets = capabilities(None)?;
        sets.permitted &= CapabilitySet::DAC_OVERRIDE;
        sets.effective &= CapabilitySet::DAC_OVERRIDE;
        sets.inheritable = CapabilitySet::empty();
        set_capabilities(None, sets)?;

        let status = self.ruleset.try_clone()?.restrict_self().map_err(io::Error::other)?;
        if status.ruleset != RulesetStatus::FullyEnforced {
            return Err(io::Error::other("the kernel enforces only a part of the policy"));
        }
        let apply =
            |filter: &BpfProgram| seccompiler::apply_filter(filter).map_err(io::Error::other);
        self.filters.iter().try_for_each(apply)
    }
}

/// Fails unless the kernel has all that `abi` has.
fn deny_all(abi: ABI) -> Result<Ruleset, RulesetError> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let ruleset = ruleset.handle_access(AccessFs::from_all(abi))?;
    let scopes = Scope::from_all(abi);
    if scopes.is_empty() { Ok(ruleset) } else { ruleset.scope(scopes) }
}

fn grant(
    ruleset: &mut RulesetCreated,
    abi: ABI,
    path: &Path,
    access: BitFlags<AccessFs>,
) -> io::Result<()> {
    // A path that has become a link since it was looked at must not grant what it leads to.
    let flags = libc::O_PATH | libc::O_NOFOLLOW;
    let file = match OpenOptions::new().read(true).custom_flags(flags).open(path) {
        Err(error) if is_out_of_reach(&error) => return Ok(()),
        file => file?,
    };
    let access = match file.metadata() {
        Err(error) if is_out_of_reach(&error) => return Ok(()),
        Ok(metadata) if metadata.is_dir() => access,
        metadata => metadata.map(|_| access & AccessFs::from_file(abi))?,
    };
    ruleset.add_rule(PathBeneath::new(file, access)).map(drop).map_err(io::Error::other)
}
