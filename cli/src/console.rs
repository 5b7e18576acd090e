//! Results on stdout; progress and messages on stderr.

use std::env;
use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use lanfirst_host::Error;
use lanfirst_host::text::printable;
use log::LevelFilter;
use serde_json::Value;

use crate::args::Options;

const BAR: &str = "{prefix:.bold} {bar:20.cyan/blue} {percent:>3}% {wide_msg}";
const SPINNER: &str = "{prefix:.bold} {spinner} {wide_msg}";
const LONGEST_NAME: usize = 24;

static CONSOLE: OnceLock<Console> = OnceLock::new();

#[derive(Default)]
pub struct Console {
    pub is_json: bool,
    is_quiet: AtomicBool,
    hides_errors: AtomicBool,
    /// Whether stdout carries content, so that results go to stderr.
    is_off_stdout: AtomicBool,
    bar: Mutex<Bar>,
}

#[derive(Default)]
enum Bar {
    #[default]
    Unborn,
    Shown(ProgressBar),
    Ended,
}

/// It has not been installed only if the arguments could not be parsed.
pub fn console() -> &'static Console {
    CONSOLE.get_or_init(|| Console { is_json: env::args_os().any(|word| word == "--json"), ..Console::default() })
}

/// A size for people.
pub fn bytes(count: u64) -> impl Display {
    DecimalBytes(count)
}

/// A number with its noun, such as `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

impl Console {
    pub fn install(options: &Options) {
        let console =
            CONSOLE.get_or_init(|| Self { is_json: options.json, is_quiet: options.quiet.into(), ..Self::default() });
        if log::set_logger(console).is_ok() {
            log::set_max_level(
                [LevelFilter::Warn, LevelFilter::Info, LevelFilter::Trace][options.verbose.min(2) as usize],
            );
        }
    }

    pub fn silence(&self, shows_errors: bool) {
        self.is_quiet.store(true, Relaxed);
        self.hides_errors.store(!shows_errors, Relaxed);
    }

    pub fn keep_off_stdout(&self) {
        self.is_off_stdout.store(true, Relaxed);
    }

    pub fn is_quiet(&self) -> bool {
        self.is_quiet.load(Relaxed)
    }

    /// Prints a result, in the form that was asked for.
    pub fn result(&self, text: impl Display, object: &Value) -> Result<(), Error> {
        if self.is_json { self.json(object) } else { self.raw(format!("{text}\n").as_bytes()) }
    }

    /// Prints a result that has no form but JSON. Its `event` comes first, for those who skim or grep.
    pub fn json(&self, object: &Value) -> Result<(), Error> {
        let Some(fields) = object.as_object().filter(|_| self.is_json) else { return Ok(()) };
        let rest = fields.iter().filter(|(key, _)| *key != "event").map(|(key, value)| format!(",\"{key}\":{value}"));
        let line = format!("{{\"event\":{}{}}}", object["event"], rest.collect::<String>());
        self.raw((inert(&line) + "\n").as_bytes())
    }

    /// A reader that has left, as `head` does, is no error.
    pub fn raw(&self, bytes: &[u8]) -> Result<(), Error> {
        if self.is_off_stdout.load(Relaxed) {
            let _ = io::stderr().write_all(bytes);
            return Ok(());
        }
        let mut stdout = io::stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(Error::FileSystem(format!("cannot write to stdout: {error}")))
            }
            _ => Ok(()),
        }
    }

    pub fn note(&self, line: impl Display) {
        if !self.is_quiet() {
            self.say(line);
        }
    }

    pub fn warn(&self, line: impl Display) {
        self.note(format_args!("warning: {line}"));
    }

    pub fn error(&self, line: impl Display) {
        if !self.hides_errors.load(Relaxed) {
            self.say(format_args!("error: {line}"));
        }
    }

    /// Shows progress, and says whether it could: that takes a terminal.
    pub fn progress(&self, name: &str, position: u64, length: Option<u64>, message: &str) -> bool {
        let mut bar = self.bar();
        if matches!(*bar, Bar::Unborn) && !self.is_quiet() && io::stderr().is_terminal() {
            *bar = Bar::Shown(ProgressBar::no_length());
        }
        let Bar::Shown(bar) = &*bar else { return false };
        if let Ok(style) = ProgressStyle::with_template(if length.is_some() { BAR } else { SPINNER }) {
            bar.set_style(style);
        }
        bar.update(|state| {
            state.set_pos(position);
            length.into_iter().for_each(|length| state.set_len(length));
        });
        bar.set_prefix(printable(name).chars().take(LONGEST_NAME).collect::<String>());
        bar.set_message(message.to_owned());
        !bar.is_hidden()
    }

    /// Clears the progress for good, so that a late report cannot bring it back.
    pub fn end_progress(&self) {
        if let Bar::Shown(bar) = std::mem::replace(&mut *self.bar(), Bar::Ended) {
            bar.finish_and_clear();
        }
    }

    fn say(&self, line: impl Display) {
        let line = format!("{}\n", printable(line.to_string()));
        let write = || _ = io::stderr().write_all(line.as_bytes());
        match &*self.bar() {
            Bar::Shown(bar) => bar.suspend(write),
            _ => write(),
        }
    }

    fn bar(&self) -> MutexGuard<'_, Bar> {
        self.bar.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl log::Log for Console {
    /// Other crates' lines may quote cookies.
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("lanfirst")
    }

    fn log(&self, record: &log::Record<'_>) {
        match record.level() {
            _ if !self.enabled(record.metadata()) => {}
            log::Level::Error | log::Level::Warn => self.warn(record.args()),
            _ => self.note(record.args()),
        }
    }

    fn flush(&self) {}
}

/// The same JSON, without the characters that JSON allows and a terminal obeys. All are in the first plane.
fn inert(json: &str) -> String {
    let mut text = String::new();
    for character in json.chars() {
        let is_plain = matches!(character, ' '..='~') || !printable(character.to_string()).starts_with('\\');
        if is_plain { text.push(character) } else { text += &format!("\\u{:04x}", u32::from(character)) }
    }
    text
}
