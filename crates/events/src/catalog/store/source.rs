//! The text form of tables. The build script shares this file.
//!
//! ```text
//! @format 1
//! @model NAME PROPERTY=VALUE…
//! @table NAME PROPERTY=VALUE…
//! EVENT KEY=NUMBER… FLAG… PROPERTY=VALUE…<tab>description<tab>formula
//!  UNIT_MASK the same, after a leading space
//! ```

use std::fmt;

use super::schema::{Flag, Key, MAX_NAME, SectionKind};

/// Users keep added catalogs in this form, so every later release has to read it.
pub const FORMAT: &str = "@format 1";

#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub kind: SectionKind,
    pub name: String,
    /// `NAME=VALUE` words. A name may repeat.
    pub properties: String,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub name: String,
    pub fields: Vec<(Key, u64)>,
    pub flags: u32,
    pub properties: String,
    pub description: String,
    pub formula: String,
    pub masks: Vec<Entry>,
}

/// Adds `word` to a list of words.
pub fn add_word(words: &mut String, word: impl fmt::Display) {
    *words += &format!("{}{word}", if words.is_empty() { "" } else { " " });
}

pub fn parse(text: &str) -> Result<Vec<Section>, String> {
    let is_content = |(_, line): &(usize, &str)| !line.trim().is_empty() && !line.starts_with('#');
    let mut lines = text.lines().enumerate().filter(is_content);
    if lines.next().is_none_or(|(_, first)| first.trim_end() != FORMAT) {
        return Err(format!("it does not start with `{FORMAT}`; a later release may have written it"));
    }
    let mut sections = Vec::new();
    for (index, line) in lines {
        add_line(&mut sections, line).map_err(|problem| format!("line {}: {problem}", index + 1))?;
    }
    Ok(sections)
}

fn add_line(sections: &mut Vec<Section>, line: &str) -> Result<(), String> {
    if let Some(heading) = line.strip_prefix('@') {
        let mut words = heading.trim_end().splitn(3, ' ');
        let (word, name) = (words.next().unwrap_or_default(), words.next().ok_or("the section has no name")?);
        let (kind, _) = SectionKind::ALL
            .into_iter()
            .find(|(_, known)| *known == word)
            .ok_or("unknown kind of section")?;
        let properties = words.next().unwrap_or_default().to_owned();
        sections.push(Section { kind, name: name.to_owned(), properties, entries: Vec::new() });
        return Ok(());
    }
    let entries = &mut sections.last_mut().ok_or("there is no section yet")?.entries;
    match line.strip_prefix(' ') {
        Some(mask) => entries.last_mut().ok_or("there is no event yet")?.masks.push(parse_entry(mask)?),
        None => entries.push(parse_entry(line)?),
    }
    Ok(())
}

fn parse_entry(line: &str) -> Result<Entry, String> {
    let mut columns = line.splitn(3, '\t');
    let mut words = columns.next().unwrap_or_default().split_ascii_whitespace();
    let name = words.next().filter(|name| name.len() <= MAX_NAME).ok_or("the name is missing or too long")?;
    let [description, formula] = [(); 2].map(|()| columns.next().unwrap_or_default().to_owned());
    let mut entry = Entry { name: name.to_owned(), description, formula, ..Entry::default() };
    for word in words {
        match word.split_once('=').map(|(key, value)| (Key::named(key), value)) {
            Some((Some(key), value)) => entry
                .fields
                .push((key, parse_number(value).ok_or_else(|| format!("bad number in `{word}`"))?)),
            Some((None, _)) => add_word(&mut entry.properties, word),
            None => entry.flags |= Flag::named(word).ok_or_else(|| format!("unknown flag `{word}`"))?.bit(),
        }
    }
    Ok(entry)
}

/// Parses a decimal or `0x` number.
#[inline]
pub fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Parses what a count is multiplied by.
pub fn parse_scale(text: &str) -> Option<f64> {
    text.parse().ok().filter(|&scale: &f64| scale.is_normal() && scale > 0.0)
}

/// Prints a number as the tables and canonical names do.
pub struct Number(pub u64);

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 < 10 { write!(f, "{}", self.0) } else { write!(f, "{:#x}", self.0) }
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading =
            format!("@{} {} {}", SectionKind::ALL[self.kind as usize].1, self.name, self.properties);
        writeln!(f, "{}", heading.trim_end())?;
        for entry in &self.entries {
            writeln!(f, "{entry}")?;
            entry.masks.iter().try_for_each(|mask| writeln!(f, " {mask}"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.fields.iter().try_for_each(|&(key, value)| write!(f, " {}={}", key.word(), Number(value)))?;
        let flags = Flag::ALL.iter().filter(|flag| self.flags & flag.bit() != 0);
        flags.into_iter().try_for_each(|flag| write!(f, " {}", flag.word()))?;
        write!(f, "{}{}", if self.properties.is_empty() { "" } else { " " }, self.more_text())
    }
}

/// The values that a list of `NAME=VALUE` words gives to `name`.
#[inline]
pub fn values<'p>(properties: &'p str, name: &str) -> impl Iterator<Item = &'p str> {
    properties.split(' ').filter_map(move |word| word.strip_prefix(name)?.strip_prefix('='))
}

impl Section {
    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        values(&self.properties, name)
    }
}

impl Entry {
    pub fn more_text(&self) -> String {
        format!("{}\t{}\t{}", self.properties, self.description, self.formula).trim_end().to_owned()
    }
}
