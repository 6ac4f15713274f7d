use std::{os::unix::fs::symlink, sync::Arc};

use abide_domain::ports::{Clock, ContextSource};
use abide_schema::Timestamp;
use abide_tools::{AgentsMd, Date, Environment};
use futures_util::{FutureExt, future::BoxFuture};

use crate::harness::Session;

/// Reads with a single poll.
pub(crate) fn read(source: &dyn ContextSource, session: &Session) -> Option<String> {
    source.read(&session.profile).now_or_never().unwrap().unwrap()
}

struct Stopped(i64);

impl Clock for Stopped {
    fn now(&self) -> Timestamp {
        Timestamp(self.0)
    }

    fn sleep_until(&self, _: Timestamp) -> BoxFuture<'static, ()> {
        std::future::pending().boxed()
    }
}

#[test]
fn the_date_changes_only_at_midnight() {
    let at = |ms| read(&Date::utc(Arc::new(Stopped(ms))), &Session::new()).unwrap();
    assert_eq!(at(0), "Today is Thursday, 1970-01-01.");
    assert_eq!(at(86_399_999), at(0));
    assert_eq!(at(86_400_000), "Today is Friday, 1970-01-02.");
}

#[test]
fn the_environment_names_the_directory_if_there_is_one() {
    let mut session = Session::new();
    let start = format!("Working directory: {}\nPlatform: ", session.directory().display());
    assert!(read(&Environment::new(), &session).unwrap().starts_with(&start));
    session.profile.setup.directory = None;
    assert!(read(&Environment::new(), &session).unwrap().starts_with("Platform: "));
    assert_eq!(read(&AgentsMd::new(), &session), None);
}

#[test]
fn instructions_run_from_the_repository_root_inwards() {
    let mut session = Session::new();
    session.put("../AGENTS.md", "not of this project");
    session.put(".git/HEAD", "");
    assert_eq!(read(&AgentsMd::new(), &session), None);

    session.put("AGENTS.md", "\u{feff}café\r\n\r\nouter\r\n");
    session.put("a/AGENTS.md", " \n");
    session.put("a/b/other.md", "inner\n");
    symlink(session.path("a/b/other.md"), session.path("a/b/AGENTS.md")).unwrap();
    let root = session.directory().display().to_string();
    session.profile.setup.directory = Some(session.path("a/b"));
    let expected = format!(
        "Instructions from {root}/AGENTS.md:\n\ncafé\n\nouter\n\n\
         Instructions from {root}/a/b/AGENTS.md:\n\ninner"
    );
    assert_eq!(read(&AgentsMd::new(), &session), Some(expected));
}

#[test]
fn instructions_that_cannot_be_used_say_so() {
    let [linked, fifo, wide, long] = [(); 4].map(|()| Session::new());
    linked.put("../private", "secret");
    symlink("../private", linked.path("AGENTS.md")).unwrap();
    fifo.fifo("AGENTS.md");
    wide.put("AGENTS.md", b"\xff\xfea\0");
    long.put("AGENTS.md", "€".repeat(100_000));
    for (session, end) in [
        (linked, "[not read: it links to a file outside the project]"),
        (fifo, "Name a regular file.]"),
        (wide, "[not read: it is not UTF-8 text]"),
        (long, "€\n[cut off at 64 KiB: the file goes on]"),
    ] {
        let text = read(&AgentsMd::new(), &session).unwrap();
        assert!(text.ends_with(end) && text.len() < 66_000, "{end}");
    }
}
