//! The environment that tells programs that nobody is there to type.

use tokio::process::Command;

/// Each would win over `EDITOR` or `PAGER`, or lead to the user's own terminal or screen.
const REMOVED: &[&str] = &[
    "GIT_SEQUENCE_EDITOR",
    "GH_EDITOR",
    "KUBE_EDITOR",
    "SUDO_EDITOR",
    "SVN_EDITOR",
    "SYSTEMD_EDITOR",
    "AWS_PAGER",
    "GH_PAGER",
    "MANPAGER",
    "PSQL_PAGER",
    "SYSTEMD_PAGER",
    "GPG_TTY",
    "SSH_ASKPASS",
    "SUDO_ASKPASS",
];

const SET: &[(&str, &str)] = &[
    ("TERM", "dumb"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("HGEDITOR", "false"),
    ("JJ_EDITOR", "false"),
    // It succeeds, because an amend, a merge or a rebase can go on with the text that git proposes.
    ("GIT_EDITOR", "echo 'There is no editor here, so the text is left as it was.' >&2; true"),
    // Vim waits for keys even with no terminal. This lets it run its commands first.
    ("VIMINIT", "set nomore noswapfile | autocmd SafeState * cquit"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    // Unlike a missing value, an empty one also overrides `core.askPass`.
    ("GIT_ASKPASS", ""),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// Makes editors, pagers and password prompts end at once. A command can set any of them again.
pub(crate) fn unattended(command: &mut Command) -> &mut Command {
    for name in REMOVED {
        command.env_remove(name);
    }
    command.envs(SET.iter().copied())
}
