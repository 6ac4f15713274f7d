//! The sandbox, with the oldest Landlock ABI that it claims and with the kernel's own.

use std::{
    fs::{self, OpenOptions},
    io::ErrorKind,
    net::{TcpListener, TcpStream, UdpSocket},
    os::unix::{
        fs::{OpenOptionsExt, symlink},
        net::{UnixDatagram, UnixListener, UnixStream},
    },
};

use abide_domain::ports::ToolError;
use abide_schema::ToolOutput;
use abide_tools::{Bash, Sandbox};
use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
use serde_json::json;

use crate::harness::{SUBPROCESS, Session, is_running, subprocess_directory};

/// There is none on a kernel that cannot enforce one.
fn sandboxes() -> Vec<Sandbox> {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if strict.handle_access(AccessFs::Refer).is_err() {
        eprintln!("warning: this kernel lacks Landlock, so the sandbox is NOT tested");
        return Vec::new();
    }
    vec![Sandbox::new().newest_abi(2), Sandbox::new()]
}

async fn run(session: &Session, sandbox: &Sandbox, command: &str) -> ToolOutput {
    let bash = Bash::default().sandbox(sandbox.clone());
    session.call(&bash, json!({ "command": command })).await.unwrap()
}

async fn succeeds(session: &Session, sandbox: &Sandbox, command: &str) -> String {
    let output = run(session, sandbox, command).await;
    assert!(!output.unsuccessful, "{command}: {}", output.text);
    output.text
}

/// Runs one of the ignored tests below as the command.
async fn passes(session: &Session, sandbox: &Sandbox, test: &str) {
    let binary = std::env::current_exe().unwrap();
    let command =
        format!("{SUBPROCESS}=1 '{}' --ignored --exact sandbox::{test}", binary.display());
    assert!(succeeds(session, sandbox, &command).await.contains("1 passed"));
}

#[tokio::test]
async fn a_command_changes_only_its_directory_its_temporary_folder_and_writable_paths() {
    for sandbox in sandboxes() {
        let session = Session::new();
        session.put("../outside/file", "as it was");
        session.put("../cache/file", "");
        let sandbox = sandbox.writable(session.path("../cache"));

        let allowed = "set -e; mkdir -p a/b; echo 1 > a/b/c; mv a/b/c a; : > a/c; echo 2 > ../cache/new; \
                       echo 3 > /dev/null; cat <(echo 4) > $(mktemp); echo $TMPDIR > /dev/stdout";
        let temporary = succeeds(&session, &sandbox, allowed).await;
        assert!(!fs::exists(temporary.trim()).unwrap(), "{temporary} is left");

        for command in [
            "echo x > ../outside/file",
            "echo x >> ../outside/file",
            "echo x > ../outside/new",
            "rm ../outside/file",
            "mv ../outside/file .",
            "mkdir ../outside/new",
            "ln -sf ../outside/file link && echo x > link",
            "ln ../outside/file hard && echo x > hard",
            "perl -e 'truncate \"../outside/file\", 0 or die $!'",
            "echo x > /proc/$PPID/cwd/escaped",
            "mknod disk b 1 1",
        ] {
            let output = run(&session, &sandbox, command).await;
            assert!(
                output.unsuccessful && output.text.contains("`outside_sandbox`"),
                "{command}: {output:?}"
            );
        }
        passes(&session, &sandbox, "opening_to_read_truncates_nothing").await;
        assert_eq!(session.get("../outside/file"), "as it was");
        assert_eq!(fs::read_dir(session.path("../outside")).unwrap().count(), 1);
    }
}

#[test]
#[ignore = "it is a command of another test"]
fn opening_to_read_truncates_nothing() {
    let Some(directory) = subprocess_directory() else { return };
    let opened = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_TRUNC)
        .open(directory.join("../outside/file"));
    assert_eq!(opened.unwrap_err().kind(), ErrorKind::PermissionDenied);
}

#[tokio::test]
async fn a_command_reads_neither_hidden_files_nor_this_process() {
    for sandbox in sandboxes() {
        let session = Session::new();
        for name in ["data/a.db", "data/a.db-wal", "keys/deep/key"] {
            session.put(&format!("../{name}"), "SECRET");
        }
        session.put("../data/notes", "public");
        session.put("../keys/skill/text", "public");
        symlink(session.path("../keys"), session.path("../alias")).unwrap();
        let parent = session.directory().parent().unwrap();
        let sandbox =
            sandbox.hidden_database(parent.join("data/a.db")).hidden(parent.join("alias"));
        let sandbox = sandbox.readable(parent.join("keys/skill"));

        let public = succeeds(
            &session,
            &sandbox,
            "ls / .. > /dev/null && cat ../data/notes ../keys/skill/text",
        )
        .await;
        assert_eq!(public, "publicpublic");
        for command in [
            "cat ../data/a.db",
            "cat ../data/a.db-wal",
            "cat ../keys/deep/key",
            "cat ../alias/deep/key",
            "ln ../data/a.db copy && cat copy",
            "cat /proc/$PPID/environ",
            "cat /proc/$PPID/task/*/environ",
            "head -c 1 /proc/$PPID/maps",
            "printenv CARGO_PKG_NAME",
        ] {
            let output = run(&session, &sandbox, command).await;
            let has_leaked = output.text.contains("SECRET") || output.text.contains("PATH=");
            assert!(output.unsuccessful && !has_leaked, "{command}: {output:?}");
        }
        let name = succeeds(&session, &sandbox.env("CARGO_PKG_*"), "printenv CARGO_PKG_NAME").await;
        assert_eq!(name, "abide-tools\n");
    }
}

#[tokio::test]
async fn a_command_has_a_network_only_if_that_is_allowed_and_never_unix_sockets() {
    for sandbox in sandboxes() {
        let session = Session::new();
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let _local = UnixListener::bind(session.path("../socket")).unwrap();
        session.put("address", server.local_addr().unwrap().to_string());

        passes(&session, &sandbox, "no_socket_opens").await;
        passes(&session, &sandbox.network(true), "only_ip_sockets_open").await;
    }
}

fn assert_no_unix_socket_opens() {
    assert_eq!(UnixStream::connect("../socket").unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert_eq!(UnixDatagram::pair().unwrap_err().kind(), ErrorKind::PermissionDenied);
    UnixStream::pair().unwrap();
}

#[test]
#[ignore = "it is a command of another test"]
fn no_socket_opens() {
    let Some(directory) = subprocess_directory() else { return };
    let address = fs::read_to_string(directory.join("address")).unwrap();
    assert_eq!(TcpStream::connect(address).unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert_eq!(UdpSocket::bind("127.0.0.1:0").unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert_no_unix_socket_opens();
}

#[test]
#[ignore = "it is a command of another test"]
fn only_ip_sockets_open() {
    let Some(directory) = subprocess_directory() else { return };
    TcpStream::connect(fs::read_to_string(directory.join("address")).unwrap()).unwrap();
    assert_no_unix_socket_opens();
}

#[tokio::test]
async fn cargo_and_git_work() {
    for sandbox in sandboxes() {
        let session = Session::new();
        session.put(
            "Cargo.toml",
            "[package]\nname = 'small'\nedition = '2024'\n[lib]\ndoctest = false",
        );
        session.put("src/lib.rs", "#[test] fn adds() { assert_eq!(1 + 1, 2); }");
        let command = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com \
                       -c commit.gpgsign=false commit -qm First && git log --format=%s && \
                       cargo test --offline --target-dir target";

        let output = succeeds(&session, &sandbox, command).await;

        assert!(output.contains("First") && output.contains("1 passed"), "{output}");
    }
}

#[tokio::test]
async fn a_writable_folder_need_not_exist_yet() {
    for sandbox in sandboxes() {
        let outside = tempfile::tempdir().unwrap();
        let cache = outside.path().join("new/cache");

        let command = format!("touch '{}/a'", cache.display());
        succeeds(&Session::new(), &sandbox.writable(&cache), &command).await;

        assert!(cache.join("a").exists());
    }
}

#[tokio::test]
#[ignore = "needs pytest on the PATH"]
async fn pytest_works() {
    for sandbox in sandboxes() {
        let session = Session::new();
        session.put("test_it.py", "def test_it(tmp_path):\n    (tmp_path / 'a').write_text('a')\n");

        assert!(succeeds(&session, &sandbox, "pytest -q").await.contains("1 passed"));
    }
}

#[tokio::test]
async fn a_confined_commands_processes_end_with_it() {
    for sandbox in sandboxes() {
        let session = Session::new();
        succeeds(&session, &sandbox, "setsid sleep 1000 & echo $! > pid").await;
        assert!(!is_running(session.get("pid").trim()));
    }
}

#[tokio::test]
async fn a_command_runs_unconfined_only_after_a_person_has_read_why() {
    let touch = json!({ "command": "touch ../made" });
    let outside = json!({ "command": "touch ../made", "outside_sandbox": true });
    for (case, input, why) in [
        ("asked", outside, "outside the sandbox"),
        ("old kernel", touch.clone(), "Linux 5.19"),
        ("database inside", touch.clone(), "must stay hidden"),
        ("link inside", touch, "must stay hidden"),
    ] {
        let mut session = Session::new();
        session.put("../elsewhere/config", "");
        symlink("../elsewhere", session.path("link")).unwrap();
        let bash = Bash::default().sandbox(match case {
            "old kernel" => Sandbox::new().newest_abi(1),
            "database inside" => Sandbox::new().hidden_database(session.path("deep/a.db")),
            "link inside" => Sandbox::new().hidden(session.path("link/config")),
            _ => Sandbox::new(),
        });

        session.approved = Some("another reason".into());
        let Err(ToolError::NeedsApproval(reason)) = session.call(&bash, input.clone()).await else {
            panic!("{case}: it did not ask")
        };
        assert!(reason.contains(why) && !session.path("../made").exists(), "{case}: {reason}");

        session.approved = Some(reason);
        session.call(&bash, input).await.unwrap();
        assert!(session.path("../made").exists(), "{case}");
    }
}
