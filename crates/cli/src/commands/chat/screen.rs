//! The terminal during a chat: output above, and the entry that is being typed below.
//!
//! Line-editing libraries either block while they read, so that nothing can stream above the entry,
//! or lose long pastes. That is why the chat has an editor of its own.

use std::{collections::VecDeque, io, time::Duration};

use anstream::{AutoStream, ColorChoice, adapter::strip_str};
use tokio::time::Instant;

use super::{
    editor::{Editor, Entry},
    keys::{Decoder, Key, Motion},
    layout::{self, Layout},
    raw_terminal::{self, RawTerminal},
    wrap::Wrapper,
};
use crate::{
    error::{Error, Result},
    terminal::{Safe, keyboard, style},
    view::narrator::Piece,
};

const PROMPT: &str = "> ";
const ENTRY_ROWS: usize = 12;
/// Some terminals do not mark pastes. Text that follows an Enter this fast is part of one.
const PASTE_GAP: Duration = Duration::from_millis(25);
/// The same, once there have been more keys in a row than anybody types. Long pastes can stall.
const LONG_PASTE_GAP: Duration = Duration::from_millis(500);
const LONG_PASTE_KEYS: usize = 256;

const ERASE_BELOW: &str = "\r\x1b[J";
const ERASE_ALL: &str = "\x1b[H\x1b[2J";

/// What the person has done.
pub(super) enum Input {
    Entered(Entry),
    Interrupt,
    End,
}

pub(super) struct Screen {
    terminal: RawTerminal,
    decoder: Decoder,
    /// The keys of the last read that have not yet been applied.
    keys: VecDeque<Key>,
    burst: Burst,
    editor: Editor,
    prompt: &'static str,
    wrapper: Wrapper,
    /// The unfinished last line of the output. It is drawn again together with the entry.
    open_line: String,
    /// How far the cursor is below the finished output.
    cursor_row: usize,
    colour: bool,
}

/// The keys that have come with no pause between them.
struct Burst {
    keys: usize,
    ends_at: Instant,
    last: LastKey,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LastKey {
    Backslash,
    /// An Enter that has had no effect yet, because what follows decides what it means.
    Enter {
        after_backslash: bool,
    },
    Other,
}

impl Screen {
    pub(super) fn open() -> Result<Self> {
        if raw_terminal::size().0 == 0 {
            return Err(Error::usage("the terminal has no width: set one with `stty cols 80`"));
        }
        Ok(Self {
            terminal: RawTerminal::open().map_err(broken)?,
            decoder: Decoder::default(),
            keys: VecDeque::new(),
            burst: Burst { keys: 0, ends_at: Instant::now(), last: LastKey::Other },
            editor: Editor::default(),
            prompt: PROMPT,
            wrapper: Wrapper::default(),
            open_line: String::new(),
            cursor_row: 0,
            colour: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
        })
    }

    /// Dropping this future loses nothing.
    pub(super) async fn read(&mut self) -> Result<Input> {
        loop {
            if let Some(input) = self.apply_keys()? {
                return Ok(input);
            }
            let awaits_pause = matches!(self.burst.last, LastKey::Enter { .. });
            let bytes = tokio::select! {
                biased;
                bytes = self.terminal.read() => bytes.map_err(broken)?,
                () = tokio::time::sleep_until(self.burst.ends_at), if awaits_pause => {
                    match self.enter()? {
                        Some(input) => return Ok(input),
                        None => continue,
                    }
                }
            };
            let keys = if bytes.is_empty() { vec![Key::End] } else { self.decoder.decode(&bytes) };
            self.burst.extend(keys.len());
            self.keys.extend(keys);
        }
    }

    /// Puts `prompt`, or the usual one, before the cursor.
    pub(super) fn set_prompt(&mut self, prompt: Option<&'static str>) -> Result<()> {
        self.prompt = prompt.unwrap_or(PROMPT);
        self.draw("")
    }

    pub(super) fn show(&mut self, piece: Piece) -> Result<()> {
        match piece {
            Piece::Text(text) => self.stream(text.as_str()),
            Piece::Note(lines) => self.print(lines),
        }
    }

    pub(super) fn print(&mut self, lines: impl Into<Safe>) -> Result<()> {
        self.end_line()?;
        let lines = lines.into().plain('\n');
        if self.colour {
            self.draw(lines.as_str())
        } else {
            self.draw(&strip_str(lines.as_str()).to_string())
        }
    }

    pub(super) fn print_error(&mut self, error: &Error) -> Result<()> {
        self.print(Safe::styled(style::BAD, "error: ").plain(error))
    }

    /// Removes the prompt, and gives the terminal back.
    pub(super) fn close(mut self) -> Result<()> {
        self.end_line()?;
        self.terminal.write(&(cursor_up(self.cursor_row) + ERASE_BELOW)).map_err(broken)
    }

    /// Stops at the first key that the conversation must know of.
    fn apply_keys(&mut self) -> Result<Option<Input>> {
        if self.keys.is_empty() {
            return Ok(None);
        }
        while let Some(key) = self.keys.pop_front() {
            if matches!(self.burst.last, LastKey::Enter { .. }) {
                if matches!(key, Key::Char(_) | Key::Enter) {
                    self.editor.insert('\n');
                } else if let Some(input) = self.enter()? {
                    self.keys.push_front(key);
                    return Ok(Some(input));
                }
            }
            if let Some(input) = self.apply(key)? {
                return self.draw("").map(|()| Some(input));
            }
        }
        // A paste that is not marked is drawn once, and not after each of its reads.
        if !keyboard::has_input().map_err(broken)? {
            self.draw("")?;
        }
        Ok(None)
    }

    fn apply(&mut self, key: Key) -> Result<Option<Input>> {
        self.burst.last = match key {
            Key::Char('\\') => LastKey::Backslash,
            Key::Enter => LastKey::Enter { after_backslash: self.burst.last == LastKey::Backslash },
            _ => LastKey::Other,
        };
        match key {
            Key::Char(c) => self.editor.insert(c),
            Key::Paste(text) => {
                if let Err(error) = text.and_then(|text| self.editor.paste(&text)) {
                    self.print_error(&error)?;
                }
            }
            Key::Move(motion) => self.editor.move_to(motion),
            Key::Delete(motion) => self.editor.delete_to(motion),
            Key::Older => self.editor.recall_older(),
            Key::Newer => self.editor.recall_newer(),
            Key::Enter => {}
            Key::ClearScreen => self.draw(ERASE_ALL)?,
            Key::Interrupt => {
                self.editor.clear();
                return Ok(Some(Input::Interrupt));
            }
            Key::End => return Ok(Some(Input::End)),
        }
        Ok(None)
    }

    /// Acts on an Enter that has turned out not to be part of a paste.
    fn enter(&mut self) -> Result<Option<Input>> {
        let last = std::mem::replace(&mut self.burst.last, LastKey::Other);
        if last == (LastKey::Enter { after_backslash: true }) {
            self.editor.delete_to(Motion::Left);
            self.editor.insert('\n');
            return self.draw("").map(|()| None);
        }
        let entry = self.editor.submit();
        self.print(layout::echo(self.prompt, &entry.text))?;
        Ok(Some(Input::Entered(entry)))
    }

    fn end_line(&mut self) -> Result<()> {
        if self.wrapper.is_mid_line() { self.stream("\n") } else { Ok(()) }
    }

    fn stream(&mut self, text: &str) -> Result<()> {
        self.open_line += &self.wrapper.push(text, width());
        let finished = self.open_line.rfind('\n').map_or(0, |end| end + 1);
        let lines: String = self.open_line.drain(..finished).collect();
        self.draw(&lines)
    }

    /// Adds whole `lines` to the output, and draws the open line and the entry below them.
    fn draw(&mut self, lines: &str) -> Result<()> {
        let height = match raw_terminal::size().1 {
            0 => ENTRY_ROWS,
            rows => (rows / 2).clamp(1, ENTRY_ROWS),
        };
        let entry = Layout::new(self.prompt, self.editor.halves(), width(), height);
        let mut frame = cursor_up(self.cursor_row) + ERASE_BELOW + lines;
        self.cursor_row = entry.cursor_row;
        if !self.open_line.is_empty() {
            frame.extend([&self.open_line, "\n"]);
            self.cursor_row += 1;
        }
        frame += &entry.rows.join("\n");
        frame += &cursor_up(entry.rows.len() - 1 - entry.cursor_row);
        frame += &format!("\x1b[{}G", entry.cursor_column + 1);
        self.terminal.write(&frame).map_err(broken)
    }
}

impl Burst {
    fn extend(&mut self, keys: usize) {
        let now = Instant::now();
        self.keys = keys + if now < self.ends_at { self.keys } else { 0 };
        self.ends_at = now + if self.keys < LONG_PASTE_KEYS { PASTE_GAP } else { LONG_PASTE_GAP };
    }
}

/// The last column stays empty, since terminals differ in what they do after it.
fn width() -> usize {
    raw_terminal::size().0.max(3) - 1
}

fn cursor_up(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A") }
}

fn broken(error: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot use the terminal: {error}"))
}
