//! Resolves parsed events against a machine.

mod breakpoint;
mod catalog;
pub(crate) mod futile;
mod generic;
mod terms;
mod tracepoint;

use std::sync::Arc;

use crate::catalog::vendor::complete_filters;
use crate::catalog::written::Written;
use crate::error::{Error, ErrorKind};
use crate::event::{Encoding, Event, EventGroup, EventList, Generic, Origin, attr_type};
use crate::machine::{Machine, Pmu, PmuKind, Tracefs, family};
use crate::modifiers::Modifiers;
use crate::suggest::nearest;
use crate::syntax::{EventSpec, Selector, Term, parse_list, parse_number};

/// The most events that a list may give, after globs are expanded.
pub const MAX_EVENTS: usize = 16_384;

/// Parses a list such as `{cycles,instructions}:u,sched:sched_*` and encodes it for `machine`.
pub fn resolve(list: &str, machine: &Machine) -> Result<EventList, Error> {
    let groups = parse_list(list)?;
    check_count(groups.iter().map(|group| group.events.len()).sum())?;
    let mut resolved = EventList::default();
    for group in groups {
        let first = resolved.events.len();
        for spec in &group.events {
            let (label, fields) = terms::label_and_fields(spec)?;
            let mut suffixes = spec.suffixes.clone();
            let events = resolve_event(spec, &fields, &mut suffixes, machine)?;
            let mut modifiers = events[0].modifiers;
            for letters in suffixes {
                modifiers.add(letters, spec.text)?;
            }
            if !group.modifiers.is_empty() {
                modifiers.add(group.modifiers, &format!("{{...}}:{}", group.modifiers))?;
            }
            modifiers.check(spec.text)?;
            let sample_terms = terms::add_sampling_terms(spec, &mut modifiers)?;
            for mut event in events {
                event.modifiers = modifiers;
                event.sample_terms.clone_from(&sample_terms);
                if let Some(label) = label {
                    label.clone_into(&mut event.name);
                }
                if event.is_clock() {
                    event.unit = "ns".to_owned();
                }
                for Encoding { entry, pmu, config, .. } in &mut event.encodings {
                    if let (Some(entry), Some(pmu)) =
                        (*entry, pmu.as_ref().filter(|pmu| pmu.kind() == PmuKind::Uncore))
                    {
                        complete_filters(entry, pmu, config);
                    }
                }
                resolved.events.push(event);
            }
            check_count(resolved.events.len())?;
        }
        let events = first..resolved.events.len();
        if group.braced {
            resolved.groups.push(EventGroup { events, braced: true });
        } else {
            resolved
                .groups
                .extend(events.map(|index| EventGroup { events: index..index + 1, braced: false }));
        }
    }
    futile::check(&resolved, machine)?;
    Ok(resolved)
}

fn check_count(events: usize) -> Result<(), Error> {
    if events > MAX_EVENTS {
        return Err(Error::new(ErrorKind::TooLarge, format!("the list has more than {MAX_EVENTS} events")));
    }
    Ok(())
}

/// Leaves in `suffixes` only those that are modifiers. `fields` are the terms that change the encoding.
fn resolve_event(
    spec: &EventSpec<'_>,
    fields: &[Term<'_>],
    suffixes: &mut Vec<&str>,
    machine: &Machine,
) -> Result<Vec<Event>, Error> {
    let text = spec.text;
    match (&spec.selector, fields) {
        (&Selector::BeforeSlash(name), _) => Ok(vec![with_terms(text, name, fields, machine)?]),
        (_, [field, ..]) => Err(terms::inapplicable(text, field)),
        (&Selector::Breakpoint { address, length }, []) => {
            Ok(vec![breakpoint::encode(text, address, length, suffixes)?])
        }
        (&Selector::Name(name), []) => {
            let mut written = Written::new(text, spec.head);
            // libpfm's names for the kernel's own events.
            written
                .prefix
                .take_if(|prefix| ["perf", "perf_raw"].iter().any(|own| own.eq_ignore_ascii_case(prefix)));
            match named_event(written, name, suffixes, machine)? {
                Some(event) => Ok(vec![event]),
                None => tracepoints(written, name, suffixes, machine),
            }
        }
    }
}

/// `PMU/TERMS/` or `EVENT/TERMS/`.
fn with_terms(text: &str, name: &str, fields: &[Term<'_>], machine: &Machine) -> Result<Event, Error> {
    let (pmus, stem) = (terms::find_pmus(name, machine)?, terms::stem(name, fields));
    if !pmus.is_empty() {
        return terms::encode(text, stem, &pmus, fields, machine);
    }
    let event = named_event(Written::new(text, name), name, &mut Vec::new(), machine)?
        .ok_or_else(|| terms::unknown_pmu(name, machine))?;
    let pmus: Vec<Arc<Pmu>> = event.encodings.iter().filter_map(|encoding| encoding.pmu.clone()).collect();
    match fields {
        [] => Ok(event),
        [field, ..] if pmus.is_empty() => Err(terms::inapplicable(text, field)),
        _ => {
            let changed =
                terms::encode(text, stem, &pmus, &[&[Term { name, value: None }], fields].concat(), machine)?;
            Ok(Event { absence: event.absence.or(changed.absence), ..changed })
        }
    }
}

/// The last resort for `name`: a subsystem, with a tracepoint's name in the first suffix.
fn tracepoints(
    written: Written<'_>,
    name: &str,
    suffixes: &mut Vec<&str>,
    machine: &Machine,
) -> Result<Vec<Event>, Error> {
    let text = written.whole;
    if suffixes.is_empty() {
        return Err(unknown_event(written, name, machine));
    }
    let second = suffixes.remove(0);
    let found = tracepoint::encode(text, name, second, machine);
    if found.as_ref().is_ok_and(|events| !events[0].encodings.is_empty()) {
        return found;
    }
    // `cyclez:u` is a misspelt event and `tsc:z` a bad modifier, whether or not tracefs can say so.
    // Nor does a subsystem have a dot or capitals, or a tracepoint a value.
    let is_no_tracepoint = name.contains('.')
        || second.contains('=')
        || (found.is_ok() && name.contains(|c: char| c.is_ascii_uppercase()) && name.contains('_'));
    match Modifiers::default().add(second, text) {
        Err(error) if machine.pmus().iter().any(|pmu| pmu.has_event(name)) => Err(error),
        Err(_) if !is_no_tracepoint && catalog::unknown_mask(written, machine).is_none() => found,
        _ => Err(unknown_event(written, name, machine)),
    }
}

/// Tries each source of names in turn. A source takes the suffixes that belong to its name.
fn named_event(
    written: Written<'_>,
    name: &str,
    suffixes: &mut Vec<&str>,
    machine: &Machine,
) -> Result<Option<Event>, Error> {
    let text = written.whole;
    let in_catalog = |suffixes: &mut Vec<&str>| {
        let event = catalog::encode(written, machine)?;
        // Those after a slash are not the catalog's.
        suffixes.retain(|suffix| {
            event.is_none() || !written.body.as_bytes().as_ptr_range().contains(&suffix.as_ptr())
        });
        Ok(event)
    };
    if written.prefix.is_some() {
        return in_catalog(suffixes);
    }
    let cache_parts = suffixes.iter().take_while(|suffix| generic::is_cache_part(suffix)).count();
    let generic = match &suffixes[..cache_parts] {
        [] => Generic::named(name),
        parts => Generic::named(&[&[name], parts].concat().join("-")),
    };
    if let Some(generic) = generic {
        if catalog::may_shadow(name, generic)
            && let Some(event) = in_catalog(suffixes)?
        {
            return Ok(Some(event));
        }
        suffixes.drain(..cache_parts);
        return Ok(Some(generic_event(text, generic, machine)));
    }
    if let Some(code) = raw_code(name)? {
        return Ok(Some(raw_event(text, code, machine)));
    }
    if let (Ok(attr_type), Some(config)) = (name.parse(), suffixes.first().copied().and_then(parse_number)) {
        let typed_config = suffixes.remove(0);
        return numbered_event(text, attr_type, config, typed_config, machine).map(Some);
    }
    if let Some(event) = catalog::portable(text, name, machine)?
        .map_or_else(|| in_catalog(suffixes), |event| Ok(Some(event)))?
    {
        return Ok(Some(event));
    }
    let mut pmus = machine.core_pmus().to_vec();
    pmus.retain(|pmu| pmu.has_event(name));
    // Scanning every PMU costs more than the rest of start-up, so a likely tracepoint skips it.
    let could_be_modifiers = |letters: &&str| Modifiers::default().add(letters, name).is_ok();
    if pmus.is_empty() && suffixes.first().is_none_or(could_be_modifiers) {
        pmus = machine.pmus();
        pmus.retain(|pmu| pmu.has_event(name));
        machine.every_pmu_named(|other| pmus.iter().any(|pmu| pmu.family() == family(other)))?;
    }
    if pmus.is_empty() {
        return Ok(None);
    }
    terms::encode(text, name.to_ascii_lowercase(), &pmus, &[Term { name, value: None }], machine).map(Some)
}

fn generic_event(text: &str, generic: Generic, machine: &Machine) -> Event {
    let encodings = match generic.attr_type {
        attr_type::SOFTWARE => vec![generic.encoding(None, false)],
        _ => on_every_core(machine, |pmu| generic.encoding(pmu, machine.is_hybrid())),
    };
    Event::new(text, generic.name(), Origin::Generic(generic), encodings)
}

fn raw_event(text: &str, code: u64, machine: &Machine) -> Event {
    let encode = |pmu: Option<&Arc<Pmu>>| {
        let own_type = pmu.filter(|_| machine.is_hybrid()).map(|pmu| pmu.attr_type());
        Encoding::new(pmu.cloned(), own_type.unwrap_or(attr_type::RAW), code)
    };
    Event::new(text, format!("r{code:x}"), Origin::Pmu, on_every_core(machine, encode))
}

/// `TYPE:CONFIG`.
fn numbered_event(
    text: &str,
    attr_type: u32,
    config: u64,
    typed_config: &str,
    machine: &Machine,
) -> Result<Event, Error> {
    match attr_type {
        attr_type::HARDWARE | attr_type::SOFTWARE | attr_type::CACHE if config >> 32 == 0 => {
            Ok(generic_event(text, Generic { attr_type, config }, machine))
        }
        attr_type::RAW if !machine.is_hybrid() => Ok(raw_event(text, config, machine)),
        _ => {
            let pmu =
                machine.pmus().into_iter().find(|pmu| pmu.attr_type() == attr_type).ok_or_else(|| {
                    let message = format!("no PMU on this machine has the type {attr_type} of `{text}`");
                    Error::new(ErrorKind::UnknownName, message)
                })?;
            terms::encode(
                text,
                format!("{attr_type}:{config:#x}"),
                &[pmu],
                &[Term { name: "config", value: Some(typed_config) }],
                machine,
            )
        }
    }
}

/// With no core PMU there is still one encoding, so that the kernel gets to give its answer.
fn on_every_core(machine: &Machine, encode: impl Fn(Option<&Arc<Pmu>>) -> Encoding) -> Vec<Encoding> {
    match machine.core_pmus() {
        [] => vec![encode(None)],
        cores => cores.iter().map(|pmu| encode(Some(pmu))).collect(),
    }
}

/// Parses `r1a8` or `r0x1a8`.
fn raw_code(name: &str) -> Result<Option<u64>, Error> {
    let Some(digits) = name.strip_prefix(['r', 'R']) else { return Ok(None) };
    let digits = digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")).unwrap_or(digits);
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Ok(None);
    }
    let too_wide =
        |_| Error::new(ErrorKind::BadValue, format!("the raw code `{name}` is wider than 64 bits"));
    u64::from_str_radix(digits, 16).map(Some).map_err(too_wide)
}

fn unknown_event(written: Written<'_>, name: &str, machine: &Machine) -> Error {
    if let Some(error) = catalog::unknown_mask(written, machine) {
        return error;
    }
    let error = Error::new(ErrorKind::UnknownName, format!("unknown event `{name}`"));
    let lower = name.to_ascii_lowercase();
    if ["duration_time", "user_time", "system_time"].contains(&lower.as_str()) {
        return error.help("`pmuon stat` gives elapsed, user and system time without being asked");
    }
    if lower.starts_with("papi_") {
        return error.help("pmuon has no PAPI presets; `pmuon list` shows its generic and portable events, such as `instructions`");
    }
    let mut known = generic::names();
    // The constants are long, and would crowd out the usual names.
    let typed_constant = lower.starts_with("perf");
    known.retain(|known| known.starts_with("PERF_") == typed_constant);
    known.extend(machine.pmus().iter().flat_map(|pmu| pmu.events().iter().cloned()));
    known.extend(catalog::known_names(machine).map(str::to_owned));
    let mut suggestions = nearest(name, known);
    if let (true, Ok(tracefs)) = (suggestions.is_empty(), Tracefs::find(machine)) {
        suggestions = nearest(name, tracefs.names());
    }
    machine.catalog_advice().into_iter().fold(error.suggest(suggestions), Error::help)
}
