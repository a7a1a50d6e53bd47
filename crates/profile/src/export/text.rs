//! Makes names from a recording safe to show, and short enough to read.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::io;

pub use pmuon::table::printable;
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

/// Text for an element or an attribute, in XML or HTML.
pub(super) struct Markup<'a>(pub &'a str);

impl fmt::Display for Markup<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        printable(self.0).chars().try_for_each(|letter| match letter {
            '&' => out.write_str("&amp;"),
            '<' => out.write_str("&lt;"),
            '>' => out.write_str("&gt;"),
            '"' => out.write_str("&quot;"),
            _ => out.write_char(letter),
        })
    }
}

/// JSON with no `<` to end the element that holds it, and no control character for a terminal to obey.
pub(super) fn write_inert_json(out: &mut impl io::Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut Serializer::with_formatter(out, Inert))?)
}

struct Inert;

impl Formatter for Inert {
    fn write_string_fragment<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        mut rest: &str,
    ) -> io::Result<()> {
        while let Some((at, letter)) = rest.char_indices().find(|&(_, c)| c == '<' || c.is_control()) {
            out.write_all(&rest.as_bytes()[..at])?;
            write!(out, "\\u{:04x}", u32::from(letter))?;
            rest = &rest[at + letter.len_utf8()..];
        }
        out.write_all(rest.as_bytes())
    }
}

/// `name` without generic arguments. Rust's `<Type as Trait>::method` becomes `Type::method`.
pub(super) fn without_generics(name: &str) -> Cow<'_, str> {
    if !name.contains('<') {
        return name.into();
    }
    let mut short = String::new();
    // For each open bracket, whether its text is being left out.
    let mut open = Vec::new();
    for (at, letter) in name.char_indices() {
        let (before, rest) = name.split_at(at);
        let is_skipping = open.last() == Some(&true);
        let in_operator = || before.trim_end_matches(['<', '>', '=']).ends_with("operator");
        match letter {
            '<' if !in_operator() => {
                let is_self_type = short.is_empty() && !is_skipping;
                if !is_skipping && short.ends_with("::") {
                    short.truncate(short.len() - 2);
                }
                open.push(!is_self_type);
            }
            '>' if !before.ends_with('-') && !in_operator() && open.pop().is_some() => {}
            ' ' if rest.starts_with(" as ") && !open.is_empty() => {
                *open.last_mut().expect("it is not empty") = true
            }
            _ if !is_skipping => short.push(letter),
            _ => {}
        }
    }
    if open.is_empty() && !short.is_empty() { short.into() } else { name.into() }
}

/// The most telling part of a name in `room` characters. `labels.js` follows the same rule.
pub fn fit<'a>(name: &'a str, room: usize) -> Cow<'a, str> {
    let fits = |text: &str| text.chars().nth(room).is_none();
    if room < 3 {
        return "".into();
    } else if fits(name) {
        return name.into();
    }
    let short = without_generics(name);
    let (mut scope, mut tail) = ("", &*short);
    while !fits(tail) {
        match tail.split_once("::").filter(|(_, rest)| !rest.starts_with('{')) {
            Some(parts) => (scope, tail) = parts,
            None => return clipped(tail, room).into(),
        }
    }
    match room - tail.chars().count() {
        spare @ 7.. if !scope.is_empty() => format!("{}::{tail}", clipped(scope, spare - 2)).into(),
        _ => tail.to_owned().into(),
    }
}

/// The start of `text`, in at most `room` characters.
pub(super) fn clipped(text: &str, room: usize) -> String {
    match text.chars().nth(room) {
        Some(_) => text.chars().take(room - 1).chain(['…']).collect(),
        None => text.into(),
    }
}

/// A command without its program's directory, which would crowd out the rest.
pub(super) fn heading(title: &str) -> &str {
    let program = title.split(' ').next().filter(|program| program.starts_with('/')).unwrap_or_default();
    let rest = &title[program.rfind('/').map_or(0, |slash| slash + 1)..];
    if rest.is_empty() { "Profile" } else { rest }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generic_arguments_are_left_out() {
        for (name, expected) in [
            ("std::vector<int, std::allocator<int> >::push_back", "std::vector::push_back"),
            ("<alloc::vec::Vec<T> as core::ops::Drop>::drop", "alloc::vec::Vec::drop"),
            ("core::ptr::drop_in_place::<Box<dyn Fn() -> u8>>", "core::ptr::drop_in_place"),
            ("Stream<char>::operator<<", "Stream::operator<<"),
            ("Pointer<T>::operator->", "Pointer::operator->"),
            ("a < b", "a < b"),
            ("<lambda>", "lambda"),
        ] {
            assert_eq!(without_generics(name), expected);
        }
    }

    #[test]
    fn a_label_loses_its_path_before_its_name() {
        assert_eq!([12, 8].map(|room| fit("llvm::PassAdaptor::run", room)), ["PassAd…::run", "run"]);
        let fitted =
            [40, 22, 14, 6, 2].map(|room| fit("llvm::Map<int>::find::{closure#0}", room).into_owned());
        assert_eq!(
            fitted,
            ["llvm::Map<int>::find::{closure#0}", "Map::find::{closure#0}", "find::{closur…", "find:…", ""]
        );
    }
}
