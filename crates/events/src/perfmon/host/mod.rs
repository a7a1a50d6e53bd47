//! The PMU of a CPU of today, under perfmon's register numbers.
//!
//! General counter `k` is register `4 + k`, and fixed counter `k` is `36 + k`. An event's second register, such
//! as Intel's offcore response, is the PMC 64 above its counter.

mod decode;
mod format;

use std::sync::Arc;

use self::format::{Format, Selector};
use super::events::{CYCLES, INSTRUCTIONS};
use super::layout::FIRST_COUNTER;
use super::{Code, Dispatched, Event, Failure, Layout, Mask, Registers, Request, level};
use crate::assign::CoreCounters;
use crate::describe;
use crate::encode::resolve;
use crate::event::{self, Encoding, Generic};
use crate::libpfm::{self, AttributeKind, Layer, Library, Refusal, Settings};
use crate::machine::{self, Machine};
use crate::modifiers::Levels;

const SECOND_REGISTER: u16 = 64;
/// They come first on every PMU.
const PORTABLE: [(&str, Generic); 2] = [(CYCLES, Generic::CYCLES), (INSTRUCTIONS, Generic::INSTRUCTIONS)];

pub(super) struct Host {
    library: Library,
    /// With its model's PMUs, where the kernel lacks them.
    machine: Machine,
    core: Option<Arc<machine::Pmu>>,
    format: Format,
    /// Whether it need not be the running CPU's, whose counters would misread its codes.
    is_forced: bool,
}

fn portable(name: &str) -> Option<Generic> {
    PORTABLE.iter().find(|(own, _)| *own == name).map(|&(_, generic)| generic)
}

impl Host {
    pub fn detect(machine: Machine) -> Self {
        // As in libpfm.so.4, a damaged catalog leaves the built-in tables.
        let machine = if machine.core_types().is_ok() { machine } else { machine.with_catalogs("") };
        let library = Library::new(machine.clone(), &Settings::default());
        Self::new(library, machine.clone().with_model_pmus().unwrap_or(machine), false)
    }

    pub fn forced(settings: &Settings<'_>) -> Option<Self> {
        let library = Library::new(Machine::host(), settings);
        let machine = Machine::model(library.core_pmu()?.model_and_unit().0).ok()?;
        Some(Self::new(library, machine, true))
    }

    fn new(library: Library, machine: Machine, is_forced: bool) -> Self {
        let unit = library.core_pmu().map(|pmu| pmu.model_and_unit().1);
        let cores = machine.core_pmus();
        let core = cores.iter().find(|pmu| Some(pmu.name()) == unit).or(cores.first()).cloned();
        let format = Format::of(&CoreCounters::of(core.as_deref(), &machine));
        Self { library, machine, core, format, is_forced }
    }

    pub fn name(&self) -> &str {
        self.library.core_pmu().map_or("generic", libpfm::Pmu::name)
    }

    fn counters(&self) -> CoreCounters {
        CoreCounters::of(self.core.as_deref(), &self.machine)
    }

    pub fn layout(&self) -> Layout {
        let all = self.counters().all();
        let counters = Registers::of_counters(all);
        let seconds = if self.format.has_second_registers() { u64::from(all as u32) } else { 0 };
        let seconds = Registers::of_counters(seconds).0 << SECOND_REGISTER;
        let pmcs = Registers(((1 << FIRST_COUNTER) - 1) | counters.0 | seconds);
        // The kernel extends every counter.
        Layout { pmcs, pmds: counters, counters, counter_width: u64::BITS }
    }

    pub fn events(&self) -> Vec<Event> {
        let at = |index: Option<u32>| self.library.event(index?);
        let first = at(self.library.core_pmu().and_then(libpfm::Pmu::first_event));
        let natives = std::iter::successors(first, |event| at(event.next())).map(|event| {
            let masks = (0..)
                .map_while(|number| event.attribute(number, Layer::Raw))
                .take_while(|attribute| attribute.kind == AttributeKind::UnitMask)
                .map(|mask| Mask { name: mask.name(), code: mask.code });
            Event::new(event.name(), event.code(), masks.collect())
        });
        let portables =
            PORTABLE.map(|(name, generic)| Event::new(name, self.format.code_of(generic), vec![]));
        portables.into_iter().chain(natives.filter(|event| portable(event.name()).is_none())).collect()
    }

    pub fn lacks_mask(&self, name: &str) -> bool {
        self.library.encode(name, Layer::Raw, level::USER, || false, |_| ()) == Err(Refusal::UnitMask)
    }

    pub fn describe(&self, name: &str) -> String {
        match (portable(name), self.resolve(name)) {
            (Some(generic), _) => describe::generic(generic),
            (None, event) => (event.ok().and_then(|event| describe::event(&event, &self.machine)))
                .unwrap_or_else(|| describe::native(name, self.counters().design())),
        }
    }

    /// Leaves it the one encoding that is for this PMU.
    fn resolve(&self, name: &str) -> Result<event::Event, Failure> {
        let resolved = match portable(name) {
            Some(generic) => resolve(&generic.name(), &self.machine),
            // The prefix keeps a name from being taken for one of the kernel's, but finds only libpfm's.
            None => resolve(&format!("{}::{name}", self.name()), &self.machine)
                .or_else(|_| resolve(name, &self.machine)),
        };
        let mut list = resolved.map_err(|error| {
            let code = match error.kind() {
                crate::ErrorKind::UnitMask => Code::UnitMask,
                crate::ErrorKind::Combination => Code::Combination,
                _ => Code::NotSupported,
            };
            code.because(error.to_string().lines().next().unwrap_or_default())
        })?;
        let name_of = |pmu: &Option<Arc<machine::Pmu>>| pmu.as_ref().map(|pmu| pmu.name().to_owned());
        let mut event = list.events.swap_remove(0);
        event.encodings.retain(|encoding| name_of(&encoding.pmu) == name_of(&self.core));
        match event.encodings.len() {
            1 => Ok(event),
            _ => Err(Code::NotSupported.because(format!("{name} is not an event of the cores"))),
        }
    }

    fn encode(&self, name: &str) -> Result<Encoding, Failure> {
        Ok(self.resolve(name)?.encodings.swap_remove(0))
    }

    pub fn counters_of(&self, event: &Event) -> u64 {
        let counters = self.counters();
        let encodings = spellings(event).filter_map(|name| self.encode(&name).ok());
        let suiting = encodings.map(|encoding| counters.suiting(&encoding)).reduce(|all, more| all | more);
        // It needs several unit masks at once.
        suiting.unwrap_or(u64::from(counters.all() as u32))
    }

    pub fn dispatch(&self, names: &[String], request: &Request) -> Result<Dispatched, Failure> {
        if request.features.is_some() {
            return Err(
                Code::NotSupported.because("model parameters are for an Itanium: set LIBPFM_FORCE_PMU")
            );
        }
        let encodings = names.iter().map(|name| self.encode(name)).collect::<Result<Vec<_>, _>>()?;
        let bits = self.counters().place(&encodings, request.unavailable.as_counters());
        let bits = bits.map_err(|reason| Code::NoAssignment.because(reason))?;
        let (mut pmcs, mut seconds) = (Vec::new(), Vec::new());
        for (position, (encoding, bit)) in encodings.iter().zip(bits).enumerate() {
            let (name, plm) = (&names[position], request.levels(request.events[position].levels)? as u32);
            let levels =
                Levels { user: plm & level::USER != 0, kernel: plm & level::KERNEL != 0, hypervisor: false };
            if levels == Levels::default() {
                return Err(Code::Invalid.because(format!("{name} needs PFM_PLM0 or PFM_PLM3")));
            }
            let unfit = || Code::NotSupported.because(format!("{name} does not fit one control register"));
            let selector = self.format.selector(encoding).ok_or_else(unfit)?;
            let counter = (FIRST_COUNTER + bit) as u16;
            pmcs.push((counter, self.format.write(selector, levels, bit).ok_or_else(unfit)?));
            if let Selector::Raw([_, second]) = selector
                && second != 0
            {
                seconds.push((counter + SECOND_REGISTER, second));
            }
        }
        pmcs.append(&mut seconds);
        Ok(Dispatched { pmcs, ..Dispatched::default() })
    }
}

/// The event alone, and with each unit mask.
fn spellings(event: &Event) -> impl Iterator<Item = String> {
    let with_masks =
        event.masks.iter().map(|mask| format!("{}:{}", event.name(), mask.name.to_ascii_uppercase()));
    [event.name().to_owned()].into_iter().chain(with_masks)
}
