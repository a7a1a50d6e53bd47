//! Text for a terminal.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
pub use pmuon_profile::export::printable;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Colours text, if it is bound for a terminal whose user has not turned colour off.
#[derive(Clone, Copy, Default)]
pub struct Palette {
    enabled: bool,
}

impl Palette {
    pub fn of<S: anstream::stream::RawStream + IsTerminal>(stream: &S) -> Self {
        Self { enabled: IsTerminal::is_terminal(stream) && AutoStream::choice(stream) != ColorChoice::Never }
    }

    pub fn is_enabled(self) -> bool {
        self.enabled
    }

    /// Any width or alignment applies to the text within the colour.
    pub fn paint<T: Display>(self, style: Style, text: T) -> impl Display {
        Painted(if self.enabled { style } else { PLAIN }, text)
    }
}

/// Writes a labelled line to standard error.
pub fn say(style: Style, label: &str, text: &str) {
    let mut stderr = io::stderr();
    let line = format!("{} {text}\n", Palette::of(&stderr).paint(style, label));
    let _ = stderr.write_all(line.as_bytes());
}

struct Painted<T>(Style, T);

impl<T: Display> Display for Painted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_plain() {
            return self.1.fmt(f);
        }
        write!(f, "{}", self.0)?;
        self.1.fmt(f)?;
        write!(f, "{:#}", self.0)
    }
}

/// Escapes the control characters that JSON lets stand in a string, and a terminal would obey.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    // Without an early exit, this is checked many bytes at a time.
    let is_plain = json.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'));
    if is_plain || !json.contains(char::is_control) {
        return json.into();
    }
    json.chars().map(|c| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}
