use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::fs::{Mode, OFlags, open};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::wait::eventually;

/// A pseudo-terminal, and all that has been drawn on it.
pub struct Terminal {
    pub(super) device: File,
    keyboard: File,
    drawn: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    pub fn open() -> Terminal {
        let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&screen).unwrap();
        unlockpt(&screen).unwrap();
        let name = OsString::from_vec(ptsname(&screen, Vec::new()).unwrap().into_bytes());
        let device = open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty());
        let keyboard = screen.try_clone().unwrap().into();
        let terminal = Terminal { device: device.unwrap().into(), keyboard, drawn: Arc::default() };
        let (mut screen, drawn) = (File::from(screen), terminal.drawn.clone());
        // The thread ends when the last holder of the device has closed it.
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut buffer) {
                drawn.lock().unwrap().extend(&buffer[..length]);
            }
        });
        terminal
    }

    /// Waits until one line has shown all of these parts together.
    #[track_caller]
    pub fn wait_for_line(&self, parts: &[&str]) {
        let has_parts = |line: &str| parts.iter().all(|part| line.contains(part));
        let shown = eventually(|| self.text().split(['\r', '\n']).any(has_parts));
        assert!(shown, "no line had {parts:?}:\n{:.3000}", self.text());
    }

    /// Types a line once `question` has been shown for the `nth` time.
    #[track_caller]
    pub fn answer(&self, question: &str, nth: usize, line: &str) {
        let is_asked = eventually(|| self.text().matches(question).count() >= nth);
        assert!(is_asked, "`{question}` was not asked {nth} times:\n{:.3000}", self.text());
        self.type_line(line);
    }

    pub fn type_line(&self, line: &str) {
        writeln!(&self.keyboard, "{line}").unwrap();
    }

    fn text(&self) -> String {
        let drawn = self.drawn.lock().unwrap();
        console::strip_ansi_codes(&String::from_utf8_lossy(&drawn)).into_owned()
    }
}
