//! Which PMUs there are, and which of them a machine has.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::facts::Facts;
use super::{Event, INDEX_SHIFT, Pmu, Settings, directory};
use crate::catalog::model::covers;
use crate::catalog::store::schema::{
    FIRST_LOCAL_ID, FIRST_VENDOR_ID, PMU_IDS, PmuRecord, SectionKind, Trait,
};
use crate::catalog::store::{Book, Heading, Store, Table};
use crate::catalog::{CpuId, Model, Unit, Vendor};
use crate::error::Error;
use crate::input::read_text;
use crate::machine::{self, Machine, PmuKind};

const MAX_CPUINFO_BYTES: u64 = 64 << 20;

/// Intel's architectural events.
const ARCHITECTURAL: &str = "ix86arch";

/// The PMUs are kept in shelves, so that a start touches little memory.
const SHELF: usize = 32;
type Shelf = [OnceLock<Option<Box<Facts>>>; SHELF];

/// The PMUs of libpfm's interface, on one machine.
pub struct Library {
    machine: Machine,
    /// The machine without its added catalogs, if one of them is damaged.
    bare_machine: OnceLock<Box<Machine>>,
    damage: OnceLock<Error>,
    pub(super) encodes_inactive: bool,
    disabled: Option<String>,
    is_forced: bool,
    /// libpfm's models for the machine's CPUs, by name.
    books: Vec<(&'static str, Book)>,
    /// The ids of the present PMUs that are known without a look at sysfs.
    pub(super) first_ids: Vec<u32>,
    later_ids: OnceLock<Vec<u32>>,
    locals: OnceLock<Vec<Local>>,
    shelves: [OnceLock<Box<Shelf>>; PMU_IDS / SHELF],
}

/// A PMU of this machine that has no fixed id.
pub(super) struct Local {
    name: String,
    pub model: Arc<Model>,
    table: Heading,
}

fn ids_of(table: &Table) -> std::ops::Range<u32> {
    // An id is looked up far sooner than a heading is read.
    directory::id(table.heading.name).map(|id| id..id + 1).unwrap_or_else(|| {
        let first = table.heading.number("id").unwrap_or_default() as u32;
        first..first + table.heading.number("boxes").unwrap_or(1) as u32
    })
}

fn is_core(table: &Table) -> bool {
    directory::id(table.heading.name).is_some_and(|id| directory::names(id)[1].starts_with("cpu"))
}

/// Its name here, if libpfm lacks the core.
fn core_name(model: &Model, unit: &Unit) -> String {
    let kind = unit.name().strip_prefix("cpu").filter(|kind| kind.starts_with('_'));
    [model.name(), kind.unwrap_or_default()].concat()
}

impl Settings<'_> {
    /// The id of the forced PMU, if it is one of the catalog's.
    pub fn forced_id(&self) -> Option<u32> {
        let could_be = |&id: &u32| {
            let [name, _] = directory::names(id);
            !name.is_empty() && self.forces(name) && !self.disables(name)
        };
        directory::id(self.forced_name()?).into_iter().chain(0..FIRST_LOCAL_ID as u32).find(could_be)
    }
}

impl Library {
    /// Finds the machine's core PMUs. On an x86 CPU that libpfm knows, that reads no file.
    pub fn new(machine: Machine, settings: &Settings<'_>) -> Self {
        let mut library = Self {
            machine,
            bare_machine: OnceLock::new(),
            damage: OnceLock::new(),
            encodes_inactive: settings.encode_inactive,
            disabled: settings.disabled_pmus.map(str::to_owned),
            is_forced: settings.forced_pmu.is_some(),
            books: Vec::new(),
            first_ids: Vec::new(),
            later_ids: OnceLock::new(),
            locals: OnceLock::new(),
            shelves: [const { OnceLock::new() }; PMU_IDS / SHELF],
        };
        match settings.forced_name() {
            Some(_) => library.first_ids.extend(settings.forced_id()),
            None => library.detect(settings),
        }
        library
    }

    fn detect(&mut self, settings: &Settings<'_>) {
        let mut is_any_unknown = false;
        for cpu in self.cpus(settings) {
            let Some(book) = directory::libpfm_books().find(|book| covers(&book.heading(), &cpu)) else {
                is_any_unknown = true;
                continue;
            };
            let cores = book.sections(SectionKind::Table).take_while(is_core);
            let new: Vec<u32> =
                cores.flat_map(|table| ids_of(&table)).filter(|id| !self.first_ids.contains(id)).collect();
            self.books.extend((!new.is_empty()).then(|| (book.heading().name, book)));
            self.first_ids.extend(new);
        }
        if is_any_unknown {
            let names: Vec<String> =
                self.vendor_cores().map(|(model, unit)| core_name(model, unit)).collect();
            self.first_ids.extend(names.iter().filter_map(|name| self.id_named(name)).collect::<Vec<_>>());
        }
    }

    /// Arm's hybrid CPUs have several.
    fn cpus(&self, settings: &Settings<'_>) -> Vec<CpuId> {
        let is_arm = |cpu: &CpuId| cpu.as_str().starts_with("arm");
        let text =
            settings.cpuinfo.and_then(|path| read_text(path, MAX_CPUINFO_BYTES).ok()).unwrap_or_default();
        let listed: Vec<CpuId> = text.split("\n\n").filter_map(CpuId::from_cpuinfo).filter(is_arm).collect();
        if !listed.is_empty() {
            return listed;
        }
        match self.machine.cpu_id(None) {
            Some(first) if is_arm(&first) && self.machine.is_hybrid() => {
                self.machine.core_pmus().iter().filter_map(|pmu| self.machine.cpu_id(Some(pmu))).collect()
            }
            only => only.into_iter().collect(),
        }
    }

    /// Why the added catalogs are left out, if they are. libpfm's interface has no error for that.
    pub fn catalog_damage(&self) -> Option<Error> {
        self.damage.get().cloned().or_else(|| self.machine.core_types().err())
    }

    fn machine_with_tables(&self) -> &Machine {
        match self.machine.core_types() {
            Ok(_) => &self.machine,
            // No folder has the empty name.
            Err(_) => self.bare_machine.get_or_init(|| Box::new(self.machine.clone().with_catalogs(""))),
        }
    }

    pub(super) fn model_named(&self, name: &str) -> Option<Model> {
        Model::by_name(name, self.machine.catalogs().as_deref()).unwrap_or_else(|error| {
            _ = self.damage.set(error);
            Model::by_name(name, None).ok()?
        })
    }

    /// The machine's models.
    pub(super) fn models(&self) -> impl Iterator<Item = &Arc<Model>> {
        let types =
            if self.is_forced { &[] } else { self.machine_with_tables().core_types().unwrap_or_default() };
        types.iter().filter_map(|core_type| core_type.model.as_ref())
    }

    /// The machine's cores that libpfm lacks.
    fn vendor_cores(&self) -> impl Iterator<Item = (&Arc<Model>, &Unit)> {
        let units = self.models().flat_map(|model| model.units().iter().map(move |unit| (model, unit)));
        let has_libpfm_core = |model: &Model| model.units().iter().any(|unit| !unit.libpfm_tables.is_empty());
        units.filter(move |(model, unit)| unit.kind() == PmuKind::Core && !has_libpfm_core(model))
    }

    pub(super) fn locals(&self) -> &[Local] {
        self.locals.get_or_init(|| {
            let local = |name, model: &Arc<Model>, unit: &Unit| {
                Some(Local { name, model: model.clone(), table: unit.vendor_tables.first()?.heading })
            };
            let added =
                self.vendor_cores().filter(|(model, unit)| directory::id(&core_name(model, unit)).is_none());
            let mut locals: Vec<Local> =
                added.filter_map(|(model, unit)| local(core_name(model, unit), model, unit)).collect();
            let chips = if self.is_forced { &[] } else { self.machine_with_tables().chips() };
            let types = self
                .models()
                .next()
                .and_then(|_| self.machine_with_tables().core_types().ok())
                .unwrap_or_default();
            let mut boxes = Vec::new();
            for (core_type, model) in
                types.iter().chain(chips).filter_map(|one| Some((one, one.model.as_ref()?)))
            {
                let is_new = |unit: &&Unit| unit.kind() != PmuKind::Core && unit.libpfm_tables.is_empty();
                for unit in model.units().iter().filter(is_new) {
                    let pmus = self.machine.fitted_pmus(core_type, unit).iter().enumerate();
                    boxes.extend(
                        pmus.filter_map(|(rank, pmu)| {
                            Some((rank, local(pmu.name().to_owned(), model, unit)?))
                        }),
                    );
                }
            }
            // If the ids run out, each kind of unit still has some.
            boxes.sort_by_key(|&(rank, _)| rank);
            boxes.truncate((PMU_IDS - FIRST_LOCAL_ID).saturating_sub(locals.len()));
            boxes.sort_by_key(|(rank, local)| (local.table.name, *rank));
            locals.extend(boxes.into_iter().map(|(_, local)| local));
            locals
        })
    }

    /// The ids of the other PMUs that may be present, in the order in which they are searched.
    pub(super) fn later_ids(&self) -> &[u32] {
        self.later_ids.get_or_init(|| {
            let tables = self.books.iter().flat_map(|(_, book)| book.sections(SectionKind::Table));
            let libpfms = tables.filter(|table| !is_core(table)).flat_map(|table| ids_of(&table));
            let locals = (FIRST_LOCAL_ID as u32..).take(self.locals().len());
            directory::id(ARCHITECTURAL).into_iter().chain(libpfms).chain(locals).collect()
        })
    }

    #[inline]
    pub(super) fn id_named(&self, name: &str) -> Option<u32> {
        directory::id(name).or_else(|| {
            let index = self.locals().iter().position(|local| local.name.eq_ignore_ascii_case(name))?;
            Some((FIRST_LOCAL_ID + index) as u32)
        })
    }

    /// The machine that it was made for.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// The PMU that has this id, present or not.
    #[inline]
    pub fn pmu(&self, id: u32) -> Option<Pmu<'_>> {
        let shelf = self.shelves.get(id as usize / SHELF)?;
        let shelf = shelf.get_or_init(|| Box::new([const { OnceLock::new() }; SHELF]));
        let facts = shelf[id as usize % SHELF].get_or_init(|| self.learn(id).map(Box::new));
        Some(Pmu { library: self, facts: facts.as_deref()? })
    }

    /// The first core PMU that is present.
    pub fn core_pmu(&self) -> Option<Pmu<'_>> {
        self.first_ids.iter().filter_map(|&id| self.pmu(id)).find(|pmu| pmu.is_core())
    }

    /// The event that has this index.
    #[inline]
    pub fn event(&self, index: u32) -> Option<Event<'_>> {
        self.pmu(index >> INDEX_SHIFT)?.event(index & ((1 << INDEX_SHIFT) - 1))
    }

    #[cold]
    fn learn(&self, id: u32) -> Option<Facts> {
        let facts = match (id as usize).checked_sub(FIRST_LOCAL_ID) {
            None => self.learn_fixed(id)?,
            Some(index) => {
                let Local { name, model, table } = self.locals().get(index)?;
                let mut facts = Facts::of_vendor(id, name.clone().into(), model.heading(), *table);
                facts.is_present = true;
                facts
            }
        };
        let settings = Settings { disabled_pmus: self.disabled.as_deref(), ..Settings::default() };
        (!settings.disables(&facts.name)).then_some(facts)
    }

    fn learn_fixed(&self, id: u32) -> Option<Facts> {
        let (record, [name, unit]) = (directory::record(id)?, directory::names(id));
        // Repeated units have what the first has.
        let first = (record.unit > 0).then(|| self.pmu(id - u32::from(record.unit))).flatten();
        let (model, table) = match first {
            Some(first) => (first.facts.model, first.facts.table?),
            None => self.model_and_table(record, unit),
        };
        let is_first = self.first_ids.contains(&id);
        if id as usize >= FIRST_VENDOR_ID {
            let mut facts = Facts::of_vendor(id, name.into(), model, table.heading);
            facts.is_present = is_first;
            return Some(facts);
        }
        let mut facts = Facts::new(id, name.into(), unit, model, *record);
        facts.table = Some(table);
        facts.extra = (record.extra != 0).then(|| Store::built_in().table(record.extra.get().into()));
        facts.is_present = match self.books.iter().any(|&(name, _)| name == model.name) {
            _ if is_first => true,
            true => !facts.has(Trait::Sysfs) || self.in_sysfs(&facts).is_some(),
            false => facts.has(Trait::Default) && self.has_intel_counters(),
        };
        Some(facts)
    }

    /// Several models share some PMUs, and each has its own energy events, so the machine's come first.
    fn model_and_table(&self, record: &PmuRecord, unit: &str) -> (Heading, Table) {
        let store = Store::built_in();
        let table = store.table(record.table.get().into());
        let is_same = |own: &Table| own.heading.name == table.heading.name;
        let in_book =
            |book: &Book| Some((book.heading(), book.sections(SectionKind::Table).skip(1).find(is_same)?));
        let own =
            self.books.iter().filter(|_| !unit.starts_with("cpu")).map(|(_, book)| book).find_map(in_book);
        own.unwrap_or_else(|| (store.heading_of(record.model.get().into()), table))
    }

    fn has_intel_counters(&self) -> bool {
        let is_intel =
            |cpu: CpuId| cpu.as_str().starts_with("GenuineIntel") && !cpu.as_str().contains("-15-");
        let may_be_intel = self.books.iter().all(|(_, book)| Vendor::of(&book.heading()) == Vendor::Intel);
        !self.is_forced
            && may_be_intel
            && !self.machine.core_pmus().is_empty()
            && self.machine.cpu_id(None).is_some_and(is_intel)
    }

    pub(super) fn in_sysfs(&self, facts: &Facts) -> Option<Arc<machine::Pmu>> {
        let names = facts.sysfs_names();
        self.machine.pmus_named(|name| names.iter().any(|own| own == name)).pop()
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Library").field("core_pmu", &self.core_pmu()).finish_non_exhaustive()
    }
}
