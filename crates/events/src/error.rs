//! What can be wrong with an event list.

use std::fmt::{self, Write};
use std::path::Path;

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text does not follow the event grammar.
    Syntax,
    /// No event, PMU or term has this name.
    UnknownName,
    /// A value does not fit its field, or one is missing.
    BadValue,
    /// The list is beyond a stated limit.
    TooLarge,
    /// The machine's own description of a PMU cannot be understood.
    BadMachine,
    /// An event has no such unit mask or attribute.
    Attribute,
    /// An event needs a unit mask.
    UnitMask,
    /// Unit masks or attributes do not go together.
    Combination,
    /// A vendor's files, or a catalog made from them, cannot be read or written.
    BadCatalog,
    /// The machine cannot record the branches or memory accesses that were asked for.
    Unsupported,
}

/// An event list that cannot be understood.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// The offset of the mistake, and an excerpt with a mark under it.
    place: Option<(usize, String)>,
    suggestions: Vec<String>,
    help: Option<String>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            place: None,
            suggestions: Vec::new(),
            help: None,
        }))
    }

    pub(crate) fn unreadable(path: &Path) -> Self {
        Self::new(ErrorKind::BadMachine, format!("cannot understand {}", path.display()))
    }

    /// Marks `place` in `text`, if it is a slice of it.
    pub(crate) fn at(mut self, text: &str, place: &str) -> Self {
        const CONTEXT: usize = 36;
        let offset = place.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        if let Some((before, after)) = text.split_at_checked(offset) {
            let (indent, width) =
                (before.chars().count().min(CONTEXT), place.chars().count().clamp(1, CONTEXT));
            let shown = before
                .chars()
                .skip(before.chars().count() - indent)
                .chain(after.chars().take(width - 1 + CONTEXT));
            let excerpt: String = shown.map(|c| if c.is_control() { ' ' } else { c }).collect();
            self.0.place = Some((offset, format!("{excerpt}\n  {:indent$}{}", "", "^".repeat(width))));
        }
        self
    }

    pub(crate) fn suggest(mut self, suggestions: Vec<String>) -> Self {
        self.0.suggestions = suggestions;
        self
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// If `typed` is not all ASCII, that is the likely cause, and replaces any other help.
    pub(crate) fn blame_non_ascii(self, typed: &str) -> Self {
        crate::input::remark_on_non_ascii(typed).into_iter().fold(self, Self::help)
    }

    /// What sort of mistake this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Where the mistake starts, in bytes from the start of the event or list that the message shows.
    pub fn offset(&self) -> Option<usize> {
        self.0.place.as_ref().map(|&(offset, _)| offset)
    }

    /// Known names close to a misspelt one, nearest first.
    pub fn suggestions(&self) -> &[String] {
        &self.0.suggestions
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, place, suggestions, help, .. } = &*self.0;
        let suggestions =
            (!suggestions.is_empty()).then(|| format!("did you mean: {}", suggestions.join(", ")));
        let further = [place.as_ref().map(|(_, excerpt)| excerpt), suggestions.as_ref(), help.as_ref()];
        let text = further.into_iter().flatten().fold(message.clone(), |text, line| text + "\n  " + line);
        // It may quote someone else's files, and a terminal would obey their control characters.
        text.chars().try_for_each(|c| match c.is_control() && c != '\n' {
            true => write!(f, "{}", c.escape_debug()),
            false => f.write_char(c),
        })
    }
}

/// `main` and `unwrap` print errors through `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
