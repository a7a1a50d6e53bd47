//! A CPU model: its PMUs, and the tables that name their events.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::cpu_id::CpuId;
use super::store::schema::SectionKind;
use super::store::{Book, Heading, Store, Table};
use super::{added, user_catalogs};
use crate::error::{Error, ErrorKind};
use crate::input::is_blank;
use crate::machine::{Pmu, PmuKind};
use crate::suggest::nearest;

/// Whose design a CPU's counters are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the design of that name")]
pub enum Vendor {
    Intel,
    Amd,
    Arm,
    Power,
    S390,
    RiscV,
    Itanium,
    Other,
}

impl Vendor {
    const WORDS: [(Self, &str); 7] = [
        (Self::Intel, "intel"),
        (Self::Amd, "amd"),
        (Self::Arm, "arm"),
        (Self::Power, "power"),
        (Self::S390, "s390"),
        (Self::RiscV, "riscv"),
        (Self::Itanium, "itanium"),
    ];

    /// Its word in the tables, such as `intel`.
    pub fn word(self) -> &'static str {
        Self::WORDS.iter().find(|(vendor, _)| *vendor == self).map_or("other", |(_, word)| word)
    }

    pub(crate) fn of(heading: &Heading) -> Self {
        let word = heading.property("vendor");
        Self::WORDS.iter().find(|(_, known)| Some(*known) == word).map_or(Self::Other, |(vendor, _)| *vendor)
    }
}

/// A CPU model, with the vendor's event names and libpfm's.
///
/// ```
/// let model = pmuon_events::Model::named("skylake")?;
/// assert_eq!(model.encode("inst_retired.any_p:u")?.config[0], 0xc0);
/// # Ok::<(), pmuon_events::Error>(())
/// ```
pub struct Model {
    /// The added catalogs, Linux's tables and libpfm's, where they exist.
    books: Vec<Book>,
    added_files: Vec<PathBuf>,
    vendor: Vendor,
    units: Vec<Unit>,
}

/// One of a model's PMUs, or a family of like ones.
pub struct Unit {
    pub(crate) pmu_name: &'static str,
    kind: PmuKind,
    /// In order of precedence.
    pub(crate) vendor_tables: Vec<Table>,
    pub(crate) libpfm_tables: Vec<Table>,
    built_in: OnceLock<Arc<Pmu>>,
}

fn is_libpfm(heading: &Heading) -> bool {
    heading.ends_with("names=libpfm")
}

pub(crate) fn covers(heading: &Heading, id: &CpuId) -> bool {
    // A model has one maker, so its first rule rules most of them out.
    let initial = heading.rules().bytes().next();
    initial.zip(id.as_str().bytes().next()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(&b))
        && heading.values("cpu").any(|rule| id.matches(rule))
}

/// Ignores letter case and punctuation, and a directory as in `arm/neoverse-n1`.
pub(crate) fn is_called(heading: &Heading, typed: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !b"-_ ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    let typed = typed.bytes().rposition(|byte| byte == b'/').map_or(typed, |slash| &typed[slash + 1..]);
    let is_typed = |name| letters(name).eq(letters(typed));
    is_typed(heading.name) || (heading.mentions("alias=") && heading.values("alias").any(is_typed))
}

impl Model {
    /// The model of the running CPU, or of the first core on a hybrid Arm one. `None` if it is unknown.
    pub fn host() -> Result<Option<Self>, Error> {
        let id = crate::Machine::host().cpu_id(None);
        id.map_or(Ok(None), |id| Self::for_cpu(&id, user_catalogs().as_deref()))
    }

    /// Finds a model by Linux's name (`sapphirerapids`), libpfm's (`spr`) or a [`CpuId`].
    pub fn named(name: &str) -> Result<Self, Error> {
        Self::find(name, user_catalogs().as_deref())
    }

    /// The name of every model: added ones, Linux's, and then libpfm's.
    pub fn names() -> Result<Vec<&'static str>, Error> {
        Self::names_in(user_catalogs().as_deref())
    }

    pub(crate) fn names_in(catalogs: Option<&Path>) -> Result<Vec<&'static str>, Error> {
        let added =
            catalogs.map_or(Ok(Vec::new()), added::files)?.into_iter().map(|path| added::heading(&path));
        let mut names = Vec::new();
        for heading in added.chain(Store::built_in().books().map(|book| Ok(book.heading()))) {
            let name = heading?.name;
            names.extend((!names.contains(&name)).then_some(name));
        }
        Ok(names)
    }

    pub(crate) fn find(name: &str, catalogs: Option<&Path>) -> Result<Self, Error> {
        let name = name.trim_matches(is_blank);
        if let Some(model) = Self::by_name(name, catalogs)? {
            return Ok(model);
        }
        let id = CpuId::parse(name);
        if let Some(model) = id.as_ref().map_or(Ok(None), |id| Self::for_cpu(id, catalogs))? {
            return Ok(model);
        }
        let what = if id.is_some() { "no model is known for the CPU" } else { "unknown model" };
        Err(Error::new(ErrorKind::UnknownName, format!("{what} `{}`", name.escape_debug()))
            .suggest(nearest(name, Self::names_in(catalogs)?))
            .help("`pmuon catalog list` shows the models, and `pmuon catalog add DIR` adds one")
            .blame_non_ascii(name))
    }

    pub(crate) fn by_name(name: &str, catalogs: Option<&Path>) -> Result<Option<Self>, Error> {
        let has_table = |book: &Book| {
            is_libpfm(&book.heading())
                && book
                    .sections(SectionKind::Table)
                    .any(|table| super::pfm::box_named(&table, name).is_some())
        };
        let built_in = || Store::built_in().books();
        let named = match added::find(catalogs, |heading| is_called(heading, name))?.first() {
            Some(&(_, book)) => Some(book),
            None => built_in()
                .find(|book| is_called(&book.heading(), name))
                .or_else(|| built_in().find(has_table)),
        };
        let Some(named) = named.map(Book::heading) else { return Ok(None) };
        let id = named.values("cpu").find_map(CpuId::first_of);
        let (is_libpfms, is_built_in) = (is_libpfm(&named), Self::is_built_in(&named));
        Self::gather(catalogs, |heading| match &id {
            _ if heading.name == named.name => true,
            // An earlier rule may cover the same CPU, but not under the same set of names.
            _ if is_libpfm(heading) == is_libpfms && is_built_in && Self::is_built_in(heading) => false,
            Some(id) => covers(heading, id),
            None => false,
        })
    }

    pub(crate) fn for_cpu(id: &CpuId, catalogs: Option<&Path>) -> Result<Option<Self>, Error> {
        Self::gather(catalogs, |heading| covers(heading, id))
    }

    /// The tables of a system on a chip, which no CPU id selects.
    pub(crate) fn of_book(book: Book) -> Self {
        Self::assemble(vec![book], Vec::new())
    }

    fn is_built_in(heading: &Heading) -> bool {
        Store::built_in().0.as_ptr_range().contains(&heading.name.as_ptr())
    }

    fn gather(catalogs: Option<&Path>, wanted: impl Fn(&Heading) -> bool) -> Result<Option<Self>, Error> {
        let (added_files, added): (Vec<_>, Vec<_>) = added::find(catalogs, &wanted)?.into_iter().unzip();
        let mut built_in = [None; 2];
        for book in Store::built_in().books() {
            let heading = book.heading();
            let found = &mut built_in[usize::from(is_libpfm(&heading))];
            *found = found.or_else(|| wanted(&heading).then_some(book));
        }
        let books: Vec<Book> = added.into_iter().chain(built_in.into_iter().flatten()).collect();
        Ok((!books.is_empty()).then(|| Self::assemble(books, added_files)))
    }

    fn assemble(books: Vec<Book>, added_files: Vec<PathBuf>) -> Self {
        let mut units: Vec<Unit> = Vec::new();
        for book in &books {
            let libpfm = is_libpfm(&book.heading());
            for table in book.sections(SectionKind::Table) {
                let pmu_name = table.heading.property("pmu").unwrap_or(table.heading.name);
                let position = units.iter().position(|unit| unit.pmu_name == pmu_name).unwrap_or_else(|| {
                    units.push(Unit::new(pmu_name));
                    units.len() - 1
                });
                let Unit { vendor_tables, libpfm_tables, .. } = &mut units[position];
                if libpfm { libpfm_tables } else { vendor_tables }.push(table);
            }
        }
        units.sort_by_key(|unit| (unit.kind != PmuKind::Core, unit.pmu_name != "cpu_core"));
        let mut vendors = books.iter().map(|book| Vendor::of(&book.heading()));
        let vendor = vendors.find(|&vendor| vendor != Vendor::Other).unwrap_or(Vendor::Other);
        Self { vendor, books, added_files, units }
    }

    /// Its name in an added catalog, else Linux's, else libpfm's.
    pub fn name(&self) -> &'static str {
        self.books[0].heading().name
    }

    pub(crate) fn heading(&self) -> Heading {
        self.books[0].heading()
    }

    /// Each of those names that it has.
    pub fn all_names(&self) -> impl Iterator<Item = &'static str> {
        self.books.iter().map(|book| book.heading().name)
    }

    /// Whose design its counters are.
    pub fn vendor(&self) -> Vendor {
        self.vendor
    }

    /// The CPU ids that select it.
    pub fn cpu_rules(&self) -> impl Iterator<Item = &'static str> {
        self.books[0].heading().values("cpu")
    }

    /// The files of the added catalogs that it uses, the latest first.
    pub fn added_files(&self) -> &[PathBuf] {
        &self.added_files
    }

    /// The files of the user's added model `name`, even if they are damaged.
    pub fn added_files_named(name: &str) -> Vec<PathBuf> {
        let built_in = Self::by_name(name.trim(), None).ok().flatten();
        let mut names: Vec<&str> = vec![name.trim()];
        names.extend(built_in.iter().flat_map(Self::all_names).map(|name| -> &str { name }));
        let is_it = |file: &PathBuf| match added::heading(file) {
            Ok(heading) => names.iter().any(|name| is_called(&heading, name)),
            Err(_) => file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(names[0])),
        };
        user_catalogs().and_then(|dir| added::files(&dir).ok()).into_iter().flatten().filter(is_it).collect()
    }

    /// Its PMUs, the cores first.
    pub fn units(&self) -> &[Unit] {
        &self.units
    }

    /// The PMU of `unit` as Linux would describe it. Its type is a guess unless [`Pmu::has_fixed_type`].
    pub fn pmu<'m>(&'m self, unit: &'m Unit) -> &'m Arc<Pmu> {
        unit.built_in.get_or_init(|| Arc::new(Pmu::built_in(self, unit.pmu_name, unit.kind)))
    }

    pub(crate) fn is_called(&self, typed: &str) -> bool {
        self.books.iter().any(|book| is_called(&book.heading(), typed))
    }

    /// The formulas of its added catalogs.
    pub(crate) fn metric_tables(&self) -> impl Iterator<Item = Table> {
        self.books.iter().flat_map(|book| book.sections(SectionKind::Metrics))
    }
}

impl Unit {
    fn new(pmu_name: &'static str) -> Self {
        let kind = match pmu_name {
            "cpu" | "cpu_core" | "cpu_atom" | "cpu_lowpower" | "cpum_cf" => PmuKind::Core,
            "pai_crypto" | "pai_ext" => PmuKind::Other,
            _ => PmuKind::Uncore,
        };
        Self {
            pmu_name,
            kind,
            vendor_tables: Vec::new(),
            libpfm_tables: Vec::new(),
            built_in: OnceLock::new(),
        }
    }

    /// The PMU's name in sysfs, without the number of a repeated unit. Any sole core PMU is `cpu`.
    pub fn name(&self) -> &'static str {
        self.pmu_name
    }

    /// What its counters belong to.
    pub fn kind(&self) -> PmuKind {
        self.kind
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &Table> {
        self.vendor_tables.iter().chain(&self.libpfm_tables)
    }

    /// Whether the PMU called `name` in sysfs is one of these. `hisi_sccl,l3c` is `hisi_sccl3_l3c0`.
    pub(crate) fn covers(&self, name: &str) -> bool {
        let common = self.pmu_name.bytes().zip(name.bytes()).take_while(|(own, other)| own == other).count();
        if self.pmu_name.as_bytes().get(common).is_some_and(|&next| next != b',') {
            return false;
        }
        let mut rest = Some(name);
        for part in self.pmu_name.split(',') {
            let separated =
                rest.map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '_'));
            rest = separated.and_then(|rest| rest.strip_prefix(part));
        }
        let is_numbered = self.pmu_name.ends_with(|c: char| c.is_ascii_digit());
        rest.is_some_and(|rest| match rest.strip_prefix('_') {
            Some(number) => {
                number.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'_')
                    && number.contains(|c: char| c.is_ascii_digit())
            }
            None => {
                rest.is_empty()
                    || (!is_numbered && rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_'))
            }
        })
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.name()).finish()
    }
}

impl fmt::Debug for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Unit").field(&self.pmu_name).finish()
    }
}
