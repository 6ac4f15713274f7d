//! Runs a session in the foreground: shows its output, asks its questions, and handles signals.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use abide_runner::{
    Clock, MessageBody, MessageQuery, Outcome, Reason, Receipt, Rejection, Request, Seq, Session,
    Status, Subscription, SystemClock, Update,
};

use super::{Report, SessionRuntime, Watch, session_runtime::TERMINATION_GRACE};
use crate::{
    error::{Error, Result},
    options::JsonOption,
    signals::{Signals, Stop},
    terminal::{self, Safe, keyboard, style},
    view::{narrator::Piece, request},
};

/// A command sits through a wait that ends within this long.
const SHORT_WAIT: Duration = Duration::from_mins(1);
const WAIT_INTERVAL: Duration = Duration::from_millis(100);
const REQUEST_INTERVAL: Duration = Duration::from_millis(500);

/// What is shown while the session works.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Output {
    /// Text on standard output, and progress on standard error.
    Live,
    /// Only progress, since standard output is kept for a result.
    Progress,
    Nothing,
}

impl Output {
    pub(crate) fn of(format: JsonOption) -> Self {
        if format.json { Self::Nothing } else { Self::Live }
    }
}

#[derive(Debug)]
pub(crate) struct Foreground<'a> {
    local: &'a SessionRuntime,
    signals: &'a mut Signals,
    watch: Watch,
    output: Output,
    /// The text so far has not ended its line.
    mid_line: bool,
}

impl<'a> Foreground<'a> {
    pub(crate) async fn start(
        local: &'a SessionRuntime,
        signals: &'a mut Signals,
        output: Output,
    ) -> Result<Self> {
        let watch = Watch::start(&local.runtime, &local.session).await?;
        Ok(Self::new(local, signals, watch, output))
    }

    /// Shows the session from where `watch` began.
    pub(crate) fn new(
        local: &'a SessionRuntime,
        signals: &'a mut Signals,
        watch: Watch,
        output: Output,
    ) -> Self {
        Self { local, signals, watch, output, mid_line: false }
    }

    /// Until the prompt has its outcome, the wait is long, or a person is needed who is not here.
    pub(crate) async fn prompt(mut self, receipt: &Receipt) -> Result<Report> {
        self.watch.narrator.end_with(receipt.input());
        loop {
            let outcome = self.until_needed(receipt.settled()).await?.flatten();
            if outcome.is_some() || !self.go_on().await? {
                let outcome = receipt.try_outcome().await?;
                return self.report(outcome, Some(receipt)).await;
            }
        }
    }

    /// Until all requested work is done, the wait is long, or a person is needed who is not here.
    pub(crate) async fn all_work(mut self) -> Result<Report> {
        loop {
            self.until_needed(self.local.session.settled()).await?;
            if !self.go_on().await? {
                let verdict = self.watch.narrator.verdict.take();
                let outcome = match verdict {
                    Some(verdict) => {
                        let text = self.text_of(verdict.message).await?;
                        Some(Outcome::new(verdict, text, None))
                    }
                    None => None,
                };
                return self.report(outcome, None).await;
            }
        }
    }

    /// Shows the session until it has `settled`. Gives `None` if a signal came first, or a request
    /// that the person at the terminal can answer while other children go on.
    async fn until_needed<T>(
        &mut self,
        settled: impl Future<Output = Result<T, abide_runner::Error>>,
    ) -> Result<Option<T>> {
        let session = &self.local.session;
        let first = async {
            tokio::select! {
                biased;
                settled = settled => settled.map(Some),
                asked = request_in_tree(session), if io::stdin().is_terminal() => asked.map(|()| None),
            }
        };
        Ok(self.during(first).await?.transpose()?.flatten())
    }

    /// Shows the session until `work` ends. Gives `None` if a signal came first.
    pub(crate) async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<Option<T>> {
        let mut work = std::pin::pin!(work);
        let result = loop {
            tokio::select! {
                biased;
                stop = self.signals.next() => break self.handle_signal(stop).await.map(|()| None)?,
                result = &mut work => break Some(result),
                pieces = self.watch.next() => self.show(pieces?)?,
            }
        };
        let head = self.local.session.info().await?.head;
        while self.watch.head < head {
            let pieces = self.watch.next().await?;
            self.show(pieces)?;
        }
        Ok(result)
    }

    pub(crate) async fn report(
        mut self,
        outcome: Option<Outcome>,
        receipt: Option<&Receipt>,
    ) -> Result<Report> {
        let unspoken = outcome.as_ref().filter(|it| it.message > self.watch.narrator.spoken);
        if let Some(text) = unspoken.map(|it| it.text.trim_end()).filter(|text| !text.is_empty()) {
            self.show(vec![Piece::Text(Safe::from(text).plain('\n'))])?;
        }
        if self.mid_line {
            self.show(vec![Piece::Text("\n".into())])?;
        }
        Report::new(&self.local.session, outcome, receipt, self.signals.last()).await
    }

    async fn handle_signal(&mut self, stop: Stop) -> Result<()> {
        let SessionRuntime { runtime, session, .. } = self.local;
        let gently = async {
            match stop {
                Stop::Interrupt => session.interrupt().await?,
                Stop::Terminate => runtime.shutdown(TERMINATION_GRACE).await,
            }
            Ok(())
        };
        tokio::select! {
            biased;
            result = gently => return result,
            _ = self.signals.next() => {}
        }
        runtime.shutdown(Duration::ZERO).await;
        Ok(())
    }

    /// Sees to what the session waits for, if it can. Says whether the work can go on.
    async fn go_on(&mut self) -> Result<bool> {
        if self.signals.last().is_some() {
            return Ok(false);
        }
        let info = self.local.session.info().await?;
        if info.status != Status::Waiting {
            // Somebody else may have answered just now.
            return Ok(info.status == Status::Running);
        }
        if let Some(request) = self.local.session.requests().await?.into_iter().next() {
            return self.ask(request).await;
        }
        // A child may have gone on since the session was found at rest.
        let is_moving = matches!(info.reason, Some(Reason::Child { message: None, .. }));
        if is_moving || info.wakes_at.is_some_and(|at| at <= SystemClock.now() + SHORT_WAIT) {
            self.during(tokio::time::sleep(WAIT_INTERVAL)).await?;
            return Ok(true);
        }
        Ok(false)
    }

    /// Puts `request` to the person at the terminal. Says whether the work can go on.
    async fn ask(&mut self, request: Request) -> Result<bool> {
        if !io::stdin().is_terminal() {
            return Ok(false);
        }
        // What was typed ahead must not answer a request that had not yet been shown.
        keyboard::discard_typed()?;
        terminal::note(request::describe(&request));
        let asker = self.local.runtime.find(&request.session).await?;
        let mut elsewhere = asker.subscribe(asker.info().await?.head + 1);
        if self.local.runtime.request(&request.id).await?.resolution.is_some() {
            return Ok(true);
        }
        loop {
            terminal::ask(&Safe::styled(style::STRONG, request::prompt(&request)));
            tokio::select! {
                biased;
                stop = self.signals.next() => {
                    terminal::note("");
                    return self.handle_signal(stop).await.map(|()| false);
                }
                () = next_event(&mut elsewhere) => {
                    terminal::note("");
                    return Ok(true);
                }
                line = keyboard::read_line() => match line? {
                    Some(line) if self.answer(&request, &line).await? => return Ok(true),
                    Some(_) => {}
                    None => {
                        terminal::note("");
                        return Ok(false);
                    }
                },
            }
        }
    }

    /// Says whether the request is now closed.
    async fn answer(&self, request: &Request, line: &str) -> Result<bool> {
        use abide_runner::Error::Rejected;
        let Some(answer) = request::parse_answer(request, line) else { return Ok(false) };
        match self.local.runtime.answer(&request.id, answer, whoami()).await {
            Err(Rejected(late @ Rejection::AnswerConflict(_))) => terminal::note(late.to_string()),
            result => drop(result?),
        }
        Ok(true)
    }

    async fn text_of(&self, message: Option<Seq>) -> Result<String> {
        let Some(seq) = message else { return Ok(String::new()) };
        let query = MessageQuery::default().after(seq.checked_sub(1)).limit(1);
        Ok(match self.local.session.messages(&query).await?.pop().map(|message| message.body) {
            Some(MessageBody::Assistant(step)) => step.text(),
            _ => String::new(),
        })
    }

    fn show(&mut self, pieces: Vec<Piece>) -> Result<()> {
        for piece in pieces {
            match (piece, self.output) {
                (Piece::Text(text), Output::Live) => {
                    self.mid_line = !text.as_str().ends_with('\n');
                    match terminal::write(&text) {
                        // The work is still wanted when its reader has gone.
                        Err(Error::ClosedPipe) => self.output = Output::Progress,
                        result => result?,
                    }
                }
                (Piece::Note(lines), Output::Live | Output::Progress) => {
                    if self.mid_line && io::stdout().is_terminal() {
                        terminal::note("");
                    }
                    terminal::note(lines);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Who is recorded as having answered.
pub(crate) fn whoami() -> String {
    let name = std::env::var("USER").ok();
    name.filter(|name| !name.trim().is_empty()).unwrap_or_else(|| "the user".into())
}

/// Ends once a session that waits for children has a request, of its own or of theirs.
async fn request_in_tree(session: &Session) -> Result<(), abide_runner::Error> {
    loop {
        tokio::time::sleep(REQUEST_INTERVAL).await;
        let info = session.info().await?;
        let is_for_person = matches!(info.reason, Some(Reason::Approval | Reason::Question));
        if is_for_person && !info.children.is_empty() {
            return Ok(());
        }
    }
}

/// Ends once the log has grown, or can no longer be followed.
async fn next_event(updates: &mut Subscription) {
    while let Some(Ok(Update::CaughtUp | Update::Delta(_))) = updates.next().await {}
}
