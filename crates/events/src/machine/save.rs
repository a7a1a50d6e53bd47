//! Copies the files that describe a machine, for [`Machine::saved`] to read elsewhere.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::cpu::midr_file;
use super::{Machine, PMU_DIR, Tracefs, list_dir, read_if_present, read_line};
use crate::catalog::added::MAX_FILE_BYTES;
use crate::error::{Error, ErrorKind};
use crate::input::read_text;

pub(super) const CATALOGS: &str = "catalogs";
pub(super) const CPU_ID: &str = "cpu-id";
/// Users keep saved machines, so every later release has to read this format.
const MARKER: (&str, &str) = ("pmuon-machine", "format 1");

const SINGLE_FILES: [&str; 7] = [
    "proc/sys/kernel/nmi_watchdog",
    "proc/sys/kernel/osrelease",
    "proc/sys/kernel/perf_event_paranoid",
    "proc/sys/kernel/perf_user_access",
    "sys/devices/system/cpu/online",
    "sys/devices/system/cpu/smt/active",
    "sys/devices/system/cpu/smt/control",
];
const PMU_FILES: [&str; 4] = ["type", "cpus", "cpumask", "identifier"];
const PMU_DIRS: [&str; 3] = ["format", "events", "caps"];
const TOPOLOGY_FILES: [&str; 4] = ["physical_package_id", "die_id", "core_id", "thread_siblings_list"];

/// The firmware's table of persistent memory. Only its presence is saved.
const NFIT: &str = "sys/firmware/acpi/tables/NFIT";
const TSC_HERTZ: &str = "tsc-hertz";

impl Machine {
    pub(crate) fn has_persistent_memory(&self) -> bool {
        self.root.join(NFIT).exists()
    }

    pub(crate) fn tsc_hertz(&self) -> Option<u64> {
        if self.root == Path::new("/") {
            this_cpus_tsc_hertz()
        } else {
            read_line(&self.root.join(TSC_HERTZ))?.parse().ok()
        }
    }

    /// The machine that [`save`](Self::save) wrote to `dir`, or any copy of a `sys` and `proc` tree.
    pub fn saved(dir: impl Into<PathBuf>) -> Result<Self, Error> {
        let machine = Self::from_root(dir);
        let refuse =
            |why: &str| Err(Error::new(ErrorKind::BadMachine, format!("{} {why}", machine.root.display())));
        if !machine.root.is_dir() {
            return refuse("is not a directory");
        }
        match read_if_present(&machine.root.join(MARKER.0))? {
            Some(format) if format == MARKER.1 => Ok(machine),
            Some(format) if format.is_empty() => refuse("was not saved to the end; save it again"),
            Some(format) if format.starts_with("format ") => refuse("was saved by a later release of pmuon"),
            Some(_) => refuse(&format!("is damaged: `{}` should say `{}`", MARKER.0, MARKER.1)),
            None if machine.pmus().is_empty() => refuse("is not a saved machine: it lists no PMU under sys"),
            _ => Ok(machine),
        }
    }

    /// Writes what decides this machine's encodings and plans into `dir`, which must be new or empty.
    ///
    /// That is its PMUs, CPU ids, topology, perf settings, readable tracepoints and added catalogs.
    pub fn save(&self, dir: &Path) -> Result<(), Error> {
        let failed = |error: io::Error| {
            Error::new(
                ErrorKind::BadMachine,
                format!("cannot save the machine in {}: {error}", dir.display()),
            )
        };
        let files = self.describing_files()?;
        fs::create_dir_all(dir).and_then(|()| discard_unfinished(dir)).map_err(failed)?;
        if !list_dir(dir).map_err(failed)?.is_empty() {
            return Err(failed(io::Error::other("the directory is not empty")));
        }
        write(dir, files).inspect_err(|_| _ = discard_unfinished(dir)).map_err(failed)
    }

    /// Paths and contents.
    fn describing_files(&self) -> Result<Vec<(PathBuf, String)>, Error> {
        let mut files = Vec::new();
        let mut copy = |from: &Path, to: &Path| {
            files.extend(read_text(from, MAX_FILE_BYTES).map(|content| (to.to_owned(), content)))
        };
        let mut paths: Vec<String> = SINGLE_FILES.map(str::to_owned).into();
        for cpu in self.online_cpus().unwrap_or_default().iter() {
            paths.push(midr_file(cpu));
            paths.extend(
                TOPOLOGY_FILES.map(|file| format!("sys/devices/system/cpu/cpu{cpu}/topology/{file}")),
            );
        }
        paths.iter().for_each(|path| copy(&self.root.join(path), Path::new(path)));
        for name in self.pmu_names() {
            let (from, to) = (self.pmu_dir().join(name), Path::new(PMU_DIR).join(name));
            let within = |dir| {
                list_dir(&from.join(dir))
                    .unwrap_or_default()
                    .into_iter()
                    .map(move |file| format!("{dir}/{file}"))
            };
            for file in PMU_FILES.map(str::to_owned).into_iter().chain(PMU_DIRS.into_iter().flat_map(within))
            {
                copy(&from.join(&file), &to.join(&file));
            }
        }
        let models = self.core_types()?.iter().filter_map(|core_type| core_type.model.as_ref());
        let layers: Vec<&PathBuf> = models.flat_map(|model| model.added_files()).collect();
        // The latest is written last, and is also first by name, for copies that lose the times.
        for (rank, added) in layers.iter().enumerate().rev() {
            let name = format!("{rank:03}-{}", added.file_name().unwrap_or_default().display());
            copy(added, &Path::new(CATALOGS).join(name));
        }
        for (name, id) in Tracefs::find(self).iter().flat_map(Tracefs::ids) {
            files.push((
                format!("sys/kernel/tracing/events/{}/id", name.replace(':', "/")).into(),
                format!("{id}\n"),
            ));
        }
        // The id alone, as procfs has serial numbers on some machines.
        files.extend(self.cpu_id(None).map(|id| (CPU_ID.into(), format!("{id}\n"))));
        files.extend(self.has_persistent_memory().then(|| (NFIT.into(), String::new())));
        files.extend(self.tsc_hertz().map(|hertz| (TSC_HERTZ.into(), format!("{hertz}\n"))));
        Ok(files)
    }
}

/// The marker stays empty until the rest is there, as a part of a machine would pass for a smaller one.
fn write(dir: &Path, files: Vec<(PathBuf, String)>) -> io::Result<()> {
    let mut marker = File::create_new(dir.join(MARKER.0))?;
    fs::create_dir(dir.join(CATALOGS))?;
    for (path, content) in files {
        let path = dir.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create_new(path)?.write_all(content.as_bytes())?;
    }
    marker.write_all(format!("{}\n", MARKER.1).as_bytes())
}

/// Removes what a save has left that failed or was killed. It follows no link.
fn discard_unfinished(dir: &Path) -> io::Result<()> {
    let is_unfinished = dir.join(MARKER.0).symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == 0);
    for name in ["sys", "proc", CATALOGS, CPU_ID, TSC_HERTZ, MARKER.0].iter().filter(|_| is_unfinished) {
        let path = dir.join(name);
        match path.symlink_metadata() {
            Ok(entry) if entry.is_dir() => fs::remove_dir_all(path)?,
            Ok(_) => fs::remove_file(path)?,
            Err(_) => {}
        }
    }
    Ok(())
}

fn this_cpus_tsc_hertz() -> Option<u64> {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        let cpu = raw_cpuid::CpuId::new();
        let base =
            || Some(u64::from(cpu.get_processor_frequency_info()?.processor_base_frequency()) * 1_000_000);
        let hertz = cpu.get_tsc_info().and_then(|tsc| tsc.tsc_frequency()).or_else(base);
        hertz.filter(|&hertz| hertz > 0)
    }
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    None
}
