use std::{fs, process::Command};

use abide_tools::{Read, Reference, References, Roots, Secrets};
use serde_json::json;

use crate::{harness::Session, sources::read};

/// A repository whose branches each hold one file, `f`.
struct Origin(Session);

impl Origin {
    fn new() -> Self {
        let origin = Self(Session::new());
        origin.git(&["init"]);
        origin.commit("topic", "topic 1");
        origin.commit("main", "main 1");
        origin
    }

    fn git(&self, arguments: &[&str]) {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        git.args(["-c", "user.name=n", "-c", "user.email=n@example.com"]).args(arguments);
        assert!(git.current_dir(self.0.directory()).output().unwrap().status.success());
    }

    /// Also makes `branch` the default one.
    fn commit(&self, branch: &str, content: &str) {
        self.git(&["checkout", "-B", branch]);
        self.0.put("f", content);
        self.git(&["add", "f"]);
        self.git(&["commit", "-m", content]);
    }

    fn reference(&self) -> Reference {
        Reference::new(self.0.directory().to_str().unwrap())
    }

    fn references(&self, reference: Reference) -> References {
        References::new(self.0.path("../cache"), [("lib".into(), reference)]).unwrap()
    }
}

async fn refreshed(references: &References) -> String {
    assert_eq!(references.refresh(&Secrets::default()).await, []);
    content(references)
}

fn content(references: &References) -> String {
    fs::read_to_string(references.roots().next().unwrap().join("f")).unwrap()
}

#[tokio::test]
async fn a_checkout_is_listed_and_readable_once_it_exists() {
    let (origin, session) = (Origin::new(), Session::new());
    let references = origin.references(origin.reference().with_branch("topic"));
    let root = references.roots().next().unwrap();
    let tool = Read::new(Roots::default().read_only(root));
    assert_eq!(read(&references, &session), None);

    tokio::join!(refreshed(&references), refreshed(&references));
    let entry = format!("\n- lib (branch topic) at {}", root.display());
    assert!(read(&references, &session).unwrap().ends_with(&entry));
    assert_eq!(session.text(&tool, json!({"path": root.join("f")})).await, "1\ttopic 1\n");
}

#[tokio::test]
async fn a_refresh_with_no_branch_never_touches_a_branchs_checkout() {
    let origin = Origin::new();
    let default = origin.references(origin.reference());
    let topic = origin.references(origin.reference().with_branch("topic"));
    assert_eq!(refreshed(&topic).await, "topic 1");
    assert_eq!(refreshed(&default).await, "main 1");

    origin.commit("topic", "topic 2");
    origin.commit("main", "main 2");
    assert_eq!(refreshed(&default).await, "main 2");
    assert_eq!(content(&topic), "topic 1");
    assert_eq!(refreshed(&topic).await, "topic 2");
}

#[tokio::test]
async fn a_failed_refresh_keeps_what_there_was() {
    let origin = Origin::new();
    let missing = origin.references(origin.reference().with_branch("later"));
    let failures = missing.refresh(&Secrets::default()).await;
    assert!(failures[0].to_string().contains("refs/heads/later"), "{failures:?}");
    assert_eq!(read(&missing, &origin.0), None);
    origin.commit("later", "later 1");
    assert_eq!(refreshed(&missing).await, "later 1");

    fs::remove_dir_all(origin.0.path(".git")).unwrap();
    assert_eq!(missing.refresh(&Secrets::default()).await.len(), 1);
    assert_eq!(content(&missing), "later 1");
}

#[tokio::test]
async fn a_killed_git_does_not_block_later_refreshes() {
    let origin = Origin::new();
    let references = origin.references(origin.reference());
    refreshed(&references).await;
    fs::write(references.roots().next().unwrap().join(".git/index.lock"), "").unwrap();
    origin.commit("main", "main 2");
    assert_eq!(refreshed(&references).await, "main 2");
}

#[test]
fn no_setting_becomes_an_option_a_refspec_or_a_path() {
    for (name, reference, expected) in [
        ("lib", Reference::new("--upload-pack=a:b"), "`remote`"),
        ("lib", Reference::new("relative/path"), "`remote`"),
        ("lib", Reference::new("/r").with_branch("--all"), "`branch`"),
        ("lib", Reference::new("/r").with_branch("a:b"), "`branch`"),
        ("lib", Reference::new("/r").with_branch(""), "`branch`"),
        ("../lib", Reference::new("/r"), "letters and digits"),
    ] {
        let error = References::new("/cache", [(name.into(), reference)]).unwrap_err();
        assert!(error.reason.contains(expected), "{error}");
    }
}
