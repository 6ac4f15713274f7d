//! The real file tools and a restore, with a crash at every commit and between two files.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use abide_runner::{
    Agent, BoxError, FileContent, FileRestore, Files, Item, Profile, Rule, Runtime, Session,
    async_trait,
};
use abide_testkit::{
    CrashExplorer, Gate, ManualClock, MemoryStore, Reply, Scenario, ScriptedProvider, last_result,
};
use abide_tools::{Builtins, Delegate};
use serde_json::json;
use tempfile::TempDir;

/// Every file and folder, with its mode and its bytes.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let mode = path.metadata().unwrap().permissions().mode();
        if path.is_dir() {
            found.extend(snapshot(&path));
        }
        found.insert(path.clone(), (mode, fs::read(&path).unwrap_or_default()));
    }
    found
}

fn project() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes, mode) in [
        ("run.sh", &b"\xef\xbb\xbfold\r\n"[..], 0o751),
        ("secret", b"\xff\x00 no text", 0o600),
        ("untouched", b"mine", 0o644),
    ] {
        fs::write(folder.path().join(name), bytes).unwrap();
        fs::set_permissions(folder.path().join(name), Permissions::from_mode(mode)).unwrap();
    }
    folder
}

/// It changes a file and makes one, and has a child replace a third.
fn model() -> ScriptedProvider {
    ScriptedProvider::responding(|request| {
        let is_child = request
            .items()
            .any(|item| matches!(item, Item::User { text, .. } if text == "Replace it"));
        match (last_result(request, "write"), last_result(request, "task")) {
            (None, _) if is_child => {
                Reply::new().call("write", json!({"path": "secret", "content": "x"}))
            }
            (None, _) => Reply::new().call("write", json!({"path": "a/b/new", "content": "x"})),
            (Some(_), None) if !is_child && last_result(request, "edit").is_none() => {
                Reply::new().call("edit", json!({"path": "run.sh", "old": "old", "new": "new"}))
            }
            (Some(_), None) if !is_child => {
                Reply::new().call("task", json!({"prompt": "Replace it"}))
            }
            _ => Reply::new().text("Done"),
        }
    })
}

fn agent() -> Agent {
    Agent::new().tools(Builtins::new().tools()).tool(Delegate::new()).rule(Rule::allow("*"))
}

async fn work_in(session: &Session, directory: &Path) -> Result<(), BoxError> {
    Ok(session.configure(|setup| setup.directory = Some(directory.into())).await?)
}

#[tokio::test]
async fn files_come_back_exactly_after_any_crash() {
    let scenario = async || {
        let folder = project();
        let (directory, before) = (folder.path().to_owned(), snapshot(folder.path()));
        let [first, second, third] = [(); 3].map(|()| directory.clone());
        Scenario::new(model())
            .agent(agent())
            .configure(|builder| builder.files(Builtins::new().files()))
            .keep(folder)
            .act(async move |_, session| work_in(&session, &first).await)
            .prompt("Change things")
            .act(async move |_, _| {
                // A file that was edited is then deleted, as a shell command would.
                if fs::read(second.join("run.sh")).is_ok_and(|it| it.ends_with(b"new\r\n")) {
                    fs::remove_file(second.join("run.sh"))?;
                }
                Ok(())
            })
            .act(async |_, session| Ok(session.revert_with_files(0).await.map(drop)?))
            .act(async move |_, session| {
                assert_eq!(snapshot(&third), before);
                assert_eq!(session.transcript().await?, []);
                Ok(())
            })
    };
    let explored = CrashExplorer::new().crashes(1).explore(scenario).await.unwrap();
    assert!(explored.runs > 2 * explored.commits);
}

#[tokio::test]
async fn a_child_saves_a_file_in_its_first_run_and_is_not_taken_for_crashed() {
    let folder = project();
    let builder = Runtime::builder(MemoryStore::new()).provider(model()).agent("worker", agent());
    let runtime = builder.clock(ManualClock::new()).start().await.unwrap();
    let session = runtime.session("s1").agent("worker").await.unwrap();
    work_in(&session, folder.path()).await.unwrap();

    session.prompt("Change things").await.unwrap().outcome().await.unwrap();

    assert_eq!(fs::read(folder.path().join("secret")).unwrap(), b"x");
    for info in runtime.sessions(&Default::default()).await.unwrap() {
        let log = runtime.find(&info.profile.id).await.unwrap().events(0, 1000).await.unwrap();
        assert!(log.iter().all(|record| record.name() != "recovery.planned"), "{log:#?}");
    }
}

/// Stops for good once it has restored one file.
struct Stalling<F>(F, Gate);

#[async_trait]
impl<F: Files> Files for Stalling<F> {
    async fn read(
        &self,
        session: &Profile,
        tools: &[String],
        path: &str,
    ) -> Result<FileContent, BoxError> {
        self.0.read(session, tools, path).await
    }

    async fn restore(
        &self,
        session: &Profile,
        file: &FileRestore,
        content: FileContent,
    ) -> Result<(), BoxError> {
        self.0.restore(session, file, content).await?;
        self.1.pass().await;
        Ok(())
    }
}

#[tokio::test]
async fn a_restore_that_is_cut_off_between_two_files_is_finished_before_the_next_step() {
    let (folder, store, gate) = (project(), MemoryStore::new(), Gate::new());
    let before = snapshot(folder.path());
    let builder = Runtime::builder(store.clone()).provider(model()).agent("worker", agent());
    let first =
        builder.files(Stalling(Builtins::new().files(), gate.clone())).start().await.unwrap();
    let session = first.session("s1").agent("worker").await.unwrap();
    work_in(&session, folder.path()).await.unwrap();
    session.prompt("Change things").await.unwrap().outcome().await.unwrap();
    let changed = snapshot(folder.path());
    assert_eq!(changed.len(), before.len() + 3);

    tokio::select! {
        result = session.revert_with_files(0) => panic!("it ended with {result:?}"),
        () = gate.reached() => first.abort().await,
    }
    assert!(![&before, &changed].contains(&&snapshot(folder.path())));

    let directory = folder.path().to_owned();
    let looking = ScriptedProvider::responding(move |_| {
        Reply::new().text((snapshot(&directory) == before).to_string())
    });
    let builder = Runtime::builder(store).provider(looking).agent("worker", agent());
    let second = builder.files(Builtins::new().files()).start().await.unwrap();
    let receipt = second.find("s1").await.unwrap().prompt("Is it as it was?").await.unwrap();
    assert_eq!(receipt.outcome().await.unwrap().text, "true");
}
