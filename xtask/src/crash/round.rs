//! One session, taken through a few prompts by processes that keep being killed.

use std::{
    fs,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Command, Output, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use abide_schema::{CallState, Message, MessageBody, Phase, SessionInfo, Status};
use anyhow::{Result, bail, ensure};

use super::{Database, Tally, check, model::Model, script};

const PROMPTS: usize = 3;
const SIGKILL: i32 = 9;
const PARKED: i32 = 5;
/// A process that is left alone this long and has not ended is stuck.
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// After this many kills, one prompt's processes are left alone.
const MAX_KILLS_A_PROMPT: usize = 12;

#[derive(serde::Deserialize)]
struct Shown {
    #[serde(flatten)]
    info: SessionInfo,
    messages: Vec<Message>,
}

pub(super) struct Round<'a> {
    binary: &'a Path,
    folder: &'a Path,
    database: &'a Database,
    random: fastrand::Rng,
    kills_left: &'a AtomicUsize,
    tally: &'a mut Tally,
    model: Model,
    /// A kill comes at a random time up to this, which follows how long processes live.
    window: Duration,
    prompt_kills: usize,
}

impl<'a> Round<'a> {
    pub(super) fn new(
        binary: &'a Path,
        folder: &'a Path,
        database: &'a Database,
        random: fastrand::Rng,
        kills_left: &'a AtomicUsize,
        tally: &'a mut Tally,
    ) -> Result<Self> {
        let model = Model::start(script::reply)?;
        let window = Duration::from_millis(300);
        Ok(Self {
            binary,
            folder,
            database,
            random,
            kills_left,
            tally,
            model,
            window,
            prompt_kills: 0,
        })
    }

    pub(super) fn play(mut self) -> Result<()> {
        let prompts: Vec<_> =
            (0..PROMPTS).map(|n| format!("{}{n}", script::PROMPT_PREFIX)).collect();
        for prompt in &prompts {
            self.prompt_kills = 0;
            self.see_through(prompt)?;
        }
        let Some(Shown { info, messages }) = self.show()? else { bail!("the session is lost") };
        ensure!(info.status == Status::Idle, "the session is left {}", info.status);
        check::prompts(&prompts, &messages)?;
        check::requests(&self.model.received())?;
        let effects = fs::read_to_string(self.folder.join(script::EFFECTS)).unwrap_or_default();
        let cut_off = check::effects(&effects, &messages)?;
        let verified = self.command(&["verify"]).output()?;
        ensure!(verified.status.success(), "verify failed: {verified:?}");

        self.tally.add("sessions verified", 1);
        self.tally.add("prompts answered once", prompts.len());
        self.tally.add("requests with a valid history", self.model.received().len());
        self.tally.add("effects, none repeated", effects.lines().count());
        self.tally.add("effects whose call was cut off", cut_off);
        Ok(())
    }

    /// Sends the prompt until it is known to be stored, and from then on only resumes, so that a
    /// loss would show. In some rounds it keeps sending, so that a second delivery would.
    fn see_through(&mut self, prompt: &str) -> Result<()> {
        let url = self.model.url.clone();
        let mut send = vec!["run", prompt, "--id", prompt, "--session=s", "--allow=bash"];
        send.extend(["--model=openai-chat/m", "--base-url", &url, self.database.lease_option()]);
        let way = self.random.u8(0..3);
        let admits_first = way == 0;
        let keeps_sending = way == 1;
        if admits_first {
            send.push("--no-resume");
        }
        let mut next = send.as_slice();
        loop {
            let ended = self.attempt(next)?;
            let was_asked =
                self.model.received().iter().any(|it| it.texts("user").contains(&prompt));
            match ended {
                Some(0) if next.contains(&"--no-resume") => next = &["resume", "s"],
                Some(0) => return Ok(()),
                Some(_) => {
                    self.tally.add("parkings after five kills without progress", 1);
                    next = &["resume", "s"];
                }
                None if was_asked && !keeps_sending => next = &["resume"],
                None => {}
            }
        }
    }

    /// Runs one process, and gives its exit code unless it was killed.
    fn attempt(&mut self, args: &[&str]) -> Result<Option<i32>> {
        let take_one = |left: usize| left.checked_sub(1);
        let is_target = self.prompt_kills < MAX_KILLS_A_PROMPT
            && self.kills_left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take_one).is_ok();
        let life = if is_target { self.window.mul_f64(self.random.f64()) } else { TIME_LIMIT };
        let start = Instant::now();
        let mut child = self.command(args).spawn()?;
        while start.elapsed() < life && child.try_wait()?.is_none() {
            thread::sleep(Duration::from_millis(1));
        }
        child.kill()?;
        self.database.after_kill(&mut self.random, self.tally);
        let output = child.wait_with_output()?;
        if output.status.signal() == Some(SIGKILL) {
            ensure!(is_target, "abide {args:?} is stuck: {output:?}");
            self.prompt_kills += 1;
            self.window = self.window.mul_f64(1.15);
            let moment = self.moment()?;
            self.tally.add(&format!("kills {moment}"), 1);
            return Ok(None);
        }
        self.kills_left.fetch_add(is_target.into(), Ordering::Relaxed);
        self.window = (self.window + start.elapsed()) / 2;
        ensure!(
            matches!(output.status.code(), Some(0 | PARKED)),
            "abide {args:?} failed: {output:?}"
        );
        Ok(output.status.code())
    }

    /// What the log says was in flight.
    fn moment(&self) -> Result<&'static str> {
        let Some(Shown { info, messages }) = self.show()? else {
            return Ok("before the session existed");
        };
        let is_in_tool = matches!(messages.last().map(|message| &message.body),
            Some(MessageBody::Assistant(step)) if step.calls().any(|it| it.state == CallState::Running));
        Ok(match info.phase {
            Phase::Safe if info.status == Status::Running => "in phase safe, with a prompt to run",
            Phase::Safe => "in phase safe, with nothing to run",
            Phase::Continue => "in phase continue, with a request owed",
            Phase::Unknown if is_in_tool => "in phase unknown, with a tool running",
            Phase::Unknown => "in phase unknown, with no tool running",
            _ => "in another phase",
        })
    }

    fn show(&self) -> Result<Option<Shown>> {
        let Output { status, stdout, stderr } = self.command(&["show", "s", "--json"]).output()?;
        let stderr = String::from_utf8_lossy(&stderr);
        if stderr.contains("there is no session s") {
            return Ok(None);
        }
        ensure!(status.success(), "abide show failed: {stderr}");
        Ok(Some(serde_json::from_slice(&stdout)?))
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(self.binary);
        command.args(args).current_dir(self.folder).env_clear();
        command.env("HOME", self.folder).env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.env("ABIDE_DB", self.database.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}
