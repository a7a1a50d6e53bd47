//! Looks up the words and phrases of the texts in `data`.
//!
//! ```text
//! # A comment.
//! word other_word a_phrase.with_a_unit_mask = what each of them means
//! port# = the meaning of `port0`, `port1` and so on, which the number follows
//! words that mean what they say, in the CASE to show
//! ```

use std::hash::{Hash, Hasher};

use foldhash::{HashMap, HashMapExt};

/// A little under the texts' average, so that the map need not grow.
const BYTES_PER_WORD: usize = 16;

/// Whether `byte` comes between an event and a unit mask, or between two of those.
pub(super) fn is_mask_separator(byte: u8) -> bool {
    matches!(byte, b'.' | b':')
}

fn is_separator(byte: u8) -> bool {
    matches!(byte, b'_' | b'-') || is_mask_separator(byte)
}

/// Where the word that starts at `start` ends.
fn word_end(name: &str, start: usize) -> usize {
    name.as_bytes()[start..].iter().position(|&byte| is_separator(byte)).map_or(name.len(), |end| start + end)
}

/// Text that ignores letter case, and takes `:` for `.`.
#[derive(Eq)]
struct Folded<'a>(&'a str);

impl Folded<'_> {
    fn fold(bytes: &[u8]) -> impl Iterator<Item = u8> {
        bytes.iter().map(|&byte| if byte == b':' { b'.' } else { byte.to_ascii_lowercase() })
    }
}

impl PartialEq for Folded<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && Self::fold(self.0.as_bytes()).eq(Self::fold(other.0.as_bytes()))
    }
}

impl Hash for Folded<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let word = |chunk| Folded::fold(chunk).fold(0, |word, byte| word << 8 | u64::from(byte));
        self.0.as_bytes().chunks(8).for_each(|chunk| state.write_u64(word(chunk)));
    }
}

#[derive(Default)]
struct Senses {
    plain: Option<&'static str>,
    numbered: Option<&'static str>,
    starts_phrase: bool,
}

/// A word or phrase of a name.
pub(super) struct Piece<'a> {
    pub written: &'a str,
    pub meaning: Option<&'a str>,
    /// The digits that end it, where `meaning` leaves them out.
    pub number: &'a str,
}

pub(super) struct Dictionary(HashMap<Folded<'static>, Senses>);

/// Each word or phrase of `text`, with its meaning.
fn definitions(text: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    text.split('\n').filter(|line| !line.starts_with('#')).flat_map(|line| {
        let (keys, meaning) =
            line.split_once('=').map_or((line, None), |(keys, rest)| (keys, Some(rest.trim_ascii())));
        keys.split_ascii_whitespace()
            .map(move |key| (key, meaning.unwrap_or_else(|| key.trim_end_matches('#'))))
    })
}

impl Dictionary {
    /// Later texts override earlier ones.
    pub fn new(texts: &[&'static str]) -> Self {
        let size = texts.iter().map(|text| text.len()).sum::<usize>() / BYTES_PER_WORD;
        let mut map: HashMap<_, Senses> = HashMap::with_capacity(size);
        for (key, meaning) in texts.iter().copied().flat_map(definitions) {
            match key.strip_suffix('#') {
                Some(stem) => map.entry(Folded(stem)).or_default().numbered = Some(meaning),
                None => map.entry(Folded(key)).or_default().plain = Some(meaning),
            }
            for (end, _) in key.bytes().enumerate().rev().filter(|&(_, byte)| is_separator(byte)) {
                if std::mem::replace(&mut map.entry(Folded(&key[..end])).or_default().starts_phrase, true) {
                    break;
                }
            }
        }
        Self(map)
    }

    fn senses<'a>(&'a self, key: &'a str) -> Option<&'a Senses> {
        let map: &HashMap<Folded<'a>, _> = &self.0;
        map.get(&Folded(key))
    }

    /// The meaning of the whole of `name`.
    pub fn get(&self, name: &str) -> Option<&'static str> {
        self.senses(name)?.plain
    }

    /// Cuts `name` into the longest known phrases. Each comes with the separator after it, if any.
    pub fn pieces<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (Piece<'a>, Option<u8>)> {
        let mut rest = Some(name);
        std::iter::from_fn(move || {
            let text = rest?;
            let piece = self.first_piece(text);
            let end = piece.written.len();
            rest = text.get(end + 1..);
            Some((piece, text.as_bytes().get(end).copied()))
        })
    }

    fn first_piece<'a>(&'a self, name: &'a str) -> Piece<'a> {
        let mut end = word_end(name, 0);
        let (word, mut longest) = (&name[..end], None);
        while let Some(senses) = self.senses(&name[..end]) {
            if senses.plain.is_some() {
                longest = Some(Piece { written: &name[..end], meaning: senses.plain, number: "" });
            }
            if !senses.starts_phrase || end == name.len() {
                break;
            }
            end = word_end(name, end + 1);
        }
        longest.unwrap_or_else(|| self.numbered(word))
    }

    fn numbered<'a>(&'a self, word: &'a str) -> Piece<'a> {
        let (stem, number) = word.split_at(word.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let meaning = match (stem, number) {
            ("", _) => Some(""),
            (_, "") => None,
            _ => self.senses(stem).and_then(|senses| senses.numbered),
        };
        Piece { written: word, meaning, number: if meaning.is_some() { number } else { "" } }
    }
}
