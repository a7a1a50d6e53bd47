//! A machine, as its sysfs and procfs describe it. Files are read when first needed.

mod built_in;
mod cpu;
mod format;
mod pmu;
mod save;
mod tracefs;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub use cpu::CoreType;
pub(crate) use format::Format;
use glob::MatchOptions;
pub(crate) use pmu::{Alias, family};
pub use pmu::{Pmu, PmuKind};
pub(crate) use tracefs::Tracefs;

use crate::cpu_set::CpuSet;
use crate::error::{Error, ErrorKind};
use crate::input;

const PMU_DIR: &str = "sys/bus/event_source/devices";
/// Sixteen times the largest page, to which the kernel holds a file of sysfs.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_MOUNTS_BYTES: u64 = 64 << 20;

/// How globs match the names of PMUs and tracepoints.
pub(crate) const ANY_CASE: MatchOptions = MatchOptions {
    case_sensitive: false,
    require_literal_separator: false,
    require_literal_leading_dot: false,
};

/// The running system, or a saved copy of the files that describe one.
#[derive(Clone, Debug)]
pub struct Machine {
    root: PathBuf,
    tracefs: Option<PathBuf>,
    pmus: OnceLock<Vec<PmuEntry>>,
    core_pmus: OnceLock<Vec<Arc<Pmu>>>,
    catalogs: Option<PathBuf>,
    core_types: OnceLock<Result<Vec<CoreType>, Error>>,
    chips: OnceLock<Vec<CoreType>>,
}

/// A server lists hundreds of PMUs, of which a run needs few.
#[derive(Clone, Debug)]
struct PmuEntry {
    name: String,
    loaded: OnceLock<Result<Arc<Pmu>, Error>>,
}

impl Machine {
    /// The running system.
    pub fn host() -> Self {
        Self::from_root("/")
    }

    /// The machine whose `sys` and `proc` trees are under `root`.
    pub fn from_root(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into(),
            tracefs: None,
            pmus: OnceLock::new(),
            core_pmus: OnceLock::new(),
            catalogs: None,
            core_types: OnceLock::new(),
            chips: OnceLock::new(),
        }
    }

    /// Looks tracepoints up in the tracefs at `dir`, in place of the usual mount points.
    pub fn with_tracefs(mut self, dir: impl Into<PathBuf>) -> Self {
        self.tracefs = Some(dir.into());
        self
    }

    /// Every PMU that sysfs lists, by family and then by unit number.
    pub fn pmus(&self) -> Vec<Arc<Pmu>> {
        self.pmus_named(|_| true)
    }

    /// Whether sysfs lists any PMU. It does not where sysfs is hidden or the kernel has no perf events.
    pub fn lists_pmus(&self) -> bool {
        !self.entries().is_empty()
    }

    /// The PMUs in the CPU cores: none without hardware counters, several on a hybrid CPU.
    pub fn core_pmus(&self) -> &[Arc<Pmu>] {
        self.core_pmus.get_or_init(|| {
            let dir = self.pmu_dir();
            let mut cores = self.pmus_named(|name| pmu::is_core(&dir, name));
            cores.retain(|pmu| pmu.cpus().is_none_or(|cpus| !cpus.is_empty()));
            cores
        })
    }

    /// Whether the cores are of several types, each with its own PMU.
    pub fn is_hybrid(&self) -> bool {
        self.core_pmus().len() > 1
    }

    /// Whether tracefs is mounted, though perhaps closed to this user.
    pub fn has_tracefs(&self) -> bool {
        Tracefs::find(self).map_or_else(|unreachable| unreachable.mounted, |_| true)
    }

    /// Every tracepoint, as `subsystem:name`. `None` if tracefs is out of reach.
    pub fn tracepoints(&self) -> Option<Vec<String>> {
        Tracefs::find(self).ok().map(|tracefs| tracefs.names())
    }

    /// tracefs's `events` directory, unless it is out of reach.
    pub fn tracefs_events(&self) -> Option<PathBuf> {
        Tracefs::find(self).ok().map(|tracefs| tracefs.0)
    }

    /// The CPUs that are online.
    pub fn online_cpus(&self) -> io::Result<CpuSet> {
        let list = read_file(&self.root.join("sys/devices/system/cpu/online"))?;
        list.parse().map_err(io::Error::other)
    }

    /// The value of the sysctl `kernel.NAME`.
    pub fn kernel_setting(&self, name: &str) -> Option<i64> {
        read_line(&self.root.join("proc/sys/kernel").join(name))?.parse().ok()
    }

    /// What sysfs says about the CPUs in `file`, such as `smt/active`.
    pub(crate) fn cpu_file(&self, file: &str) -> Option<String> {
        read_line(&self.root.join("sys/devices/system/cpu").join(file))
    }

    /// What sort of virtual machine this is, such as "a KVM guest".
    pub fn virtualization(&self) -> Option<&'static str> {
        const SIGNS: [(&str, &str, &str); 5] = [
            (CLOCK_SOURCES, "kvm-clock", "a KVM guest"),
            (CLOCK_SOURCES, "hyperv", "a Hyper-V guest"),
            (CLOCK_SOURCES, "xen", "a Xen guest"),
            ("sys/class/dmi/id/sys_vendor", "VMware", "a VMware guest"),
            ("sys/firmware/devicetree/base/compatible", "dummy-virt", "a virtual machine"),
        ];
        const CLOCK_SOURCES: &str = "sys/devices/system/clocksource/clocksource0/available_clocksource";
        let shows = |file, sign| read_line(&self.root.join(file)).is_some_and(|text| text.contains(sign));
        let by_flag = || self.cpuinfo()?.contains(" hypervisor").then_some("a virtual machine");
        SIGNS.iter().find(|(file, sign, _)| shows(file, *sign)).map(|&(_, _, kind)| kind).or_else(by_flag)
    }

    /// Where the cgroup hierarchy that perf events follow is mounted.
    pub fn cgroup_root(&self) -> Option<PathBuf> {
        // The controller leaves version 2 when a version 1 hierarchy claims it.
        self.mount_point("cgroup", "perf_event").or_else(|| self.mount_point("cgroup2", ""))
    }

    pub(crate) fn pmu_names(&self) -> impl Iterator<Item = &str> {
        self.entries().iter().map(|entry| entry.name.as_str())
    }

    /// The PMUs whose names are `wanted`, less any that cannot be read.
    pub(crate) fn pmus_named(&self, wanted: impl Fn(&str) -> bool) -> Vec<Arc<Pmu>> {
        self.load(wanted).filter_map(|loaded| loaded.as_ref().ok().cloned()).collect()
    }

    /// For a sum over PMUs, which would be short without one of them.
    pub(crate) fn every_pmu_named(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<Arc<Pmu>>, Error> {
        self.load(wanted).cloned().collect()
    }

    fn load(&self, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &Result<Arc<Pmu>, Error>> {
        let entries = self.entries().iter().filter(move |entry| wanted(&entry.name));
        entries
            .map(|entry| entry.loaded.get_or_init(|| Pmu::load(&self.pmu_dir(), &entry.name).map(Arc::new)))
    }

    /// A copy of sysfs made without its links has the PMUs only among the other devices.
    fn pmu_dir(&self) -> PathBuf {
        let linked = self.root.join(PMU_DIR);
        if self.root == Path::new("/") || linked.exists() { linked } else { self.root.join("sys/devices") }
    }

    fn entries(&self) -> &[PmuEntry] {
        self.pmus.get_or_init(|| {
            let mut names = list_dir(&self.pmu_dir()).unwrap_or_default();
            if !self.pmu_dir().ends_with(PMU_DIR) {
                names.retain(|name| self.pmu_dir().join(name).join("type").exists());
            }
            // Keeps a family together, with unit 2 before unit 10.
            names.sort_by(|a, b| (family(a), a.len()).cmp(&(family(b), b.len())));
            names.into_iter().map(|name| PmuEntry { name, loaded: OnceLock::new() }).collect()
        })
    }

    /// The first mount of `filesystem` whose options include `option`.
    fn mount_point(&self, filesystem: &str, option: &str) -> Option<PathBuf> {
        let mounts = input::read_bytes(&self.root.join("proc/mounts"), MAX_MOUNTS_BYTES).ok()?;
        String::from_utf8_lossy(&mounts).lines().find_map(|line| {
            match line.split(' ').collect::<Vec<_>>()[..] {
                [_, path, kind, options, ..] if kind == filesystem && options.contains(option) => {
                    Some(self.root.join(path.trim_start_matches('/').replace("\\040", " ")))
                }
                _ => None,
            }
        })
    }
}

fn read_file(path: &Path) -> io::Result<String> {
    input::read_text(path, MAX_FILE_BYTES)
}

fn read_line(path: &Path) -> Option<String> {
    read_if_present(path).ok()?
}

/// For a file whose absence has a meaning, which one that cannot be read must not take on.
fn read_if_present(path: &Path) -> Result<Option<String>, Error> {
    match read_file(path) {
        Ok(text) => Ok(Some(text.trim().to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => {
            Err(Error::new(ErrorKind::BadMachine, format!("cannot read {}: {error}", path.display())))
        }
    }
}

/// The names in `dir`, sorted.
fn list_dir(dir: &Path) -> io::Result<Vec<String>> {
    let mut names: Vec<String> =
        fs::read_dir(dir)?.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
    names.sort_unstable();
    Ok(names)
}
