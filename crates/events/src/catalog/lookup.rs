//! Looks a name up among the vendor's names, and then among libpfm's.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use super::model::{Model, Unit};
use super::native::Native;
use super::pfm::Spelling;
use super::store::Table;
use super::store::schema::NameKey;
use super::written::{Part, Written, position_of};
use super::{pfm, vendor};
use crate::error::{Error, ErrorKind};
use crate::machine::{Pmu, PmuKind};
use crate::suggest::{listed, nearest};

/// A name, ready for any number of tables.
pub(crate) struct Query<'a> {
    /// Without `level`.
    pub written: Written<'a>,
    /// A last `:u` or `:k`. Without it, most names are found at the first try.
    level: Option<char>,
    key: NameKey,
    hash: usize,
    /// The length and hash of libpfm's name, which ends at the first separator.
    first_part: OnceCell<(usize, usize)>,
}

/// The PMUs that a prefix leaves.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'m> {
    Model,
    Unit(&'m Unit),
    /// One of libpfm's PMUs, and which of its repeated units.
    Table {
        unit: &'m Unit,
        table: &'m Table,
        number: Option<u32>,
    },
}

impl<'a> Query<'a> {
    #[inline]
    pub fn new(mut written: Written<'a>) -> Self {
        let level = match *written.body.as_bytes() {
            [.., last, b':', level @ (b'u' | b'k')] if last != b':' => Some(char::from(level)),
            _ => None,
        };
        written.body = &written.body[..written.body.len() - level.map_or(0, |_| 2)];
        let key = NameKey::new(written.body);
        Self { written, level, hash: key.hash(), key, first_part: OnceCell::new() }
    }

    #[inline]
    fn add_level_to(&self, native: &mut Native<'_>) {
        self.level.into_iter().for_each(|level| _ = native.modifiers.take_letter(level));
    }

    #[inline]
    fn libpfm_name(&self) -> pfm::Name<'a> {
        let body = self.written.body;
        let &(length, hash) = self.first_part.get_or_init(|| {
            let name = pfm::Name::new(body);
            (name.text.len(), name.hash)
        });
        pfm::Name { text: &body[..length], hash }
    }

    /// Finds the longest start of the name, up to a colon, that is one of the vendor's. Gives the rest too.
    #[inline]
    fn find_in(&self, table: &Table) -> Option<(usize, &'a str)> {
        let body = self.written.body;
        if let Some(position) =
            table.find(&self.key, self.hash).filter(|_| self.key.as_bytes().len() == body.len())
        {
            return Some((position, ""));
        }
        let first = self.libpfm_name();
        let rest = &body[first.text.len()..];
        let later = rest.get(1..).filter(|later| position_of(later, [b':']).is_some());
        later
            .and_then(|_| vendor::find_start(table, body, &self.key))
            .or_else(|| Some((rest.starts_with(':').then(|| first.find_in(table))??, rest)))
    }
}

impl Scope<'_> {
    pub fn includes(&self, wanted: &Unit) -> bool {
        match *self {
            Self::Model => true,
            Self::Unit(unit) | Self::Table { unit, .. } if std::ptr::eq(unit, wanted) => true,
            // What only the first of some repeated units can count has a unit of its own.
            Self::Table { unit, number: None | Some(0), .. } => {
                wanted.pmu_name.strip_suffix("_0") == Some(unit.pmu_name)
            }
            _ => false,
        }
    }

    /// Of a unit's `pmus`, any repeated one that the prefix names, or else all.
    pub fn select<'p>(&self, pmus: &'p [Arc<Pmu>]) -> &'p [Arc<Pmu>] {
        let Self::Table { table, number: Some(number), .. } = *self else { return pmus };
        let is_named = |pmu: &&Arc<Pmu>| {
            // A unit that is not repeated has no number in sysfs.
            let own = pmu.name().rsplit_once('_').and_then(|(_, digits)| digits.parse().ok()).unwrap_or(0);
            pmu.is_built_in()
                || pfm::irregular_box(table, number).map_or(own == number, |name| name == pmu.name())
        };
        pmus.iter().find(is_named).map_or(&[], std::slice::from_ref)
    }

    /// The prefix under which `native` means the same again.
    pub fn canonical_prefix(&self, model: &Model, unit: &Unit, native: &Native<'_>) -> Cow<'static, str> {
        let is_uncore = unit.kind() != PmuKind::Core;
        let is_libpfms = unit.libpfm_tables.iter().any(|table| std::ptr::eq(table, native.table));
        let is_one_of_several_cores =
            !is_uncore && model.units().get(1).is_some_and(|other| other.kind() == PmuKind::Core);
        match *self {
            Self::Table { table, number: Some(number), .. } => pfm::irregular_box(table, number)
                .map_or_else(|| format!("{}{number}", table.heading.name).into(), Cow::from),
            Self::Table { table, .. } if is_uncore || is_one_of_several_cores => table.heading.name.into(),
            _ if is_uncore && is_libpfms => native.table.heading.name.into(),
            _ => model.name().into(),
        }
    }
}

impl Model {
    /// Encodes one of this model's own events, in either syntax, on the first PMU that has it.
    ///
    /// It reads no file, and after a PMU's first event a success allocates nothing.
    /// [`resolve`](crate::resolve) takes lists, and every kind of event.
    #[inline]
    pub fn encode<'a>(&'a self, event: &'a str) -> Result<Native<'a>, Error> {
        self.first_encoding(event, |unit, native, query, scope| {
            unit.encode_into(native, query, scope, &|| self.pmu(unit))
        })
    }

    /// For the tests of the tables: like [`encode`](Self::encode), but by libpfm's alone.
    #[doc(hidden)]
    pub fn encode_libpfm<'a>(&'a self, event: &'a str) -> Result<Native<'a>, Error> {
        self.first_encoding(event, |unit, native, query, _| Ok(unit.by_libpfm(native, query)?.is_some()))
    }

    /// For the same: each of libpfm's events as `PMU::EVENT`, alone and then with each unit mask.
    #[doc(hidden)]
    pub fn libpfm_names(&self) -> impl Iterator<Item = String> {
        self.units().iter().flat_map(|unit| &unit.libpfm_tables).flat_map(|table| {
            table.events().flat_map(move |position| {
                let event = format!("{}::{}", table.heading.name, table.entry(position).name());
                let alone = [event.clone()];
                alone.into_iter().chain(
                    table.masks(position).map(move |mask| format!("{event}:{}", table.entry(mask).name())),
                )
            })
        })
    }

    #[inline]
    fn first_encoding<'a>(
        &'a self,
        event: &'a str,
        encode: impl Fn(&'a Unit, &mut Native<'a>, &Query<'a>, Scope<'a>) -> Result<bool, Error>,
    ) -> Result<Native<'a>, Error> {
        let query = Query::new(Written::new(event, event.trim_ascii()));
        let scope = self.scope(query.written.prefix).ok_or_else(|| {
            let prefix = query.written.prefix.unwrap_or_default();
            query.written.error(
                ErrorKind::UnknownName,
                prefix,
                format!("`{prefix}` is not a PMU of {}", self.name()),
            )
        })?;
        let Some(table) = self.units().iter().flat_map(Unit::tables).next() else {
            return Err(self.unknown(&query.written, scope));
        };
        let (mut native, mut first_error) = (Native::new("", table, 0), None);
        for unit in self.units().iter().filter(|unit| scope.includes(unit)) {
            match encode(unit, &mut native, &query, scope) {
                Ok(true) if self.is_outranked(unit, &query, scope) => {}
                Ok(true) => {
                    query.add_level_to(&mut native);
                    native.modifiers.check(event)?;
                    if unit.kind() != PmuKind::Core {
                        vendor::complete_filters(native.entry(), self.pmu(unit), &mut native.config);
                    }
                    return Ok(native);
                }
                Ok(false) => {}
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.unwrap_or_else(|| self.unknown(&query.written, scope)))
    }

    /// Whether `unit` has only libpfm's word for a name that the vendor gives to another PMU.
    #[inline]
    pub(crate) fn is_outranked(&self, unit: &Unit, query: &Query<'_>, scope: Scope<'_>) -> bool {
        let is_vendors = |unit: &Unit| unit.find_vendors(query).is_some();
        unit.kind() != PmuKind::Core
            && matches!(scope, Scope::Model)
            && !is_vendors(unit)
            && self.units().iter().any(is_vendors)
    }

    /// `None` if `prefix` is not this model's.
    #[inline]
    pub(crate) fn scope<'m>(&'m self, prefix: Option<&str>) -> Option<Scope<'m>> {
        let Some(prefix) = prefix else { return Some(Scope::Model) };
        let in_unit = |unit: &'m Unit| {
            unit.libpfm_tables
                .iter()
                .find_map(|table| Some(Scope::Table { unit, table, number: pfm::box_named(table, prefix)? }))
        };
        match self.units().iter().find_map(in_unit) {
            // A model may share its name with its core PMU, and still has the rest.
            Some(scope) if !prefix.eq_ignore_ascii_case(self.name()) => Some(scope),
            _ => self.is_called(prefix).then_some(Scope::Model),
        }
    }

    /// The error for a name that none of its tables have.
    #[cold]
    pub(crate) fn unknown(&self, written: &Written<'_>, scope: Scope<'_>) -> Error {
        self.unknown_mask(written, scope).unwrap_or_else(|| {
            let name = written.body.split(':').next().unwrap_or_default();
            let error =
                written.error(ErrorKind::UnknownName, name, format!("{} has no event `{name}`", self.name()));
            error.suggest(nearest(name, self.known_names(scope)))
        })
    }

    /// The error for a name whose first part is a family of the vendor's events.
    pub(crate) fn unknown_mask(&self, written: &Written<'_>, scope: Scope<'_>) -> Option<Error> {
        let mut parts = written.body.splitn(2, ['.', ':']);
        let (family, mask) = (parts.next()?, parts.next().and_then(|rest| rest.split(':').next()));
        let tables =
            self.units().iter().filter(|unit| scope.includes(unit)).flat_map(|unit| &unit.vendor_tables);
        let mut masks: Vec<&str> = tables.flat_map(|&table| vendor::masks_of(table, family)).collect();
        masks.sort_unstable();
        masks.dedup();
        masks.first()?;
        let is_modifier = |mask: &&str| crate::Modifiers::default().take(Part::new(mask));
        let error = match mask.filter(|mask| !is_modifier(mask)) {
            Some(mask) => written
                .error(ErrorKind::Attribute, mask, format!("`{family}` has no unit mask `{mask}`"))
                .suggest(nearest(mask, &masks)),
            None => written.error(ErrorKind::UnitMask, family, format!("`{family}` needs a unit mask")),
        };
        Some(error.help(format!("unit masks: {}", listed(&masks))))
    }

    /// What to offer for a misspelt name.
    pub(crate) fn known_names<'m>(&'m self, scope: Scope<'m>) -> impl Iterator<Item = &'static str> + 'm {
        self.units().iter().filter(move |unit| scope.includes(unit)).flat_map(Unit::known_names)
    }
}

impl Unit {
    pub(crate) fn known_names(&self) -> impl Iterator<Item = &'static str> {
        self.tables().flat_map(|&table| table.events().map(move |position| table.entry(position).name()))
    }

    /// `None` if it has no such event. `pmu` places the vendor's terms.
    pub(crate) fn encode<'a, 'p>(
        &'a self,
        query: &Query<'a>,
        scope: Scope<'a>,
        pmu: impl Fn() -> &'p Pmu,
    ) -> Result<Option<Native<'a>>, Error> {
        let Some(table) = self.tables().next() else { return Ok(None) };
        let mut native = Native::new(self.pmu_name, table, 0);
        let is_found = self.encode_into(&mut native, query, scope, &pmu)?;
        query.add_level_to(&mut native);
        Ok(is_found.then_some(native))
    }

    /// False if it has no such event.
    #[inline]
    fn encode_into<'a, 'p>(
        &'a self,
        native: &mut Native<'a>,
        query: &Query<'a>,
        scope: Scope<'a>,
        pmu: &impl Fn() -> &'p Pmu,
    ) -> Result<bool, Error> {
        let is_core = self.kind() == PmuKind::Core;
        // libpfm's uncore events set filters that the vendor's of the same name leave clear.
        if !is_core && matches!(scope, Scope::Table { .. }) {
            return match self.by_libpfm(native, query) {
                Err(error) if error.kind() != ErrorKind::Attribute => Err(error),
                found => or_else(found.map(|found| found.is_some()), || self.by_vendor(native, query, pmu)),
            };
        }
        let by_libpfm = |native: &mut Native<'a>| {
            let found = self.by_libpfm(native, query)?;
            if is_core && found == Some(Spelling::Changed) {
                self.as_the_vendor_has_it(native, pmu);
            }
            Ok(found.is_some())
        };
        let Some((table, position, rest)) = self.find_vendors(query) else { return by_libpfm(native) };
        native.restart(self.pmu_name, table, position);
        vendor::encode(native, pmu())?;
        if rest.is_empty() {
            return Ok(true);
        }
        let stranger = match vendor::apply(native, &query.written, rest, pmu()) {
            Ok(stranger) => stranger,
            Err(error) => return or_else(Err(error), || by_libpfm(native)),
        };
        // Only libpfm knows which unit masks go together, and it has some that are called `ANY`.
        let has_dot = || query.written.body.split(':').next().is_some_and(|name| name.contains('.'));
        let is_any = |part: Part<'_>| part.text.eq_ignore_ascii_case("any") && !has_dot();
        if stranger.is_none() && native.masks.is_empty() && !Part::all(rest).any(is_any) {
            return Ok(true);
        }
        match (by_libpfm(native), stranger) {
            (Ok(true), _) => Ok(true),
            (Err(error), None) if error.kind() == ErrorKind::Combination => Err(error),
            (second, _) => or_else(self.by_vendor(native, query, pmu), || second),
        }
    }

    #[inline]
    fn by_libpfm<'a>(
        &'a self,
        native: &mut Native<'a>,
        query: &Query<'a>,
    ) -> Result<Option<Spelling>, Error> {
        for table in &self.libpfm_tables {
            let name = query.libpfm_name();
            if let Some(position) = name.find_in(table) {
                native.restart(self.pmu_name, table, position);
                return pfm::encode(native, &name, &query.written).map(Some);
            }
        }
        Ok(None)
    }

    /// The vendor's event that the name starts with, and the rest of the name.
    #[inline]
    fn find_vendors<'a>(&'a self, query: &Query<'a>) -> Option<(&'a Table, usize, &'a str)> {
        self.vendor_tables.iter().find_map(|table| {
            let (position, rest) = query.find_in(table)?;
            Some((table, position, rest))
        })
    }

    #[cold]
    fn by_vendor<'a, 'p>(
        &'a self,
        native: &mut Native<'a>,
        query: &Query<'a>,
        pmu: &impl Fn() -> &'p Pmu,
    ) -> Result<bool, Error> {
        let Some((table, position, rest)) = self.find_vendors(query) else { return Ok(false) };
        native.restart(self.pmu_name, table, position);
        vendor::encode(native, pmu())?;
        match vendor::apply(native, &query.written, rest, pmu())? {
            Some(stranger) => Err(vendor::unknown_part(native, &query.written, stranger, pmu())),
            None => Ok(true),
        }
    }

    /// A default or an alias can lead to a name that the vendor has too. One name must have one
    /// meaning, and where the two differ the vendor is right.
    fn as_the_vendor_has_it<'a, 'p>(&'a self, native: &mut Native<'a>, pmu: &impl Fn() -> &'p Pmu) {
        if self.vendor_tables.is_empty() {
            return;
        }
        let mut key = NameKey::new(native.entry().name_bytes());
        for &mask in &native.masks {
            key.push(".");
            key.push(native.table.entry(mask.into()).name_bytes());
        }
        let hash = key.hash();
        let Some((table, position)) =
            self.vendor_tables.iter().find_map(|table| Some((table, table.find(&key, hash)?)))
        else {
            return;
        };
        let mut vendors = Native::new(self.pmu_name, table, position);
        vendors.modifiers = native.modifiers;
        let mut settings = native.settings.iter();
        if vendor::encode(&mut vendors, pmu()).is_ok()
            && settings.all(|&(name, value)| vendor::carry_over(&mut vendors, name, value, pmu()).is_some())
        {
            *native = vendors;
        }
    }
}

/// Whether either has the event. If neither does, the error that got further into the name.
fn or_else(first: Result<bool, Error>, second: impl FnOnce() -> Result<bool, Error>) -> Result<bool, Error> {
    use ErrorKind::{Attribute, Combination, UnitMask};
    match first {
        Ok(true) => Ok(true),
        Ok(false) => second(),
        // Only a part that the first does not know can mean something else to the second.
        Err(error) if !matches!(error.kind(), Attribute | Combination | UnitMask) => Err(error),
        Err(error) => match second() {
            Ok(true) => Ok(true),
            Err(other) if other.offset() > error.offset() => Err(other),
            _ => Err(error),
        },
    }
}
