//! Encodes events by the vendor's names, which stand for a PMU's terms.

use super::native::Native;
use super::store::schema::{Flag, Key, NameKey};
use super::store::{Entry, Table};
use super::written::{Part, Written};
use crate::error::{Error, ErrorKind};
use crate::machine::{Format, Pmu, PmuKind};
use crate::modifiers::Modifiers;
use crate::suggest::nearest;

/// Finds the longest start of `body` that ends at a colon and names an event. Gives the rest too.
pub(super) fn find_start<'a>(table: &Table, body: &'a str, key: &NameKey) -> Option<(usize, &'a str)> {
    let mut key = key.clone();
    let mut colons = body.bytes().enumerate().rev().filter(|&(_, byte)| byte == b':');
    colons.find_map(|(colon, _)| {
        key.truncate(colon);
        table
            .find(&key, key.hash())
            .filter(|_| key.as_bytes().len() == colon)
            .map(|position| (position, &body[colon..]))
    })
}

/// Gives `native` the table's terms.
#[inline]
pub(crate) fn encode(native: &mut Native<'_>, pmu: &Pmu) -> Result<(), Error> {
    for (key, value) in native.entry().fields() {
        match key {
            Key::Counters => native.counters = Some(value),
            _ if key > Key::Counters => {}
            _ => match pmu.format_of(key)?.filter(|format| value <= format.largest_value()) {
                Some(format) => format.merge(value, &mut native.config),
                None => native.lacking = Some(key),
            },
        }
    }
    Ok(())
}

/// Makes an uncore event's filters take effect. This comes last, as a written filter is whole.
pub(crate) fn complete_filters(entry: Entry, pmu: &Pmu, config: &mut [u64; 5]) {
    const EVERY_REQUEST: u64 = 0x3b << 32;
    // A request filter that is left clear passes nothing.
    if entry.has(Flag::MatchesRequests) && config[1] >> 32 == 0 {
        config[1] |= EVERY_REQUEST;
    }
    // A thread filter is ignored without its switch.
    let field = |key| pmu.format_of(key).ok().flatten();
    if config[1] != 0 && field(Key::FilterThread).is_some_and(|thread| thread.is_set_in(config)) {
        field(Key::ThreadFilterOn).iter().for_each(|switch| switch.merge(1, config));
    }
}

/// Applies `rest`, which follows the name. Stops at a part that it does not know, and gives that.
#[inline]
pub(super) fn apply<'a>(
    native: &mut Native<'a>,
    written: &Written<'a>,
    rest: &'a str,
    pmu: &Pmu,
) -> Result<Option<Part<'a>>, Error> {
    // This settles what a lone `e` or `I` means.
    let name = &written.body[..written.body.len() - rest.len()];
    let is_libpfm_style =
        written.prefix.is_some() || rest.as_bytes().contains(&b'=') || name.as_bytes().contains(&b':');
    let has_any_thread = || pmu.format_of(Key::AnyThread).is_ok_and(|format| format.is_some());
    for part in Part::all(rest) {
        if part.value.is_none()
            && !(part.is("any") && name.contains('.') && has_any_thread())
            && !matches!(part.name, "u" | "k")
            && merge_sibling(native, written, part, pmu)?
        {
            continue;
        }
        let known = term_for(part, pmu).filter(|_| is_libpfm_style || part.text != "I");
        match (known, known.map_or(Ok(None), |key| pmu.format_of(key))?) {
            (Some(Key::Edge), Some(_)) if part.text.len() == 1 && !is_libpfm_style => {
                let message = "a lone `e` is an edge to libpfm, and exclusive use of the PMU to perf";
                return Err(written
                    .error(ErrorKind::Syntax, part.text, message)
                    .help("fix: write `edge` or `excl`"));
            }
            (Some(key), Some(format)) if suits(key, native) => {
                set(native, written, part, key.word(), format)?
            }
            // libpfm's qualified names spell out every attribute, also those that a CPU lacks.
            (Some(_), _) if part.number() == Some(0) => {}
            _ if native.modifiers.take(part) => {}
            (None, _) => match pmu.format(part.name)? {
                Some(format) => set(native, written, part, part.name, format)?,
                None => return Ok(Some(part)),
            },
            _ => return Ok(Some(part)),
        }
    }
    Ok(None)
}

/// The term that libpfm, perf or the vendor means by `part`.
#[inline]
fn term_for(part: Part<'_>, pmu: &Pmu) -> Option<Key> {
    const SYNONYMS: [(&str, Key); 15] = [
        ("c", Key::Cmask),
        ("e", Key::Edge),
        ("i", Key::Invert),
        ("t", Key::AnyThread),
        ("cmask", Key::Cmask),
        ("thresh", Key::Cmask),
        ("edge", Key::Edge),
        ("inv", Key::Invert),
        ("invert", Key::Invert),
        ("any", Key::AnyThread),
        ("intx", Key::InTransaction),
        ("intxcp", Key::Checkpointed),
        ("ldlat", Key::LoadLatency),
        ("frontend", Key::Frontend),
        ("offcore_rsp", Key::Offcore),
    ];
    match SYNONYMS.iter().find(|(name, _)| part.is(name))?.1 {
        Key::AnyThread if pmu.kind() != PmuKind::Core => Some(Key::Cmask),
        key => Some(key),
    }
}

/// The kernel ignores `config1` on events that have no second register.
fn suits(key: Key, native: &Native<'_>) -> bool {
    let entry = native.entry();
    let is_bare_offcore = || key == Key::Offcore && entry.is_called(b"OFFCORE_RESPONSE");
    !matches!(key, Key::Offcore | Key::LoadLatency | Key::Frontend)
        || entry.get(key).is_some()
        || is_bare_offcore()
}

fn set<'a>(
    native: &mut Native<'a>,
    written: &Written<'a>,
    part: Part<'a>,
    name: &'a str,
    format: Format,
) -> Result<(), Error> {
    let value = written.value(part, format.largest_value() == 1, format.largest_value())?;
    if let Some((_, earlier)) = native.settings.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        return if *earlier == value { Ok(()) } else { Err(written.twice(part.text, name)) };
    }
    replace(native, name, value, format)
        .ok_or_else(|| written.error(ErrorKind::TooLarge, part.text, "the event has too many attributes"))
}

fn family(native: &Native<'_>) -> &'static str {
    let name = native.entry().name();
    name.split_once('.').map_or(name, |(family, _)| family)
}

/// Takes `part` as a further unit mask, if the event's family has one of that name.
fn merge_sibling<'a>(
    native: &mut Native<'a>,
    written: &Written<'a>,
    part: Part<'a>,
    pmu: &Pmu,
) -> Result<bool, Error> {
    let mut key = NameKey::new(family(native));
    key.push(".");
    key.push(part.name);
    let Some(position) = native.table.find(&key, key.hash()) else { return Ok(false) };
    if position == native.position || native.masks.contains(&(position as u16)) {
        return Ok(true);
    }
    // The tables do not say which unit masks are sets of bits, and which are numbered choices.
    let (first, other) = (native.entry(), native.table.entry(position));
    let rest =
        |entry: super::Entry| entry.fields().filter(|&(key, _)| !matches!(key, Key::Umask | Key::Counters));
    let bit = |entry: super::Entry| entry.get(Key::Umask).filter(|umask| umask.is_power_of_two());
    let mergeable = rest(first).eq(rest(other)) && first.get(Key::Event).is_some() && !native.masks.is_full();
    let (Some(_), Some(umask), Some(format), true) =
        (bit(first), bit(other), pmu.format_of(Key::Umask)?, mergeable)
    else {
        let message = format!("`{}` cannot be combined with `{}`", other.name(), first.name());
        return Err(written
            .error(ErrorKind::Combination, part.text, message)
            .help("fix: count them as two events"));
    };
    format.merge(umask, &mut native.config);
    native.counters = native.counters.zip(other.get(Key::Counters)).map(|(a, b)| a & b);
    native.masks.insert(native.masks.partition_point(|&mask| usize::from(mask) < position), position as u16);
    Ok(true)
}

/// The unit masks that the vendor's names give to the events called `family`.
pub(super) fn masks_of(table: Table, family: &str) -> impl Iterator<Item = &'static str> {
    let names = table.events().filter_map(move |position| table.entry(position).name().split_once('.'));
    names.filter(move |(own, _)| own.eq_ignore_ascii_case(family)).map(|(_, mask)| mask)
}

#[cold]
pub(super) fn unknown_part(native: &Native<'_>, written: &Written<'_>, part: Part<'_>, pmu: &Pmu) -> Error {
    let applies = |term: &&str| Key::named(term).is_none_or(|key| suits(key, native));
    let terms: Vec<&str> = pmu.terms().iter().map(String::as_str).filter(applies).collect();
    let known = masks_of(*native.table, family(native)).collect::<Vec<_>>().into_iter().chain(terms.clone());
    let message = format!("`{}` has no unit mask or attribute `{}`", native.entry().name(), part.name);
    let help = format!("attributes: {}\n  {}", terms.join(", "), Modifiers::HELP);
    written.error(ErrorKind::Attribute, part.name, message).suggest(nearest(part.name, known)).help(help)
}

/// Applies an attribute that libpfm's tables have taken. `None` if it means nothing to the vendor's.
pub(super) fn carry_over<'a>(native: &mut Native<'a>, name: &str, value: u64, pmu: &Pmu) -> Option<()> {
    let key = term_for(Part::new(name), pmu).filter(|&key| suits(key, native))?;
    replace(
        native,
        key.word(),
        value,
        pmu.format_of(key).ok()?.filter(|format| value <= format.largest_value())?,
    )
}

/// `None` if there is no room to note it.
fn replace<'a>(native: &mut Native<'a>, name: &'a str, value: u64, format: Format) -> Option<()> {
    let before = native.config;
    format.clear(&mut native.config);
    format.merge(value, &mut native.config);
    if native.config == before { Some(()) } else { native.settings.try_push((name, value)).ok() }
}
