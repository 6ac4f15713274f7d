//! The binary on a pseudo-terminal.

use std::{fs::File, io::Write, process::Command};

use rustix::{
    fs::{Mode, OFlags},
    pty::{self, OpenptFlags},
    termios::{self, Winsize},
};

use super::{Capture, Finished, Running, eventually};

pub(crate) struct Terminal {
    running: Running,
    keyboard: File,
    screen: Capture,
    /// How much of the screen has been expected so far.
    seen: usize,
}

impl Terminal {
    pub(crate) fn start(mut command: Command) -> Self {
        let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&ours).and_then(|()| pty::unlockpt(&ours)).unwrap();
        let (name, flags) =
            (pty::ptsname(&ours, []).unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC);
        let theirs = rustix::fs::open(name, flags, Mode::empty()).unwrap();
        let size = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&theirs, size).unwrap();

        let end = || theirs.try_clone().unwrap();
        command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end());
        let keyboard = File::from(ours);
        let screen = Capture::of(keyboard.try_clone().ok());
        Self { running: Running::start(&mut command), keyboard, screen, seen: 0 }
    }

    pub(crate) fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for `text` to be written, after all that was expected before.
    #[track_caller]
    pub(crate) fn expect(&mut self, text: &str) -> &mut Self {
        eventually(&format!("the terminal shows {text:?}"), || {
            let found = self.screen.text()[self.seen..].find(text);
            self.seen += found.map_or(0, |start| start + text.len());
            found.is_some()
        });
        self
    }

    /// All that has been written, with its escape sequences.
    pub(crate) fn raw(&self) -> String {
        self.screen.text()
    }

    pub(crate) fn finish(self) -> Finished {
        self.running.finish()
    }
}
