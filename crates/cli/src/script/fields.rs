//! Which fields are printed for an event: perf's defaults, and its `-F`.

use clap::ValueEnum;
use pmuon::events::attr_type;
use pmuon::record::{Attributes, Fields};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Field {
    Comm,
    Pid,
    Tid,
    Cpu,
    Misc,
    Time,
    Period,
    Event,
    Trace,
    Addr,
    DataSrc,
    Weight,
    InsLat,
    RetireLat,
    Cgroup,
    Ip,
    Sym,
    Symoff,
    Dso,
    Dsoff,
    Srcline,
    Iregs,
    Uregs,
    Brstack,
    Brstacksym,
    Brstackoff,
    PhysAddr,
    DataPageSize,
    CodePageSize,
}

impl Field {
    pub fn name(self) -> String {
        self.to_possible_value().expect("none is hidden").get_name().into()
    }

    /// Whether an event's samples have what this field shows.
    fn is_recorded(self, fields: Fields) -> bool {
        fields.contains(match self {
            Self::Pid | Self::Tid => Fields::TID,
            Self::Cpu => Fields::CPU,
            Self::Time => Fields::TIME,
            Self::Addr => Fields::ADDR,
            Self::DataSrc => Fields::DATA_SRC,
            Self::Weight if !fields.contains(Fields::WEIGHT_STRUCT) => Fields::WEIGHT,
            Self::InsLat | Self::RetireLat => Fields::WEIGHT_STRUCT,
            Self::Cgroup => Fields::CGROUP,
            Self::Ip => Fields::IP,
            Self::Iregs => Fields::REGS_INTR,
            Self::Uregs => Fields::REGS_USER,
            Self::PhysAddr => Fields::PHYS_ADDR,
            Self::DataPageSize => Fields::DATA_PAGE_SIZE,
            Self::CodePageSize => Fields::CODE_PAGE_SIZE,
            _ => Fields::default(),
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct FieldSet(u32);

impl FieldSet {
    fn of(fields: &[Field]) -> Self {
        Self(fields.iter().fold(0, |set, &field| set | 1 << field as u32))
    }

    #[inline]
    pub fn has(self, field: Field) -> bool {
        self.0 >> field as u32 & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// One `-F`.
#[derive(Clone)]
pub struct Request {
    /// The type of event that it is for, or all.
    pmu: Option<u32>,
    replaces: bool,
    added: FieldSet,
    removed: FieldSet,
}

impl Request {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let (pmu, list) = match text.split_once(':') {
            None if text.is_empty() => return Err("name at least one field".into()),
            None => (None, &text[..]),
            Some(("hw", list)) => (Some(attr_type::HARDWARE), list),
            Some(("sw", list)) => (Some(attr_type::SOFTWARE), list),
            Some(("trace", list)) => (Some(attr_type::TRACEPOINT), list),
            Some(("raw", list)) => (Some(attr_type::RAW), list),
            Some(("break", list)) => (Some(attr_type::BREAKPOINT), list),
            Some((other, _)) => {
                return Err(format!("`{other}` is not one of the types hw, sw, trace, raw and break"));
            }
        };
        let replaces = !list.trim_start().starts_with(['+', '-']);
        let mut request = Self { pmu, replaces, added: FieldSet::default(), removed: FieldSet::default() };
        for word in list.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            let name = word.strip_prefix(['+', '-']).unwrap_or(word);
            if (name == word) != replaces {
                return Err("either every field has a + or -, or none has".into());
            }
            let field = Field::from_str(name, false).map_err(|_| {
                let known = Vec::from_iter(Field::value_variants().iter().map(|field| field.name()));
                format!("`{name}` is not one of the fields {}", known.join(", "))
            })?;
            let set = if word.starts_with('-') { &mut request.removed } else { &mut request.added };
            set.0 |= FieldSet::of(&[field]).0;
        }
        Ok(request)
    }
}

/// The fields for an event, and any one that was asked for and not recorded.
pub fn choose(
    attributes: &Attributes,
    shows_stacks: bool,
    is_branch: bool,
    requests: &[Request],
) -> (FieldSet, Option<Field>) {
    use Field::*;
    let place = FieldSet::of(&[Ip, Sym, Symoff, Dso]).0;
    let memory = FieldSet::of(&[Addr, DataSrc, Weight, InsLat, PhysAddr, DataPageSize, CodePageSize]).0;
    let mut chosen = FieldSet::of(&[Comm, Tid, Cpu, Time, Event]);
    chosen.0 |= match attributes.pmu {
        attr_type::TRACEPOINT => FieldSet::of(&[Trace]).0 | if shows_stacks { place } else { 0 },
        attr_type::RAW => FieldSet::of(&[Period]).0 | place | memory,
        _ if is_branch => FieldSet::of(&[Period, Addr]).0 | place,
        _ => FieldSet::of(&[Period]).0 | place,
    };
    let mut demanded = FieldSet::default();
    for request in requests.iter().filter(|request| request.pmu.is_none_or(|pmu| pmu == attributes.pmu)) {
        for set in [&mut chosen, &mut demanded] {
            set.0 = if request.replaces { 0 } else { set.0 & !request.removed.0 } | request.added.0;
        }
    }
    let mut lacking = None;
    for &field in Field::value_variants().iter().filter(|field| !field.is_recorded(attributes.fields)) {
        lacking = lacking.or(demanded.has(field).then_some(field));
        chosen.0 &= !FieldSet::of(&[field]).0;
    }
    if chosen.has(Dsoff) {
        chosen.0 |= FieldSet::of(&[Dso]).0;
    }
    (chosen, lacking)
}
