//! The attributes and register values that events stand for.

use std::fmt;

use pmuon_events::{Encoding, Event, Flag, describe, resolve};
use serde::Serialize;

use super::{Result, Subject};
use crate::{Cause, Levels, Machine};

/// The events of some lists.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Encoded {
    /// In the order written.
    pub events: Vec<EncodedEvent>,
}

/// What one event stands for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EncodedEvent {
    /// The name as written.
    pub event: String,
    /// Its one spelling.
    pub canonical: String,
    /// What it counts.
    pub description: Option<String>,
    /// What a count is multiplied by to be in `unit`.
    pub scale: f64,
    /// Empty for a plain count.
    pub unit: String,
    /// What to beware of.
    pub notes: Vec<String>,
    /// One for each PMU that has it.
    pub encodings: Vec<Attribute>,
}

/// The fields of `perf_event_attr` that an event decides, and what the driver makes of them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the kernel's fields are as perf_event_open(2) has them")]
pub struct Attribute {
    /// The PMU's name.
    pub pmu: String,
    /// `None` where Linux picks it as it boots.
    pub r#type: Option<u32>,
    pub config: Code,
    pub config1: Code,
    pub config2: Code,
    pub config3: Code,
    pub config4: Code,
    pub bp_type: u32,
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub exclude_hv: bool,
    pub exclude_idle: bool,
    pub exclude_host: bool,
    pub exclude_guest: bool,
    pub pinned: bool,
    pub exclusive: bool,
    pub precise_ip: u8,
    /// The vendor's name for it.
    pub native: Option<String>,
    /// The counters that it is confined to.
    pub counters: Option<Vec<u32>>,
    /// What the driver writes.
    pub registers: Vec<Register>,
}

/// A control register of a PMU.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Register {
    /// The vendor's name for it.
    pub name: &'static str,
    /// What it is set to.
    pub value: Code,
}

/// A 64-bit code. JSON's numbers would lose its low bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub u64);

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl Serialize for Code {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Encodes every event in `lists`.
pub fn encode(lists: &[String], subject: &Subject) -> Result<Encoded> {
    subject.for_encoding(|machine| {
        let mut events = Vec::new();
        for list in lists {
            for event in &resolve(list, machine)?.events {
                events.push(encode_one(event, machine, subject.is_only_a_model())?);
            }
        }
        Ok(Encoded { events })
    })
}

fn encode_one(event: &Event, machine: &Machine, is_only_a_model: bool) -> Result<EncodedEvent> {
    let obstacle = Cause::foregone(event);
    if let (Some(cause), []) = (&obstacle, &event.encodings[..]) {
        return Err(crate::Error::CannotCount(vec![crate::Refusal::new(&event.name, cause.clone())]).into());
    }
    let other = match &obstacle {
        Some(Cause::OtherModel(model)) => Some(Machine::model(model)?),
        _ => None,
    };
    let machine = other.as_ref().unwrap_or(machine);
    let mut notes: Vec<String> = obstacle.iter().map(Cause::to_string).collect();
    let pmus = || event.encodings.iter().filter_map(|encoding| encoding.pmu.as_ref());
    if !is_only_a_model && other.is_none() {
        notes.extend(
            pmus()
                .filter(|pmu| pmu.is_built_in())
                .map(|pmu| format!("this machine's kernel does not offer the PMU `{}`", pmu.name())),
        );
    }
    let portable = describe::portable(event);
    notes.extend(describe::caveats(event, machine).into_iter().map(str::to_owned));
    for (flag, note) in [
        (Flag::OnlyPrecise, "the vendor means it for precise sampling alone"),
        (Flag::Experimental, "the vendor has not validated it"),
        (Flag::Deprecated, "the vendor has deprecated this name"),
    ] {
        let mut entries = event.encodings.iter().filter_map(|encoding| encoding.entry);
        notes.extend(entries.any(|entry| entry.has(flag)).then(|| note.to_owned()));
    }
    notes.dedup();
    Ok(EncodedEvent {
        event: event.name.clone(),
        canonical: event.canonical_name(),
        description: portable
            .map(|portable| portable.description().to_owned())
            .or_else(|| describe::event(event, machine)),
        scale: event.scale,
        unit: event.unit.clone(),
        notes,
        encodings: event.encodings.iter().map(|encoding| Attribute::new(event, encoding, machine)).collect(),
    })
}

impl Attribute {
    fn new(event: &Event, encoding: &Encoding, machine: &Machine) -> Self {
        let (modifiers, pmu) = (event.modifiers, encoding.pmu.as_deref());
        let levels = modifiers.levels.unwrap_or(Levels::ALL);
        let vendor = pmu.and_then(|pmu| machine.unit_of(pmu)).map(|(model, _)| model.vendor());
        let registers = vendor.into_iter().flat_map(|vendor| encoding.registers(vendor, modifiers));
        let is_guess = pmu.is_some_and(|pmu| !pmu.has_fixed_type() && pmu.attr_type() == encoding.attr_type);
        Self {
            pmu: encoding.pmu_name().to_owned(),
            r#type: (!is_guess).then_some(encoding.attr_type),
            config: Code(encoding.config[0]),
            config1: Code(encoding.config[1]),
            config2: Code(encoding.config[2]),
            config3: Code(encoding.config[3]),
            config4: Code(encoding.config[4]),
            bp_type: encoding.breakpoint_access,
            exclude_user: !levels.user,
            exclude_kernel: !levels.kernel,
            exclude_hv: !levels.hypervisor,
            exclude_idle: modifiers.non_idle,
            exclude_host: modifiers.excludes_host(),
            exclude_guest: modifiers.excludes_guest(),
            pinned: modifiers.pinned,
            exclusive: modifiers.exclusive,
            precise_ip: if modifiers.most_precise { 3 } else { modifiers.precise },
            native: encoding.native_name.as_deref().map(str::to_owned),
            counters: encoding.counters.map(|mask| (0..64).filter(|bit| mask >> bit & 1 == 1).collect()),
            registers: registers
                .map(|register| Register { name: register.name, value: Code(register.value) })
                .collect(),
        }
    }
}
