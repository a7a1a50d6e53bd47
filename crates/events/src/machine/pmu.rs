//! One PMU's directory in sysfs.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::format::Format;
use super::{list_dir, read_if_present};
use crate::catalog::store::source::parse_scale;
use crate::catalog::{Key, Model};
use crate::cpu_set::CpuSet;
use crate::error::Error;
use crate::event::attr_type;
use crate::syntax::{parse_number, parse_terms};

/// What a PMU's counters belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PmuKind {
    /// The kernel's own events, which never compete for counters.
    Software,
    /// The counters in a CPU core.
    Core,
    /// A unit that several CPUs share, such as a memory controller. It cannot follow a task.
    Uncore,
    /// Another source that can follow a task, such as `msr`.
    Other,
}

/// A source of events that the kernel lists in sysfs.
#[derive(Debug)]
pub struct Pmu {
    name: String,
    files: Files,
    attr_type: u32,
    kind: PmuKind,
    cpus: Option<CpuSet>,
    terms: OnceLock<Vec<String>>,
    events: OnceLock<Vec<String>>,
    /// The terms that tables use, by [`Key`].
    formats: [OnceLock<Result<Option<Format>, Error>>; Key::TERMS],
}

#[derive(Debug)]
enum Files {
    Sysfs(PathBuf),
    /// Paths within the directory, and their content.
    BuiltIn(Vec<(&'static str, &'static str)>),
}

impl Files {
    fn path(&self, file: &str) -> PathBuf {
        if let Self::Sysfs(dir) = self { dir.join(file) } else { file.into() }
    }

    fn read(&self, file: &str) -> Result<Option<String>, Error> {
        match self {
            Self::Sysfs(dir) => read_if_present(&dir.join(file)),
            Self::BuiltIn(files) => {
                Ok(files.iter().find(|(path, _)| *path == file).map(|&(_, content)| content.to_owned()))
            }
        }
    }

    fn parse<T>(&self, file: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Error> {
        self.read(file)?
            .map(|text| parse(&text).ok_or_else(|| Error::unreadable(&self.path(file))))
            .transpose()
    }

    fn require<T>(&self, file: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, Error> {
        self.parse(file, parse)?.ok_or_else(|| Error::unreadable(&self.path(file)))
    }

    /// `dir` ends in a slash.
    fn list(&self, dir: &str) -> Vec<String> {
        match self {
            Self::Sysfs(root) => list_dir(&root.join(dir)).unwrap_or_default(),
            Self::BuiltIn(files) => {
                files.iter().filter_map(|(path, _)| Some(path.strip_prefix(dir)?.to_owned())).collect()
            }
        }
    }
}

/// A named event in a PMU's `events` directory.
pub(crate) struct Alias {
    pub path: PathBuf,
    pub terms: String,
    pub scale: f64,
    pub unit: String,
    pub snapshot: bool,
}

pub(super) fn is_core(parent: &Path, name: &str) -> bool {
    // Looking into a PMU's directory takes 10 µs or more.
    const NEVER_CORE: [&str; 10] = [
        "uncore",
        "software",
        "tracepoint",
        "breakpoint",
        "kprobe",
        "uprobe",
        "msr",
        "power",
        "cstate",
        "amd_",
    ];
    matches!(name, "cpu" | "cpum_cf")
        || (!NEVER_CORE.iter().any(|start| name.starts_with(start))
            && parent.join(name).join("cpus").exists())
}

impl Pmu {
    pub(super) fn load(parent: &Path, name: &str) -> Result<Self, Error> {
        let files = Files::Sysfs(parent.join(name));
        let attr_type = files.require("type", |text| text.parse().ok())?;
        let cpus_in = |file| files.parse(file, |text| text.parse::<CpuSet>().ok());
        let (kind, cpus) = if is_core(parent, name) {
            (PmuKind::Core, cpus_in("cpus")?)
        } else if let Some(cpus) = cpus_in("cpumask")? {
            // SPE's mask lists the cores that have it, and it follows tasks there.
            (if name.starts_with("arm_spe") { PmuKind::Other } else { PmuKind::Uncore }, Some(cpus))
        } else if matches!(attr_type, attr_type::SOFTWARE | attr_type::TRACEPOINT | attr_type::BREAKPOINT) {
            (PmuKind::Software, None)
        } else {
            (PmuKind::Other, None)
        };
        Ok(Self::new(name, files, attr_type, kind, cpus))
    }

    /// The PMU that Linux would list as `name` on `model`.
    pub(crate) fn built_in(model: &Model, name: &str, kind: PmuKind) -> Self {
        // Linux numbers the others as it finds them. These are typical.
        let attr_type = match name {
            "cpu" | "cpu_core" | "cpum_cf" => attr_type::RAW,
            "cpu_atom" => 10,
            "cpu_lowpower" => 11,
            _ => u32::MAX,
        };
        let cpus = (kind == PmuKind::Uncore).then(|| CpuSet::from_iter([0]));
        Self::new(
            &name.replace(',', "_"),
            Files::BuiltIn(super::built_in::files(model, name)),
            attr_type,
            kind,
            cpus,
        )
    }

    fn new(name: &str, files: Files, attr_type: u32, kind: PmuKind, cpus: Option<CpuSet>) -> Self {
        let (terms, events, formats) =
            (OnceLock::new(), OnceLock::new(), [const { OnceLock::new() }; Key::TERMS]);
        Self { name: name.to_owned(), files, attr_type, kind, cpus, terms, events, formats }
    }

    /// Whether it comes from the catalog, and not from a machine's sysfs.
    pub fn is_built_in(&self) -> bool {
        matches!(self.files, Files::BuiltIn(_))
    }

    /// Whether [`attr_type`](Self::attr_type) is known. Linux assigns most types as it boots.
    pub fn has_fixed_type(&self) -> bool {
        !self.is_built_in() || self.attr_type == attr_type::RAW
    }

    /// Its name in sysfs.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name without the number of a repeated unit: `uncore_imc` for `uncore_imc_3`.
    pub fn family(&self) -> &str {
        family(&self.name)
    }

    /// Its value of `perf_event_attr.type`.
    pub fn attr_type(&self) -> u32 {
        self.attr_type
    }

    /// What its counters belong to.
    pub fn kind(&self) -> PmuKind {
        self.kind
    }

    /// The CPUs of a core type, or those through which an uncore unit is read. `None` means all.
    pub fn cpus(&self) -> Option<&CpuSet> {
        self.cpus.as_ref()
    }

    /// The names of its format terms.
    pub fn terms(&self) -> &[String] {
        self.terms.get_or_init(|| self.files.list("format/"))
    }

    /// The names of its events.
    pub fn events(&self) -> &[String] {
        self.events.get_or_init(|| {
            let mut names = self.files.list("events/");
            names.retain(|name| {
                ![".scale", ".unit", ".per-pkg", ".snapshot"].iter().any(|end| name.ends_with(end))
            });
            names
        })
    }

    /// Sets the bits with which an event asks to be readable from user space, as Arm requires.
    pub fn request_user_access(&self, config: &mut [u64; 5]) {
        self.set_flag("rdpmc", config);
    }

    /// Sets the one-bit field `term` in `config`, if the PMU has it.
    pub fn set_flag(&self, term: &str, config: &mut [u64; 5]) {
        if let Ok(Some(format)) = self.format(term) {
            format.merge(1, config);
        }
    }

    /// The names and contents of the files in its `caps` directory.
    pub fn capabilities(&self) -> Vec<(String, String)> {
        let read = |name: String| self.file(&format!("caps/{name}")).map(|content| (name, content));
        self.files.list("caps/").into_iter().filter_map(read).collect()
    }

    pub(crate) fn has_event(&self, name: &str) -> bool {
        find(self.events(), name).is_some()
    }

    pub(crate) fn format(&self, term: &str) -> Result<Option<Format>, Error> {
        let Some(term) = find(self.terms(), term) else { return Ok(Format::whole_word(term)) };
        // Linux misprints this one bit of Intel's power unit as a field over all its neighbours.
        let parse = |text: &str| {
            Format::parse(if (&**term, text) == ("occ_edge", "config:14-51") { "config:31" } else { text })
        };
        self.files.require(&format!("format/{term}"), parse).map(Some)
    }

    /// The field for one of a table's terms, under whichever name this PMU has it.
    #[inline]
    pub(crate) fn format_of(&self, key: Key) -> Result<Option<Format>, Error> {
        let find = || {
            let synonyms: &[&str] = match key {
                Key::Cmask => &["thresh", "threshold"],
                Key::Offcore => &["offmodule_rsp", "snoop_rsp"],
                _ => &[],
            };
            [key.word()].iter().chain(synonyms).find_map(|term| self.format(term).transpose()).transpose()
        };
        self.formats[key as usize].get_or_init(find).clone()
    }

    /// The content of one of its files, such as `caps/pmu_name`.
    pub(crate) fn file(&self, file: &str) -> Option<String> {
        self.files.read(file).ok()?
    }

    /// The event code and unit mask of an x86 PMU's named event, as `config` has them.
    pub(crate) fn code_of(&self, name: &str) -> Option<u64> {
        let alias = self.alias(name).ok()??;
        let terms = parse_terms(&alias.terms).ok()?;
        let field = |name| parse_number(terms.iter().find(|term| term.name == name)?.value?);
        Some(field("event")? | field("umask").unwrap_or(0) << 8)
    }

    pub(crate) fn alias(&self, name: &str) -> Result<Option<Alias>, Error> {
        let Some(name) = find(self.events(), name) else { return Ok(None) };
        let file = |ending: &str| format!("events/{name}{ending}");
        Ok(Some(Alias {
            path: self.files.path(&file("")),
            terms: self.files.require(&file(""), |text| Some(text.to_owned()))?,
            scale: self.files.parse(&file(".scale"), parse_scale)?.unwrap_or(1.0),
            unit: self.files.read(&file(".unit"))?.unwrap_or_default(),
            snapshot: self.files.read(&file(".snapshot"))?.is_some_and(|flag| flag != "0"),
        }))
    }
}

/// Units are numbered in decimal, or by a hexadecimal address on Arm servers.
pub(crate) fn family(name: &str) -> &str {
    let is_number =
        |text: &str| text.bytes().all(|b| b.is_ascii_hexdigit()) && text.bytes().any(|b| b.is_ascii_digit());
    match name.rsplit_once('_') {
        // In `armv9_cortex_a510` the ending is a model, though it reads as an address.
        Some((stem, _)) if stem.ends_with("_cortex") => name,
        Some((stem, unit)) if is_number(unit) && (unit.len() > 3 || unit.parse::<u32>().is_ok()) => stem,
        _ => name,
    }
}

fn find<'a>(names: &'a [String], wanted: &str) -> Option<&'a String> {
    names.iter().find(|name| name.eq_ignore_ascii_case(wanted))
}
