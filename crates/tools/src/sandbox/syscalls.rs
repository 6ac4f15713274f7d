//! The system calls that would lead around Landlock.

use std::collections::BTreeMap;

use libc::{c_int, c_long};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// The bits of a socket's type that are not flags.
const SOCKET_TYPE: u64 = 0xf;
/// On x86-64, this bit in a call's number gives the same call under the x32 ABI.
const X32: c_long = 0x4000_0000;

/// A call is refused if one of its rules matches, or if it has none.
type Refusals = BTreeMap<c_long, Vec<SeccompRule>>;

/// `has_truncate` says whether Landlock itself keeps files from being truncated.
pub(super) fn filters(
    has_network: bool,
    has_truncate: bool,
) -> Result<Vec<BpfProgram>, BackendError> {
    let mut denied = Refusals::from([
        (libc::SYS_socket, if has_network { all_but_ip()? } else { Vec::new() }),
        (libc::SYS_socketpair, all_but_streams()?),
    ]);
    // io_uring makes calls that no filter sees. Programs do without these if the kernel lacks them.
    let io_uring =
        [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
    let keyrings = [libc::SYS_add_key, libc::SYS_request_key, libc::SYS_keyctl];
    let mut absent =
        Refusals::from_iter(io_uring.into_iter().chain(keyrings).map(|it| (it, Vec::new())));
    if !has_truncate {
        denied.insert(libc::SYS_truncate, Vec::new());
        denied.insert(libc::SYS_openat, truncates_without_writing(2)?);
        #[cfg(target_arch = "x86_64")]
        denied.insert(libc::SYS_open, truncates_without_writing(1)?);
        // A filter cannot read this call's flags.
        absent.insert(libc::SYS_openat2, Vec::new());
    }
    Ok(vec![compile(denied, libc::EACCES)?, compile(absent, libc::ENOSYS)?])
}

/// A Unix socket could reach Docker, the session bus or an SSH agent. Looking up names needs netlink.
fn all_but_ip() -> Result<Vec<SeccompRule>, BackendError> {
    let other = |family| condition(0, SeccompCmpOp::Ne, family);
    let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    Ok(vec![SeccompRule::new(families.map(other).into_iter().collect::<Result<_, _>>()?)?])
}

/// Unlike a stream, one of a pair of datagram sockets can send to any other socket.
fn all_but_streams() -> Result<Vec<SeccompRule>, BackendError> {
    let of_type =
        |kind| SeccompRule::new(vec![condition(1, SeccompCmpOp::MaskedEq(SOCKET_TYPE), kind)?]);
    let other_family = SeccompRule::new(vec![condition(0, SeccompCmpOp::Ne, libc::AF_UNIX)?]);
    [of_type(libc::SOCK_DGRAM), of_type(libc::SOCK_RAW), other_family].into_iter().collect()
}

/// Opening a file to write is Landlock's to judge. `flags` is the place of that argument.
fn truncates_without_writing(flags: u8) -> Result<Vec<SeccompRule>, BackendError> {
    let mask = SeccompCmpOp::MaskedEq(number(libc::O_TRUNC | libc::O_WRONLY | libc::O_RDWR));
    let rule = |mode| SeccompRule::new(vec![condition(flags, mask.clone(), libc::O_TRUNC | mode)?]);
    [rule(libc::O_RDONLY), rule(libc::O_WRONLY | libc::O_RDWR)].into_iter().collect()
}

fn condition(
    argument: u8,
    test: SeccompCmpOp,
    value: c_int,
) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, number(value))
}

fn number(value: c_int) -> u64 {
    value.unsigned_abs().into()
}

fn compile(mut refusals: Refusals, errno: c_int) -> Result<BpfProgram, BackendError> {
    if cfg!(target_arch = "x86_64") {
        refusals.extend(refusals.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let refuse = SeccompAction::Errno(errno.unsigned_abs());
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(refusals, SeccompAction::Allow, refuse, architecture)?.try_into()
}
