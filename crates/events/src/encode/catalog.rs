//! Puts the catalog's events on a machine's PMUs.

use std::fmt::Write;
use std::sync::Arc;

use crate::catalog::lookup::{Query, Scope};
use crate::catalog::written::Written;
use crate::catalog::{Model, Native, Portable, Unit, Vendor};
use crate::error::{Error, ErrorKind};
use crate::event::{Absence, Encoding, Event, Generic, Origin, attr_type};
use crate::machine::{CoreType, Machine, Pmu, PmuKind};
use crate::modifiers::Modifiers;
use crate::suggest::nearest;
use crate::syntax::{parse_number, parse_terms};

/// Whether a model's own event may have `name`, which perf's lax spelling of cache events takes
/// too, as with `ITLB_MISSES` and `L1I:MISS`.
pub(super) fn may_shadow(name: &str, generic: Generic) -> bool {
    generic.attr_type == attr_type::CACHE
        && !name.contains('-')
        && !name.to_ascii_uppercase().starts_with("PERF_COUNT")
}

/// `None` if `written` has no prefix, and the machine's tables lack it.
pub(super) fn encode(written: Written<'_>, machine: &Machine) -> Result<Option<Event>, Error> {
    let (query, core_types) = (Query::new(written), machine.core_types()?);
    let mut found = Found::default();
    for core_type in core_types {
        found.add(core_type, machine, |_, _| Some(&query), written.prefix)?;
    }
    found.complete(machine)?;
    if found.parts.is_empty() {
        machine
            .chips()
            .iter()
            .try_for_each(|chip| found.add(chip, machine, |_, _| Some(&query), written.prefix))?;
    }
    let Some(prefix) = written.prefix.filter(|_| found.parts.is_empty() && found.error.is_none()) else {
        return found.into_event(written);
    };
    if let Some((model, scope)) = models(machine).find_map(|model| Some((model, model.scope(Some(prefix))?)))
    {
        return Err(model.unknown(&written, scope));
    }
    let catalogs = machine.catalogs();
    let Some(other) =
        Model::by_name(prefix, catalogs.as_deref())?.filter(|other| other.scope(Some(prefix)).is_some())
    else {
        let error = written.error(ErrorKind::UnknownName, prefix, format!("unknown model or PMU `{prefix}`"));
        return Err(error.suggest(nearest(prefix, Model::names_in(catalogs.as_deref())?)));
    };
    let name = other.name();
    let event = encode(written, &Machine::of_model(other)?)?;
    Ok(event.map(|event| match name == "ix86arch" && has_intels_architected_events(machine) {
        true => on_own_cores(event, machine),
        false => Event { absence: Some(Absence::OtherModel(name)), ..event },
    }))
}

fn has_intels_architected_events(machine: &Machine) -> bool {
    machine.core_pmus().first().is_some_and(|pmu| pmu.code_of("cpu-cycles") == Some(0x3c))
}

fn on_own_cores(event: Event, machine: &Machine) -> Event {
    let on = |pmu: &Arc<Pmu>| Encoding {
        pmu: Some(pmu.clone()),
        attr_type: pmu.attr_type(),
        ..event.encodings[0].clone()
    };
    Event { encodings: machine.core_pmus().iter().map(on).collect(), ..event }
}

/// `None` if `name` is not a portable event.
pub(super) fn portable(text: &str, name: &str, machine: &Machine) -> Result<Option<Event>, Error> {
    let Some(portable) = Portable::named(name) else { return Ok(None) };
    let mut found = Found::default();
    for core_type in machine.core_types()? {
        found.add(
            core_type,
            machine,
            |model, unit| {
                portable.native_name(model, unit).map(|native| Query::new(Written::new(native, native)))
            },
            None,
        )?;
    }
    let unmapped = || Event {
        absence: Some(Absence::NotMapped),
        ..Event::new(text, String::new(), Origin::Portable, Vec::new())
    };
    let event = found.into_event(Written::new(text, name))?.unwrap_or_else(unmapped);
    Ok(Some(Event { stem: portable.name().to_owned(), origin: Origin::Portable, ..event }))
}

/// The event `name` between the slashes of `pmu`.
pub(super) fn on_pmu(
    text: &str,
    name: &str,
    pmu: &Arc<Pmu>,
    machine: &Machine,
) -> Result<Option<Event>, Error> {
    machine.core_types()?;
    let Some((model, unit)) = machine.unit_of(pmu) else { return Ok(None) };
    let native_name = Portable::named(name).and_then(|portable| portable.native_name(model, unit));
    let query = Query::new(Written::new(text, native_name.unwrap_or(name)));
    // One of a family may have events of its own, as `uncore_cbox_0` has the clock.
    let others = model.units().iter().filter(|other| pmu.kind() != PmuKind::Core && other.covers(pmu.name()));
    let mut found = std::iter::once(unit).chain(others).map(|unit| unit.encode(&query, Scope::Model, || pmu));
    let Some(native) = found.find_map(Result::transpose).transpose()? else { return Ok(None) };
    if native.modifiers != Modifiers::default() {
        return Err(query.written.error(ErrorKind::Syntax, name, "modifiers go after the closing slash"));
    }
    Ok(Some(event_on(text, model.name(), &native, std::slice::from_ref(pmu), model)))
}

pub(super) fn unknown_on_pmu(text: &str, name: &str, pmu: &Pmu, machine: &Machine) -> Option<Error> {
    let (model, unit) = machine.unit_of(pmu)?;
    model.unknown_mask(&Written::new(text, name), Scope::Unit(unit))
}

/// The error for a name that starts like one of the vendor's.
pub(super) fn unknown_mask(written: Written<'_>, machine: &Machine) -> Option<Error> {
    models(machine).find_map(|model| model.unknown_mask(&written, Scope::Model))
}

pub(super) fn known_names(machine: &Machine) -> impl Iterator<Item = &'static str> {
    models(machine)
        .flat_map(|model| model.known_names(Scope::Model))
        .chain(Portable::all().map(Portable::name))
}

fn models(machine: &Machine) -> impl Iterator<Item = &Model> {
    machine.core_types().unwrap_or_default().iter().filter_map(|core_type| core_type.model.as_deref())
}

/// An event on each PMU that has it.
#[derive(Default)]
struct Found {
    parts: Vec<Event>,
    /// What a PMU with the event had against the rest of the name.
    error: Option<Error>,
}

impl Found {
    fn add<'a, Q: std::borrow::Borrow<Query<'a>>>(
        &mut self,
        core_type: &CoreType,
        machine: &Machine,
        query_for: impl Fn(&Model, &Unit) -> Option<Q>,
        prefix: Option<&str>,
    ) -> Result<(), Error> {
        let Some((model, scope)) =
            core_type.model.as_deref().and_then(|model| Some((model, model.scope(prefix)?)))
        else {
            return Ok(());
        };
        for unit in model.units().iter().filter(|unit| scope.includes(unit)) {
            // Only types of core add up.
            if unit.kind() != PmuKind::Core && !self.parts.is_empty() {
                break;
            }
            let Some(query) = query_for(model, unit) else { continue };
            let query: &Query<'_> = query.borrow();
            // Finding the PMUs takes far longer than a miss in the tables.
            let pmus = || scope.select(machine.fitted_pmus(core_type, unit));
            match unit.encode(query, scope, || pmus().first().unwrap_or_else(|| model.pmu(unit))) {
                Ok(None) => {}
                Ok(Some(_)) if model.is_outranked(unit, query, scope) => {}
                Ok(Some(native)) => {
                    let mut part = event_on(
                        query.written.whole,
                        &scope.canonical_prefix(model, unit, &native),
                        &native,
                        if pmus().is_empty() { std::slice::from_ref(model.pmu(unit)) } else { pmus() },
                        model,
                    );
                    // Where sysfs is hidden, the kernel may still have the cores' PMU.
                    if pmus().is_empty()
                        && !(model.pmu(unit).has_fixed_type() && machine.core_pmus().is_empty())
                    {
                        part.absence = Some(Absence::NoPmu(unit.name()));
                    }
                    self.parts.push(part);
                }
                Err(error) if error.kind() == ErrorKind::BadMachine => return Err(error),
                Err(error) => _ = self.error.get_or_insert(error),
            }
        }
        Ok(())
    }

    /// A type of core that has the event, but not under this spelling, would go uncounted.
    fn complete(&mut self, machine: &Machine) -> Result<(), Error> {
        let Some(part) = self.parts.first().filter(|_| machine.is_hybrid()) else { return Ok(()) };
        let (query, mut again) = (Query::new(Written::new(&part.stem, &part.stem)), Self::default());
        for core_type in machine.core_types()? {
            again.add(core_type, machine, |_, _| Some(&query), query.written.prefix)?;
        }
        if again.parts.len() <= self.parts.len() {
            return Ok(());
        }
        if let Some(error) = self.error.take() {
            return Err(error.help(format!("fix: `{}` counts on each type of core", part.stem)));
        }
        again.parts.iter_mut().for_each(|other| other.modifiers = part.modifiers);
        self.parts = again.parts;
        Ok(())
    }

    fn into_event(mut self, written: Written<'_>) -> Result<Option<Event>, Error> {
        // A type of core may be turned off, or lack the event.
        if self.parts.iter().any(|part| part.absence.is_none()) {
            self.parts.retain(|part| matches!(part.absence, None | Some(Absence::NoTerm(_))));
        }
        let whole = self.parts.into_iter().reduce(|mut whole, part| {
            if whole.stem != part.stem {
                // Each PMU has its own model or defaults, so only the name as written covers them all.
                let modifiers = whole.modifiers.to_string();
                let is_modifier = |text: &&str| {
                    text.len() > 1 && modifiers.split(':').any(|word| word.eq_ignore_ascii_case(text))
                        || ["u", "k"].contains(text)
                };
                let parts: Vec<&str> = written.body.split(':').filter(|text| !is_modifier(text)).collect();
                whole.stem =
                    written.prefix.map(|prefix| format!("{prefix}::")).unwrap_or_default() + &parts.join(":");
            }
            whole.encodings.extend(part.encodings);
            whole.absence = whole.absence.or(part.absence);
            whole
        });
        match (whole, self.error) {
            (None, Some(error)) => Err(error),
            (whole, _) => Ok(whole.map(|mut whole| {
                written.whole.clone_into(&mut whole.name);
                whole
            })),
        }
    }
}

/// Its stem is `prefix` and the canonical name.
fn event_on(text: &str, prefix: &str, native: &Native<'_>, pmus: &[Arc<Pmu>], model: &Model) -> Event {
    const USUAL_LENGTH: usize = 80;
    let mut stem = String::with_capacity(USUAL_LENGTH);
    stem.extend([prefix, "::"]);
    _ = write!(stem, "{native}");
    let name: Arc<str> = stem[prefix.len() + 2..].into();
    let encode = |pmu: &Arc<Pmu>| Encoding {
        config: native.config,
        entry: Some(native.entry()),
        counters: native.counters,
        native_name: Some(name.clone()),
        ..Encoding::new(Some(pmu.clone()), pmu.attr_type(), 0)
    };
    let (scale, unit) = native.scale_and_unit();
    let is_missing = model.vendor() == Vendor::Arm && !arm_implements(&pmus[0], native);
    let absence = native
        .lacking
        .map(|key| Absence::NoTerm(key.word()))
        .or(is_missing.then_some(Absence::NotImplemented));
    let event = Event::new(text, stem, Origin::Catalog, pmus.iter().map(encode).collect());
    Event { modifiers: native.modifiers, scale, unit: unit.to_owned(), absence, ..event }
}

/// An event that an Arm CPU lacks opens, and reads 0. Of the first common events, sysfs lists those it has.
fn arm_implements(pmu: &Pmu, native: &Native<'_>) -> bool {
    const CHAIN: u64 = 0x1e;
    let code = native.config[0] & 0xffff;
    let code_of = |name: &String| {
        let alias = pmu.alias(name).ok()??;
        parse_number(parse_terms(&alias.terms).ok()?.first()?.value?)
    };
    let is_listed = || {
        pmu.has_event(native.entry().name()) || pmu.events().iter().any(|name| code_of(name) == Some(code))
    };
    pmu.kind() != PmuKind::Core
        || !(1..0x40).contains(&code)
        || code == CHAIN
        || pmu.events().is_empty()
        || is_listed()
}
