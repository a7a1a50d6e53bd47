//! Which CPU a machine has, and which of its PMUs a model's tables are for.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use glob::Pattern;

use super::{ANY_CASE, Machine, Pmu, PmuEntry, PmuKind, read_line};
use crate::assign::Rules;
use crate::catalog::cpu_id::hexadecimal;
use crate::catalog::store::Store;
use crate::catalog::store::schema::SectionKind;
use crate::catalog::{CpuId, Model, Unit, Vendor, user_catalogs};
use crate::error::Error;
use crate::input::open_plain;

/// Enough for the first CPU, and the kernel spends time on each that is read.
const CPUINFO_BYTES: u64 = 4096;

/// The cores that share a CPU id. Only Arm's hybrid CPUs have several ids.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CoreType {
    /// `None` if the machine does not tell.
    pub id: Option<CpuId>,
    /// `None` if the catalog does not know it.
    pub model: Option<Arc<Model>>,
    /// Their PMU, if other cores have another id.
    pub pmu: Option<Arc<Pmu>>,
    /// For each of the model's units.
    fitted: Vec<Fitted>,
}

/// What one of a model's units is on a machine. A server has hundreds of PMUs, in a few families.
#[derive(Clone, Default)]
pub(crate) struct Fitted {
    pmus: OnceLock<Vec<Arc<Pmu>>>,
    pub rules: OnceLock<Arc<Rules>>,
}

impl fmt::Debug for Fitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fitted").finish_non_exhaustive()
    }
}

impl CoreType {
    fn new(id: Option<CpuId>, model: Option<Arc<Model>>, pmu: Option<Arc<Pmu>>) -> Self {
        let fitted = model.iter().flat_map(|model| model.units()).map(|_| Fitted::default()).collect();
        Self { id, model, pmu, fitted }
    }

    fn units(&self) -> impl Iterator<Item = (&Unit, &Fitted)> {
        self.model.as_deref().map_or(&[][..], Model::units).iter().zip(&self.fitted)
    }
}

impl Machine {
    /// A machine of the model `name`, as [`Model::named`] takes it, with one PMU of each kind.
    pub fn model(name: &str) -> Result<Self, Error> {
        Self::of_model(Model::named(name)?)
    }

    pub(crate) fn of_model(model: Model) -> Result<Self, Error> {
        Self::from_root("/dev/null").having(model).with_model_pmus()
    }

    /// Takes the CPU to be the model `name`, whatever the machine says.
    pub fn with_model(self, name: &str) -> Result<Self, Error> {
        let model = Model::find(name, self.catalogs().as_deref())?;
        Ok(self.having(model))
    }

    fn having(self, model: Model) -> Self {
        Self { core_types: Ok(vec![CoreType::new(None, Some(Arc::new(model)), None)]).into(), ..self }
    }

    /// Adds the PMUs that the model has and sysfs lacks. Such a machine is for encoding and planning.
    pub fn with_model_pmus(self) -> Result<Self, Error> {
        let Some(model) = self.core_types()?[0].model.clone() else { return Ok(self) };
        let has_cores = !self.core_pmus().is_empty();
        let lacks = |unit: &&Unit| {
            if unit.kind() == PmuKind::Core {
                !has_cores
            } else {
                !self.pmu_names().any(|name| unit.covers(name))
            }
        };
        let mut added: Vec<Arc<Pmu>> =
            model.units().iter().filter(lacks).map(|unit| model.pmu(unit).clone()).collect();
        if matches!(model.vendor(), Vendor::Intel | Vendor::Amd)
            && !self.pmu_names().chain(added.iter().map(|pmu| pmu.name())).any(|name| name == "power")
        {
            added.push(Arc::new(Pmu::built_in(&model, "power", PmuKind::Uncore)));
        }
        let cores =
            self.core_pmus().iter().chain(added.iter().filter(|pmu| pmu.kind() == PmuKind::Core)).cloned();
        let entry = |pmu: &Arc<Pmu>| PmuEntry { name: pmu.name().to_owned(), loaded: Ok(pmu.clone()).into() };
        let pmus = self.entries().iter().cloned().chain(added.iter().map(entry));
        let afresh = |old: &CoreType| CoreType::new(old.id.clone(), old.model.clone(), old.pmu.clone());
        Ok(Self {
            core_types: Ok(self.core_types()?.iter().map(afresh).collect()).into(),
            core_pmus: cores.collect::<Vec<_>>().into(),
            pmus: pmus.collect::<Vec<_>>().into(),
            ..self
        })
    }

    /// Uses the added catalogs in `dir`, in place of the user's own.
    pub fn with_catalogs(self, dir: impl Into<std::path::PathBuf>) -> Self {
        Self { catalogs: Some(dir.into()), core_types: Default::default(), ..self }
    }

    /// Its kinds of core. There is at least one.
    pub fn core_types(&self) -> Result<&[CoreType], Error> {
        let identify = |pmu: Option<&Arc<Pmu>>| {
            let id = self.cpu_id(pmu.map(Arc::as_ref));
            let model = id.as_ref().map_or(Ok(None), |id| Model::for_cpu(id, self.catalogs().as_deref()))?;
            Ok(CoreType::new(id, model.map(Arc::new), pmu.cloned()))
        };
        let core_types = self.core_types.get_or_init(|| match self.midr(0).is_some() && self.is_hybrid() {
            true => self.core_pmus().iter().map(|pmu| identify(Some(pmu))).collect(),
            false => Ok(vec![identify(None)?]),
        });
        core_types.as_deref().map_err(Error::clone)
    }

    /// What to tell the user of a CPU that has no tables.
    pub fn catalog_advice(&self) -> Option<String> {
        let unknown = self.core_types().ok()?.iter().find(|core_type| core_type.model.is_none())?;
        Some(format!(
            "pmuon has no event tables for this CPU, {}; `pmuon catalog add DIR` loads its vendor's JSON",
            unknown.id.as_ref()?
        ))
    }

    /// The model and unit whose tables name the events of `pmu`.
    pub fn unit_of(&self, pmu: &Pmu) -> Option<(&Model, &Unit)> {
        self.fitted_unit(pmu).map(|(model, unit, _)| (model, unit))
    }

    pub(crate) fn fitted_unit(&self, pmu: &Pmu) -> Option<(&Model, &Unit, &Fitted)> {
        self.core_types().ok()?.iter().find_map(|core_type| {
            let model = core_type.model.as_deref()?;
            let is_its_own = |(unit, _): &(&Unit, _)| match pmu.kind() {
                PmuKind::Core if pmu.is_built_in() => unit.name() == pmu.name(),
                PmuKind::Core => self.fitted_pmus(core_type, unit).iter().any(|own| own.name() == pmu.name()),
                _ => unit.covers(pmu.name()),
            };
            core_type.units().find(is_its_own).map(|(unit, fitted)| (model, unit, fitted))
        })
    }

    /// [`Self::pmus_of`], found only once. `unit` is one of `core_type`'s.
    pub(crate) fn fitted_pmus<'c>(&self, core_type: &'c CoreType, unit: &Unit) -> &'c [Arc<Pmu>] {
        let fitted = core_type.units().find(|(own, _)| std::ptr::eq(*own, unit));
        fitted.map_or(&[], |(_, fitted)| fitted.pmus.get_or_init(|| self.pmus_of(core_type, unit)))
    }

    /// The PMUs that count the events of `unit`.
    pub fn pmus_of(&self, core_type: &CoreType, unit: &Unit) -> Vec<Arc<Pmu>> {
        match (unit.kind(), &core_type.pmu, self.core_pmus()) {
            (PmuKind::Core, Some(pmu), _) => vec![pmu.clone()],
            // With its small cores turned off, a hybrid CPU has a plain `cpu`.
            (PmuKind::Core, None, [only])
                if unit.name() == "cpu" || (unit.name(), only.name()) == ("cpu_core", "cpu") =>
            {
                vec![only.clone()]
            }
            (PmuKind::Core, None, cores) => cores
                .iter()
                .filter(|pmu| {
                    unit.name() == "cpu" && !pmu.name().starts_with("cpu_") || pmu.name() == unit.name()
                })
                .cloned()
                .collect(),
            _ => self
                .pmus_named(|name| unit.covers(name))
                .into_iter()
                .filter(|pmu| is_its_chip(unit, pmu))
                .collect(),
        }
    }

    /// The tables of the PMUs that belong to the chip around the cores, and name it themselves.
    pub fn chips(&self) -> &[CoreType] {
        self.chips.get_or_init(|| {
            let is_arm = self
                .core_types()
                .is_ok_and(|types| types[0].id.as_ref().is_some_and(|id| id.as_str().starts_with("arm")));
            let books = Store::built_in().books().filter(|book| {
                is_arm
                    && book.sections(SectionKind::Table).any(|table| table.heading.property("chip").is_some())
            });
            let chips = books.map(|book| CoreType::new(None, Some(Arc::new(Model::of_book(book))), None));
            chips
                .filter(|chip| chip.units().any(|(unit, _)| !self.fitted_pmus(chip, unit).is_empty()))
                .collect()
        })
    }

    /// Where its added catalogs are. A saved machine brings its own.
    pub(crate) fn catalogs(&self) -> Option<std::path::PathBuf> {
        let saved =
            || Some(self.root.join(super::save::CATALOGS)).filter(|dir| !self.is_host() && dir.is_dir());
        self.catalogs.clone().or_else(saved).or_else(user_catalogs)
    }

    /// The id of the cores that have `pmu`, or of the first core.
    pub(crate) fn cpu_id(&self, pmu: Option<&Pmu>) -> Option<CpuId> {
        let by_register =
            || self.midr(pmu.and_then(|pmu| pmu.cpus()?.iter().next()).unwrap_or(0)).map(CpuId::arm);
        let by_cpuinfo = || CpuId::from_cpuinfo(&self.cpuinfo()?);
        let id = match self.is_host() {
            true => CpuId::by_instruction().or_else(by_register),
            false => {
                by_register().or_else(|| CpuId::parse(&read_line(&self.root.join(super::save::CPU_ID))?))
            }
        };
        let id = id.or_else(by_cpuinfo)?;
        // A kernel that is older than its POWER CPU drives only the architected counters.
        let is_architected = || {
            let driver = self.core_pmus().first().and_then(|pmu| pmu.file("caps/pmu_name"));
            driver.is_some_and(|name| !name.starts_with("POWER") && !name.starts_with("Power"))
        };
        Some(if id.as_str().starts_with("power") && is_architected() {
            CpuId::power_in_compatibility_mode()
        } else {
            id
        })
    }

    /// The start of `/proc/cpuinfo`.
    pub(super) fn cpuinfo(&self) -> Option<String> {
        let (file, mut text) = (open_plain(&self.root.join("proc/cpuinfo")).ok()?, Vec::new());
        file.take(CPUINFO_BYTES).read_to_end(&mut text).ok()?;
        Some(String::from_utf8_lossy(&text).into_owned())
    }

    pub(crate) fn midr(&self, cpu: u32) -> Option<u64> {
        let could_be_arm = cfg!(target_arch = "aarch64") || !self.is_host();
        hexadecimal(&could_be_arm.then(|| read_line(&self.root.join(midr_file(cpu))))??)
    }

    fn is_host(&self) -> bool {
        self.root == Path::new("/")
    }
}

pub(super) fn midr_file(cpu: u32) -> String {
    format!("sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1")
}

fn is_its_chip(unit: &Unit, pmu: &Pmu) -> bool {
    let mut chips = unit.tables().flat_map(|table| table.heading.values("chip")).peekable();
    let matches = |chip, id: &str| Pattern::new(chip).is_ok_and(|glob| glob.matches_with(id, ANY_CASE));
    chips.peek().is_none()
        || pmu.is_built_in()
        || pmu.file("identifier").is_some_and(|id| chips.any(|chip| matches(chip, &id)))
}
