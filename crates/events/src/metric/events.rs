//! A type of core, and what the event names in formulas mean on it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::constants::{constant, is_only_a_model};
use crate::catalog::store::Table;
use crate::catalog::{Model, Unit};
use crate::encode::resolve;
use crate::error::Error;
use crate::event::{Absence, Encoding, Event, Origin};
use crate::machine::{Machine, Pmu, PmuKind};

/// An event, or why the machine lacks it.
type Lookup = Result<Rc<Input>, String>;

pub(super) struct Core<'m> {
    pub machine: &'m Machine,
    pub pmu: Option<&'m Pmu>,
    pub tables: Option<(&'m Model, &'m Unit)>,
    /// Whether there are other types of core, which its events must leave out.
    pub is_one_of_several: bool,
    known: Rc<Known>,
}

/// Hundreds of formulas ask the same, and some facts take a file for each CPU.
#[derive(Default)]
struct Known {
    /// By name, and by whether other types of core are left out.
    inputs: RefCell<HashMap<(String, bool), Lookup>>,
    constants: RefCell<HashMap<String, Result<Option<f64>, String>>>,
}

pub(super) struct Input {
    /// What [`resolve`] takes.
    pub text: String,
    pub event: Event,
}

impl<'m> Core<'m> {
    /// There is at least one.
    pub fn all(machine: &'m Machine) -> Result<Vec<Self>, Error> {
        let model = machine.core_types()?[0].model.as_deref();
        let core = |pmu, tables| Self {
            machine,
            pmu,
            tables,
            is_one_of_several: machine.is_hybrid(),
            known: Rc::default(),
        };
        Ok(match machine.core_pmus() {
            [] => vec![core(None, model.and_then(|model| Some((model, model.units().first()?))))],
            pmus => pmus.iter().map(|pmu| core(Some(pmu), machine.unit_of(pmu))).collect(),
        })
    }

    /// This core, with events that count on the other types too.
    pub fn widened(&self) -> Self {
        Self { is_one_of_several: false, known: self.known.clone(), ..*self }
    }

    /// The PMU that a metric of this core alone names.
    pub fn label(&self) -> Option<String> {
        self.pmu.filter(|_| self.is_one_of_several).map(|pmu| pmu.name().to_owned())
    }

    /// The vendor's formulas for this core, and then those for no core in particular.
    pub fn vendor_formulas(&self) -> Vec<Table> {
        let Some((model, unit)) = self.tables else { return Vec::new() };
        let mut tables: Vec<Table> = model.metric_tables().collect();
        tables.retain(|table| table.heading.name == unit.name() || !table.heading.name.starts_with("cpu_"));
        tables.sort_by_key(|table| table.heading.name != unit.name());
        tables
    }

    /// Whether the vendor lists `name` for this core, or for a unit outside the cores.
    pub fn lists(&self, name: &str) -> bool {
        self.tables.is_some_and(|(model, own)| {
            let units = model.units().iter().filter(|unit| unit.kind() != PmuKind::Core).chain([own]);
            units.flat_map(|unit| &unit.vendor_tables).any(|table| table.named(name).is_some())
        })
    }

    /// `name` is `EVENT[:MODIFIERS]`, or `PMU@TERMS@MODIFIERS` or `EVENT@TERMS@MODIFIERS`.
    pub fn input(&self, name: &str) -> Lookup {
        let key = (name.to_owned(), self.is_one_of_several);
        self.known.inputs.borrow_mut().entry(key).or_insert_with(|| self.find(name)).clone()
    }

    /// The value of `#name`. `Ok(None)` if the machine does not tell.
    pub fn constant(&self, name: &str) -> Result<Option<f64>, String> {
        let find = |name: &String| constant(name, self.machine, self.pmu);
        self.known.constants.borrow_mut().entry(name.to_ascii_lowercase()).or_insert_with_key(find).clone()
    }

    fn find(&self, name: &str) -> Lookup {
        let (head, terms, modifiers) = match name.splitn(3, '@').collect::<Vec<_>>()[..] {
            [head, terms, modifiers] => (head, Some(terms), modifiers),
            _ => name.split_once(':').map_or((name, None, ""), |(head, modifiers)| (head, None, modifiers)),
        };
        if modifiers == "R" {
            return Err(format!(
                "it needs the retirement latency of `{}`, which only sampling gives",
                terms.unwrap_or(head)
            ));
        }
        if name.contains('?') {
            return Err(format!(
                "`{}` needs the number of a chip or core in place of `?`",
                name.replace('@', "/")
            ));
        }
        // A model has one PMU of each kind, with no number.
        let name = if is_only_a_model(self.machine) && head != "armv8_pmuv3_0" {
            &name.replacen("_0@", "@", 1)
        } else {
            name
        };
        let written = name.replace('@', "/");
        let Some(pmu) = self.pmu.map(Pmu::name) else { return self.resolve(written) };
        let means_this_core = ["cpu", "armv8_pmuv3_0", pmu].contains(&head)
            || self.tables.is_some_and(|(_, unit)| unit.name() == head);
        match terms {
            Some(terms) if means_this_core => self.resolve(format!("{pmu}/{terms}/{modifiers}")),
            _ if !self.is_one_of_several || self.machine.pmu_names().any(|name| name == head) => {
                self.resolve(written)
            }
            _ => {
                let input = self.resolve(written)?;
                if input.event.encodings.iter().all(|encoding| encoding.kind() != PmuKind::Core) {
                    return Ok(input);
                }
                if input.event.origin == Origin::Portable && !input.is_on(pmu) {
                    return Err(format!("`{head}` has no counterpart on `{pmu}`"));
                }
                let terms = terms.map(|terms| format!(",{terms}")).unwrap_or_default();
                self.resolve(format!("{pmu}/{head}{terms}/{modifiers}"))
            }
        }
    }

    fn resolve(&self, text: String) -> Lookup {
        let first_line = |error: Error| error.to_string().lines().next().unwrap_or_default().to_owned();
        let mut list = resolve(&text, self.machine).map_err(first_line)?;
        let event = match (list.events.pop(), &list.groups[..]) {
            (Some(event), [group]) if !group.braced && !text.ends_with(',') => event,
            _ => return Err(format!("`{text}` is not a single event")),
        };
        Err(match &event.absence {
            None => return Ok(Rc::new(Input { text, event })),
            Some(Absence::NotMapped) => format!("`{text}` has no counterpart on this CPU"),
            Some(Absence::NoPmu(pmu)) => {
                format!("`{text}` needs the PMU `{pmu}`, which the kernel does not list")
            }
            Some(Absence::NoTerm(term)) => {
                format!("`{text}` needs the term `{term}`, which the kernel's PMU lacks")
            }
            Some(_) => format!("this CPU does not have `{text}`"),
        })
    }
}

impl Input {
    fn is_on(&self, pmu: &str) -> bool {
        self.event.encodings.iter().any(|encoding| encoding.pmu.as_ref().is_some_and(|own| own.name() == pmu))
    }
}

/// Whether two spellings count the same thing.
pub(super) fn are_the_same(a: &Event, b: &Event) -> bool {
    fn codes(encoding: &Encoding) -> ([u64; 5], u32, &str) {
        (encoding.config, encoding.attr_type, encoding.pmu_name())
    }
    !a.encodings.is_empty()
        && a.encodings.iter().map(codes).eq(b.encodings.iter().map(codes))
        && (a.modifiers, a.scale) == (b.modifiers, b.scale)
}
