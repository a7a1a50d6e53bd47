//! `pmu/term=value,alias/`, encoded by the PMU's sysfs description.

use std::sync::Arc;

use glob::Pattern;

use super::{catalog, raw_code};
use crate::catalog::store::source::Number;
use crate::error::{Error, ErrorKind};
use crate::event::{Encoding, Event, Generic, Origin, attr_type};
use crate::machine::{ANY_CASE, Alias, Format, Machine, Pmu, PmuKind, family};
use crate::modifiers::Modifiers;
use crate::sampling::BranchFilter;
use crate::suggest::nearest;
use crate::syntax::{EventSpec, Term, parse_number, parse_terms, written_value};

/// perf's terms that say how to sample, and so leave the encoding as it is.
const SAMPLING_TERMS: [&str; 7] =
    ["period", "freq", "time", "call-graph", "stack-size", "max-stack", "branch_type"];

/// The value of the `name=` term, and the terms that choose or change the encoding.
pub(super) fn label_and_fields<'a>(spec: &EventSpec<'a>) -> Result<(Option<&'a str>, Vec<Term<'a>>), Error> {
    let (mut label, mut fields) = (None, Vec::new());
    for (position, term) in spec.terms.iter().enumerate() {
        let refuse =
            |what| Err(Error::new(ErrorKind::BadValue, format!("`{}` in `{}` {what}", term.name, spec.text)));
        match (term.name.to_ascii_lowercase().as_str(), term.value) {
            _ if is_among(term, &spec.terms[..position]) => return refuse("is given twice"),
            ("name" | "branch_type", None | Some("")) => return refuse("needs a value"),
            ("name", value) => label = value,
            ("call-graph" | "branch_type", _) => {}
            (name, value) if SAMPLING_TERMS.contains(&name) => {
                if value.and_then(parse_number).is_none() {
                    return refuse("needs a decimal or 0x number");
                }
            }
            _ => fields.push(*term),
        }
    }
    Ok((label, fields))
}

/// Keeps for samplers what [`label_and_fields`] has checked and passed over. Gives the terms that no
/// modifier spells, in a standard form.
pub(super) fn add_sampling_terms(spec: &EventSpec<'_>, modifiers: &mut Modifiers) -> Result<String, Error> {
    let mut spelt = Vec::new();
    for name in SAMPLING_TERMS {
        let Some(term) = spec.terms.iter().find(|term| name.eq_ignore_ascii_case(term.name)) else {
            continue;
        };
        let number = term.value.and_then(parse_number);
        if modifiers.set_rate(name, number.unwrap_or(0)) {
            continue;
        }
        modifiers.own_sample_fields |= name != "branch_type";
        spelt.push(match (term.value, number) {
            (Some(words), _) if name == "branch_type" => {
                let filter = if words.eq_ignore_ascii_case("no") { None } else { Some(words.parse()?) };
                modifiers.branches = filter.or(Some(BranchFilter::NONE));
                format!("{name}={}", filter.map_or("no".to_owned(), |it| it.to_string().replace(',', "+")))
            }
            (_, Some(number)) => format!("{name}={number}"),
            (Some(text), None) => format!("{name}={}", written_value(&text.to_ascii_lowercase())),
            (None, None) => name.to_owned(),
        });
    }
    Ok(spelt.join(","))
}

/// The PMUs that `typed` names: one, every unit of a family, or the matches of a glob.
pub(super) fn find_pmus(typed: &str, machine: &Machine) -> Result<Vec<Arc<Pmu>>, Error> {
    let pmus = machine.every_pmu_named(|name| name.eq_ignore_ascii_case(typed))?;
    let (true, Ok(glob)) = (pmus.is_empty(), Pattern::new(typed)) else { return Ok(pmus) };
    let matches = |name: &str| {
        glob.matches_with(name, ANY_CASE)
            || name.strip_prefix("uncore_").is_some_and(|short| glob.matches_with(short, ANY_CASE))
    };
    machine.every_pmu_named(|name| matches(name) || matches(family(name)))
}

/// Encodes `terms` on each of `pmus` that knows them.
pub(super) fn encode(
    text: &str,
    stem: String,
    pmus: &[Arc<Pmu>],
    terms: &[Term<'_>],
    machine: &Machine,
) -> Result<Event, Error> {
    let mut parts = Vec::new();
    let mut unknown = None;
    for pmu in pmus {
        match encode_on(text, pmu, terms, machine) {
            Ok(part) => parts.push((pmu.as_ref(), part)),
            Err(error) if matches!(error.kind(), ErrorKind::UnknownName | ErrorKind::Attribute) => {
                unknown = unknown.or(Some(error))
            }
            Err(error) => return Err(error),
        }
    }
    let adds_up = |pair: &[(&Pmu, Event)]| {
        let ((pmu, event), (next_pmu, next)) = (&pair[0], &pair[1]);
        are_alike(pmu, next_pmu) && (event.scale, &event.unit) == (next.scale, &next.unit)
    };
    if !parts.windows(2).all(adds_up) {
        return Err(Error::new(
            ErrorKind::BadValue,
            format!("`{text}` means different things on different PMUs"),
        )
        .help(format!(
            "write PMU/EVENT/ with one of: {}",
            families(parts.iter().map(|(pmu, _)| pmu.name())).join(", ")
        )));
    }
    let whole = parts.into_iter().map(|(_, part)| part).reduce(|mut whole, part| {
        whole.encodings.extend(part.encodings);
        whole.absence = whole.absence.or(part.absence);
        whole
    });
    whole
        .map(|whole| Event { stem, ..whole })
        .ok_or_else(|| unknown.expect("there is a PMU, which gave a part or an error"))
}

/// `NAME/TERMS/` in lower case, with the terms in order and their numbers in one form.
pub(super) fn stem(name: &str, terms: &[Term<'_>]) -> String {
    let spelt = |term: &Term<'_>| match term.value {
        Some(value) => (
            true,
            format!(
                "{}={}",
                term.name,
                parse_number(value).map_or(value.to_owned(), |number| Number(number).to_string())
            ),
        ),
        None => (false, term.name.to_owned()),
    };
    let mut terms: Vec<(bool, String)> =
        terms.iter().map(spelt).map(|(has_value, text)| (has_value, text.to_ascii_lowercase())).collect();
    terms.sort_by_key(|(has_value, text)| {
        (*has_value, !text.starts_with("event="), !text.starts_with("umask="), text.clone())
    });
    format!(
        "{}/{}/",
        name.to_ascii_lowercase(),
        terms.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(",")
    )
}

/// Whether two PMUs are core types, or units whose names differ only in numbers.
fn are_alike(a: &Pmu, b: &Pmu) -> bool {
    let is_letter = |c: &char| !c.is_ascii_digit();
    (a.kind(), b.kind()) == (PmuKind::Core, PmuKind::Core)
        || a.family().chars().filter(is_letter).eq(b.family().chars().filter(is_letter))
}

fn encode_on(text: &str, pmu: &Arc<Pmu>, terms: &[Term<'_>], machine: &Machine) -> Result<Event, Error> {
    let (mut chosen, mut fields) = (None, Vec::new());
    for term in terms {
        let name = match (pmu.format(term.name)?, term.value) {
            // perf also takes an alias as `event=ALIAS` and as `ALIAS=1`.
            (_, Some(alias)) if term.name.eq_ignore_ascii_case("event") && pmu.has_event(alias) => alias,
            (Some(format), _) => {
                fields.push((format, field_value(term, format, pmu)?));
                continue;
            }
            (None, None | Some("1")) => term.name,
            (None, Some(_)) if pmu.has_event(term.name) => {
                let message = format!("`{}` in `{text}` is an event, and takes no value", term.name);
                return Err(Error::new(ErrorKind::BadValue, message));
            }
            (None, Some(_)) => return Err(unknown_term(term.name, pmu, machine)),
        };
        if let Some((first, _)) = chosen.replace((name, select(text, name, pmu, machine)?)) {
            let message = format!("`{text}` names two events, `{first}` and `{name}`");
            return Err(Error::new(ErrorKind::BadValue, message));
        }
    }
    let mut event = Event::new(text, String::new(), Origin::Pmu, Vec::new());
    let mut encoding = Encoding::new(Some(pmu.clone()), pmu.attr_type(), 0);
    let generic = chosen.as_ref().filter(|_| fields.is_empty()).and_then(|(name, _)| core_generic(name, pmu));
    match chosen {
        None => {}
        Some((_, Selection::Raw(code))) => encoding.config[0] = code,
        Some((name, Selection::Alias(alias))) => {
            encoding.config = alias_config(text, name, &alias, pmu, terms)?;
            (event.scale, event.unit, event.snapshot) = (alias.scale, alias.unit, alias.snapshot);
        }
        Some((_, Selection::Catalog(mut known))) => {
            encoding = known.encodings.remove(0);
            event = *known;
        }
        Some((_, Selection::Generic(generic))) if fields.is_empty() => {
            // Without its type, the kernel would hand the event to whichever core PMU is online.
            let is_the_only_core = matches!(machine.core_pmus(), [only] if Arc::ptr_eq(only, pmu));
            encoding = generic.encoding(Some(pmu), !is_the_only_core);
        }
        Some((name, Selection::Generic(_))) => {
            let message =
                format!("the generic event `{name}` has no code on `{}` for terms to change", pmu.name());
            return Err(Error::new(ErrorKind::BadValue, message).help("write its code as event=N"));
        }
    }
    // Terms that are written out override those of an alias, but not each other.
    fields.iter().for_each(|(format, _)| format.clear(&mut encoding.config));
    fields.iter().for_each(|(format, value)| format.merge(*value, &mut encoding.config));
    event.origin = match (generic, pmu.attr_type()) {
        (Some(generic), _) => Origin::Generic(generic),
        (_, attr_type @ attr_type::SOFTWARE) => {
            Origin::Generic(Generic { attr_type, config: encoding.config[0] })
        }
        (_, attr_type::TRACEPOINT) => Origin::Tracepoint { subsystem: String::new() },
        _ => event.origin,
    };
    event.encodings.push(encoding);
    Ok(event)
}

/// What a bare word between a PMU's slashes can be, other than a flag.
enum Selection {
    Alias(Alias),
    Generic(Generic),
    Catalog(Box<Event>),
    Raw(u64),
}

fn select(text: &str, name: &str, pmu: &Arc<Pmu>, machine: &Machine) -> Result<Selection, Error> {
    let generic = core_generic(name, pmu);
    // Fields such as `cmask` need the event's real code, which sysfs may have under another name.
    let synonym = generic
        .filter(|_| !pmu.has_event(name))
        .and_then(|generic| pmu.events().iter().find(|alias| Generic::named(alias) == Some(generic)));
    match (pmu.alias(synonym.map_or(name, String::as_str))?, generic) {
        (Some(alias), _) => Ok(Selection::Alias(alias)),
        (None, Some(generic)) if !catalog::may_shadow(name, generic) => Ok(Selection::Generic(generic)),
        (None, generic) => match (raw_code(name)?, catalog::on_pmu(text, name, pmu, machine)?) {
            (Some(code), _) => Ok(Selection::Raw(code)),
            (None, Some(event)) => Ok(Selection::Catalog(Box::new(event))),
            (None, None) => generic.map(Selection::Generic).ok_or_else(|| {
                catalog::unknown_on_pmu(text, name, pmu, machine)
                    .unwrap_or_else(|| unknown_term(name, pmu, machine))
            }),
        },
    }
}

fn core_generic(name: &str, pmu: &Pmu) -> Option<Generic> {
    Generic::named(name)
        .filter(|generic| generic.attr_type != attr_type::SOFTWARE && pmu.kind() == PmuKind::Core)
}

/// The bits that `alias` sets. A term whose value it gives as `?` has to be among `written`.
fn alias_config(
    text: &str,
    name: &str,
    alias: &Alias,
    pmu: &Pmu,
    written: &[Term<'_>],
) -> Result<[u64; 5], Error> {
    let unreadable = || Error::unreadable(&alias.path).help(format!("it holds: {}", alias.terms));
    let mut config = [0; 5];
    let mut missing = Vec::new();
    for term in parse_terms(&alias.terms).map_err(|_| unreadable())? {
        if term.value == Some("?") {
            missing.extend((!is_among(&term, written)).then_some(term.name));
        } else if !SAMPLING_TERMS.contains(&term.name) {
            let format = pmu.format(term.name)?.ok_or_else(unreadable)?;
            format.merge(field_value(&term, format, pmu).map_err(|_| unreadable())?, &mut config);
        }
    }
    if !missing.is_empty() {
        let message = format!("`{text}` needs a value for `{}`", missing.join("` and `"));
        let help = format!("write {}/{name},{}=N/", pmu.name(), missing.join("=N,"));
        return Err(Error::new(ErrorKind::BadValue, message).help(help));
    }
    Ok(config)
}

fn field_value(term: &Term<'_>, format: Format, pmu: &Pmu) -> Result<u64, Error> {
    let (typed, largest) = (term.value.unwrap_or("1"), format.largest_value());
    parse_number(typed).filter(|&value| value <= largest).ok_or_else(|| {
        let message = format!("`{}={typed}` does not fit PMU `{}`", term.name, pmu.name());
        Error::new(ErrorKind::BadValue, message)
            .help(format!("`{}` takes a decimal or 0x number up to {largest:#x}", term.name))
    })
}

fn is_among(term: &Term<'_>, terms: &[Term<'_>]) -> bool {
    terms.iter().any(|other| other.name.eq_ignore_ascii_case(term.name))
}

fn families<'a>(pmu_names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut families: Vec<&str> = pmu_names.map(family).collect();
    families.dedup();
    families
}

pub(super) fn unknown_pmu(typed: &str, machine: &Machine) -> Error {
    let families = families(machine.pmu_names());
    let help = match families[..] {
        [] => "its sysfs lists no PMU at all".to_owned(),
        _ => format!("PMUs here: {}", families.join(", ")),
    };
    Error::new(ErrorKind::UnknownName, format!("this machine has no PMU called `{typed}`"))
        .suggest(nearest(typed, &families))
        .help(help)
}

/// The error for a field on an event that no sysfs PMU describes.
pub(super) fn inapplicable(text: &str, field: &Term<'_>) -> Error {
    Error::new(ErrorKind::UnknownName, format!("`{text}` cannot take the term `{}`", field.name)).help(
        format!("without a PMU in sysfs to define more, the terms are: name, {}", SAMPLING_TERMS.join(", ")),
    )
}

fn unknown_term(name: &str, pmu: &Pmu, machine: &Machine) -> Error {
    let terms: Vec<&str> =
        pmu.terms().iter().map(String::as_str).chain(["config", "config1", "config2", "name"]).collect();
    let known = pmu.events().iter().map(String::as_str).chain(terms.iter().copied());
    let known = known.chain(
        machine
            .unit_of(pmu)
            .into_iter()
            .flat_map(|(_, unit)| unit.known_names())
            .map(|name| -> &str { name }),
    );
    Error::new(ErrorKind::UnknownName, format!("PMU `{}` has no event or term `{name}`", pmu.name()))
        .suggest(nearest(name, known))
        .help(format!("its terms: {}", terms.join(", ")))
}
