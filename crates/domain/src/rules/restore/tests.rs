use abide_schema::{FileChange, FileVersion, Status};

use crate::{Action, Rejection, machine::testing::Session};

fn save(key: &str) -> Action {
    Action::SaveFile(key.into(), FileChange::new("a", FileVersion::Absent, FileVersion::TooLarge))
}

fn revert(session: &Session) -> Action {
    Action::RevertWithFiles { to: 0, length: session.state().length(), files: Vec::new() }
}

#[test]
fn only_a_running_call_can_save_a_file() {
    let mut session = Session::new().asking();
    let key = session.model_calls(&["charge"]).started()[0].key.clone();
    assert_eq!(session.act(save(&key)).unwrap().names(), ["file.saved"]);

    session.crash();
    session.run();

    assert!(matches!(session.act(save(&key)), Err(Rejection::Conflict(_))));
}

#[test]
fn no_run_begins_until_the_files_are_restored() {
    let mut session = Session::new();
    session.act(revert(&session)).unwrap();
    let began = session.state().pending_restore().unwrap().began;
    assert_eq!(session.status(), (Status::Running, None));

    session.prompt("next");
    assert!(session.state().needs_upkeep(session.now()) && !session.state().is_due(session.now()));
    assert!(session.act(Action::RecordRestored(began + 1, Vec::new())).unwrap().names().is_empty());

    assert!(session.act(Action::RecordRestored(began, Vec::new())).unwrap().wakes());
    assert!(session.run().sends_request());
}

#[test]
fn files_that_were_checked_on_an_older_log_are_not_restored() {
    let mut session = Session::new();
    let stale = revert(&session);
    session.act(Action::Synthetic("Meanwhile".into())).unwrap();

    assert!(matches!(session.act(stale), Err(Rejection::Conflict(_))));
}
