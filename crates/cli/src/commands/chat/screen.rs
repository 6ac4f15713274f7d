//! The terminal during a chat: output above, and the line that is being typed below.

use std::{
    io::{self, Write},
    time::Duration,
};

use anstream::{AutoStream, ColorChoice, adapter::strip_str};
use futures_util::{AsyncWriteExt, FutureExt};
use rustyline_async::{Readline, ReadlineEvent, SharedWriter};

use super::wrap::Wrapper;
use crate::{
    error::{Error, Result},
    terminal::Safe,
    view::narrator::Piece,
};

const PROMPT: &str = "> ";
const CONTINUED: &str = "… ";
/// Lines that follow one another this fast were pasted, and are one prompt.
const PASTE_GAP: Duration = Duration::from_millis(25);

pub(super) enum Key {
    Entered(String),
    Interrupt,
    End,
}

pub(super) struct Screen {
    editor: Readline,
    writer: SharedWriter,
    wrapper: Wrapper,
    colour: bool,
    prompt: &'static str,
    /// The lines so far of an entry that has several.
    entry: Vec<String>,
}

impl Screen {
    pub(super) fn open() -> Result<Self> {
        if columns() == 0 {
            return Err(Error::usage("the terminal has no width: set one with `stty cols 80`"));
        }
        let (mut editor, writer) = Readline::new(PROMPT.into()).map_err(broken)?;
        // The editor's echo would land in the middle of a streaming line.
        editor.should_print_line_on(false, false);
        let colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        Ok(Self {
            editor,
            writer,
            wrapper: Wrapper::default(),
            colour,
            prompt: PROMPT,
            entry: Vec::new(),
        })
    }

    /// Dropping this future loses nothing.
    pub(super) async fn read(&mut self) -> Result<Key> {
        loop {
            let is_whole = self.entry.last().is_some_and(|last| !last.ends_with('\\'));
            let event = tokio::select! {
                biased;
                event = self.editor.readline() => event.map_err(broken)?,
                () = tokio::time::sleep(PASTE_GAP), if is_whole => return self.enter(),
            };
            match event {
                ReadlineEvent::Line(line) => {
                    self.print(Safe::from(self.current_prompt()).plain(&line))?;
                    self.entry.push(line);
                    self.draw_prompt()?;
                }
                ReadlineEvent::Interrupted => {
                    self.entry.clear();
                    return self.draw_prompt().map(|()| Key::Interrupt);
                }
                // The editor has moved the cursor, and a whole entry must not be lost.
                ReadlineEvent::Eof if is_whole => return self.enter(),
                ReadlineEvent::Eof => return Ok(Key::End),
            }
        }
    }

    /// Puts `prompt`, or the usual one, before the cursor.
    pub(super) fn set_prompt(&mut self, prompt: Option<&'static str>) -> Result<()> {
        self.prompt = prompt.unwrap_or(PROMPT);
        self.draw_prompt()
    }

    pub(super) fn show(&mut self, piece: Piece) -> Result<()> {
        match piece {
            Piece::Text(text) => self.stream(text.as_str()),
            Piece::Note(lines) => self.print(lines),
        }
    }

    pub(super) fn print(&mut self, lines: impl Into<Safe>) -> Result<()> {
        if self.wrapper.is_mid_line() {
            self.stream("\n")?;
        }
        let lines = lines.into().plain('\n');
        if self.colour {
            self.write(lines.as_str())
        } else {
            self.write(&strip_str(lines.as_str()).to_string())
        }
    }

    /// Removes the prompt, and gives the terminal back.
    pub(super) fn close(mut self) -> Result<()> {
        self.editor.flush().map_err(broken)
    }

    fn enter(&mut self) -> Result<Key> {
        let entry = std::mem::take(&mut self.entry);
        if let [line] = entry.as_slice() {
            self.editor.add_history_entry(line.clone());
        }
        self.draw_prompt()?;
        let lines = entry.iter().map(|line| line.strip_suffix('\\').unwrap_or(line));
        Ok(Key::Entered(Vec::from_iter(lines).join("\n")))
    }

    fn current_prompt(&self) -> &'static str {
        if self.entry.is_empty() { self.prompt } else { CONTINUED }
    }

    fn draw_prompt(&mut self) -> Result<()> {
        self.editor.update_prompt(self.current_prompt()).map_err(broken)
    }

    fn stream(&mut self, text: &str) -> Result<()> {
        let wrapped = self.wrapper.push(text, usize::from(columns()).max(3) - 1);
        // The editor measures an unfinished line only if it comes by itself.
        let (lines, rest) = wrapped.split_at(wrapped.rfind('\n').map_or(0, |end| end + 1));
        [lines, rest].into_iter().filter(|it| !it.is_empty()).try_for_each(|it| self.write(it))
    }

    /// The editor's queue is emptied after every write, so it is never full.
    fn write(&mut self, text: &str) -> Result<()> {
        Write::write_all(&mut self.writer, text.as_bytes()).map_err(broken)?;
        if !text.ends_with('\n') {
            AsyncWriteExt::flush(&mut self.writer).now_or_never().transpose().map_err(broken)?;
        }
        self.editor.flush().map_err(broken)?;
        self.draw_prompt()
    }
}

fn columns() -> u16 {
    rustix::termios::tcgetwinsize(io::stdout()).map_or(0, |size| size.ws_col)
}

fn broken(error: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot use the terminal: {error}"))
}
