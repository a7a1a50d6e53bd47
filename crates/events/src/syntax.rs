//! The grammar of event lists. It knows no names.

pub(crate) use crate::catalog::store::source::parse_number;
use crate::error::{Error, ErrorKind};
use crate::input::is_blank;

/// The longest event list, in bytes.
const MAX_LIST_BYTES: usize = 1 << 20;
/// The longest single event, in bytes.
const MAX_EVENT_BYTES: usize = 1024;

/// A group in braces, or a single event outside any.
pub(crate) struct GroupSpec<'a> {
    pub text: &'a str,
    pub events: Vec<EventSpec<'a>>,
    pub braced: bool,
    pub modifiers: &'a str,
}

/// One event as written.
pub(crate) struct EventSpec<'a> {
    pub text: &'a str,
    pub selector: Selector<'a>,
    /// Any `PREFIX::`, the name and its suffixes, up to any slash.
    pub head: &'a str,
    /// The parts after colons. Only a lookup tells a tracepoint's name from modifiers.
    pub suffixes: Vec<&'a str>,
    pub terms: Vec<Term<'a>>,
}

pub(crate) enum Selector<'a> {
    Name(&'a str),
    /// A name with a slash straight after it: a PMU, or else an event that is given terms.
    BeforeSlash(&'a str),
    Breakpoint {
        address: &'a str,
        length: Option<&'a str>,
    },
}

/// `name` or `name=value` between slashes.
#[derive(Clone, Copy)]
pub(crate) struct Term<'a> {
    pub name: &'a str,
    pub value: Option<&'a str>,
}

/// Splits a list at its outermost commas, giving the text of each group or loose event and the
/// number of events written in it.
pub fn written_groups(list: &str) -> Result<Vec<(&str, usize)>, Error> {
    Ok(parse_list(list)?.iter().map(|group| (group.text, group.events.len())).collect())
}

/// Each event's name, and a list of it alone that keeps the modifiers of any braces around it.
pub fn written_events(list: &str) -> Result<Vec<(&str, String)>, Error> {
    let mut members = Vec::new();
    for (text, _) in written_groups(list)? {
        match text.strip_prefix('{').and_then(|text| text.rsplit_once('}')) {
            Some((inside, modifiers)) => members.extend(
                written_groups(inside)?.into_iter().map(|(name, _)| (name, format!("{{{name}}}{modifiers}"))),
            ),
            None => members.push((text, text.to_owned())),
        }
    }
    Ok(members)
}

/// Which of the `known` names of events is meant by `name`, in any letter case. One in the same case
/// comes first, since case tells some modifiers apart, such as `h` and `H`.
pub fn position_of_name<'a>(name: &str, mut known: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    let exact = known.clone().position(|known| known == name);
    exact.or_else(|| known.position(|known| known.eq_ignore_ascii_case(name)))
}

pub(crate) fn parse_list(list: &str) -> Result<Vec<GroupSpec<'_>>, Error> {
    if list.len() > MAX_LIST_BYTES {
        return Err(Error::new(
            ErrorKind::TooLarge,
            format!("the event list is longer than {MAX_LIST_BYTES} bytes"),
        ));
    }
    let mut parser = Parser { text: list, at: 0 };
    let mut groups = Vec::new();
    while parser.skip_separators().is_some() {
        groups.push(parser.group()?);
        parser.expect_separator(None)?;
    }
    if groups.is_empty() {
        return Err(Error::new(ErrorKind::Syntax, "the event list is empty"));
    }
    Ok(groups)
}

/// Parses the terms of a sysfs alias file.
pub(crate) fn parse_terms(text: &str) -> Result<Vec<Term<'_>>, Error> {
    let mut parser = Parser { text, at: 0 };
    let terms = parser.terms()?;
    match parser.peek() {
        None => Ok(terms),
        Some(_) => Err(parser.error("expected a term")),
    }
}

/// A term's value, in quotes if it needs them.
pub(crate) fn written_value(value: &str) -> String {
    match value {
        _ if !value.is_empty() && value.chars().all(is_word_char) => value.to_owned(),
        _ if value.contains('\'') => format!("\"{value}\""),
        _ => format!("'{value}'"),
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    fn group(&mut self) -> Result<GroupSpec<'a>, Error> {
        let start = self.at;
        // perf lets a group have a name, which no output uses.
        self.take_while(is_word_char);
        if !self.eat('{') {
            self.at = start;
            let event = self.event()?;
            return Ok(GroupSpec { text: event.text, events: vec![event], braced: false, modifiers: "" });
        }
        let mut events = Vec::new();
        loop {
            match self.skip_separators() {
                Some('}') if events.is_empty() => return Err(self.error("this group is empty")),
                Some('}') => break,
                Some('{') => return Err(self.error("groups cannot be nested")),
                Some(_) => events.push(self.event()?),
                None => return Err(self.error("a group lacks its closing `}`")),
            }
            self.expect_separator(Some('}'))?;
        }
        self.eat('}');
        let modifiers = if self.eat(':') { self.take_while(is_word_char) } else { "" };
        check_length(modifiers, "a group's list of modifiers")?;
        Ok(GroupSpec { text: &self.text[start..self.at], events, braced: true, modifiers })
    }

    fn event(&mut self) -> Result<EventSpec<'a>, Error> {
        let start = self.at;
        let (mut prefix, mut name) = (None, self.word("an event name")?);
        if self.text[self.at..].starts_with("::") {
            self.at += 2;
            (prefix, name) = (Some(name), self.word("an event name")?);
        }
        let selector = if name.eq_ignore_ascii_case("mem") && self.eat(':') {
            Selector::Breakpoint { address: self.word("an address")?, length: self.breakpoint_length()? }
        } else if self.peek() == Some('/') && prefix.is_none() {
            Selector::BeforeSlash(name)
        } else {
            Selector::Name(name)
        };
        let (mut suffixes, mut terms) = (self.suffixes()?, Vec::new());
        let head = &self.text[start..self.at];
        if self.eat('/') {
            terms = self.terms()?;
            if !self.eat('/') {
                return Err(self.error("the terms lack their closing `/`"));
            }
            suffixes.push(self.take_while(is_suffix_char));
            suffixes.extend(self.suffixes()?);
        }
        suffixes.retain(|suffix| !suffix.is_empty());
        let text = &self.text[start..self.at];
        check_length(text, "an event")?;
        Ok(EventSpec { text, selector, head, suffixes, terms })
    }

    /// The last may be empty, as when a script writes `$event:$modifiers`.
    fn suffixes(&mut self) -> Result<Vec<&'a str>, Error> {
        let mut suffixes = Vec::new();
        while self.eat(':') {
            if self.peek() == Some(':') {
                return Err(self.error("expected modifiers or a name"));
            }
            suffixes.push(self.take_while(is_suffix_char));
        }
        Ok(suffixes)
    }

    /// Takes the `/8` of `mem:0x10/8`, but not the slash of `mem:0x10/name=x/`.
    fn breakpoint_length(&mut self) -> Result<Option<&'a str>, Error> {
        let start = self.at;
        if !self.eat('/') {
            return Ok(None);
        }
        let length = self.word("a length")?;
        if self.peek() == Some('=') {
            self.at = start;
            return Ok(None);
        }
        Ok(Some(length))
    }

    fn terms(&mut self) -> Result<Vec<Term<'a>>, Error> {
        let mut terms = Vec::new();
        while self.skip_separators().is_some_and(|next| next != '/') {
            let name = self.word("a term")?;
            self.take_while(is_inline_blank);
            let value = if self.eat('=') { Some(self.term_value()?) } else { None };
            terms.push(Term { name, value });
            self.expect_separator(Some('/'))?;
        }
        Ok(terms)
    }

    fn term_value(&mut self) -> Result<&'a str, Error> {
        self.take_while(is_inline_blank);
        let Some(quote) = ['\'', '"'].into_iter().find(|&quote| self.eat(quote)) else {
            let value = self.take_while(|c| is_word_char(c) || c == ':');
            return if value.is_empty() { Err(self.error("expected a value")) } else { Ok(value) };
        };
        let value = self.take_while(|c| c != quote && !c.is_control());
        if self.eat(quote) { Ok(value) } else { Err(self.error("a quoted value lacks its closing quote")) }
    }

    fn word(&mut self, expected: &str) -> Result<&'a str, Error> {
        match self.take_while(is_word_char) {
            "" => Err(self.error(&format!("expected {expected}"))),
            word => Ok(word),
        }
    }

    /// Passes over commas and blank space, and gives the character after them.
    fn skip_separators(&mut self) -> Option<char> {
        self.take_while(|c| c == ',' || is_blank(c));
        self.peek()
    }

    /// A line break separates too, so that a list can be kept in a file, one event a line.
    fn expect_separator(&mut self, closer: Option<char>) -> Result<(), Error> {
        let broke_line = self.take_while(is_blank).contains('\n');
        match self.peek() {
            Some(next) if next != ',' && Some(next) != closer && !broke_line => {
                let starts_an_item = is_word_char(next) || next == '{';
                let complaint = if starts_an_item { "expected a comma before" } else { "unexpected" };
                Err(self.error(&format!("{complaint} `{}`", next.escape_debug())))
            }
            _ => Ok(()),
        }
    }

    fn peek(&self) -> Option<char> {
        self.text[self.at..].chars().next()
    }

    fn eat(&mut self, wanted: char) -> bool {
        let found = self.peek() == Some(wanted);
        self.at += usize::from(found) * wanted.len_utf8();
        found
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = &self.text[self.at..];
        let taken = &rest[..rest.find(|c| !wanted(c)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    /// An error that shows the text around the current place, with a caret under it.
    fn error(&self, message: &str) -> Error {
        Error::new(ErrorKind::Syntax, format!("bad event list: {message}"))
            .at(self.text, &self.text[self.at..self.at])
            .blame_non_ascii(self.peek().unwrap_or_default().encode_utf8(&mut [0; 4]))
    }
}

fn check_length(text: &str, what: &str) -> Result<(), Error> {
    if text.len() > MAX_EVENT_BYTES {
        return Err(Error::new(
            ErrorKind::TooLarge,
            format!("{what} is longer than {MAX_EVENT_BYTES} bytes"),
        ));
    }
    Ok(())
}

fn is_suffix_char(c: char) -> bool {
    is_word_char(c) || c == '='
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.' | '*' | '?' | '[' | ']' | '!' | '+')
}

fn is_inline_blank(c: char) -> bool {
    c == ' ' || c == '\t'
}
