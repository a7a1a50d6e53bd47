//! Reads a vendor's JSON, in the layout of Linux's `pmu-events` or of Intel's `perfmon`.

mod corrections;
mod cpu_rules;
mod event;
mod layout;
mod mapfile;
mod metric;
mod unit;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use self::layout::{Source, SourceFile};
use super::CpuId;
use super::added::{self, MAX_FILE_BYTES, MAX_TABLES};
use super::store::pack;
use super::store::schema::{MAX_NAME, SectionKind};
use super::store::source::{self, Entry, Section, add_word};
use crate::error::{Error, ErrorKind};
use crate::input;

/// One model's tables, read from JSON.
#[derive(Clone, Debug)]
pub struct Imported {
    /// The model's section, and then the rest.
    sections: Vec<Section>,
    skipped: Vec<String>,
}

/// An event or metric, as the vendor has it.
struct Object(Map<String, Value>);

/// Reads every model in `dir`.
///
/// That is a copy of Linux's `tools/perf/pmu-events` or of Intel's `perfmon`, or any directory in them
/// down to a single model's. CPU ids come from the `mapfile.csv` in or above it.
pub fn import(dir: &Path) -> Result<Vec<Imported>, Error> {
    let mut models = Vec::new();
    for source in layout::find_sources(dir)? {
        let model = Imported::read(&source)?;
        if model.events() + model.metrics() > 0 {
            models.push(model);
        } else if let Some(first) = model.skipped.first() {
            return Err(problem(&source.files[0].path, format!("none of its events can be used: {first}")));
        }
    }
    if models.is_empty() {
        return Err(problem(dir, "it has no JSON files of events or metrics"));
    }
    Ok(models)
}

fn problem(path: &Path, what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::BadCatalog, format!("cannot import {}: {what}", path.display()))
}

fn read_text(path: &Path) -> Result<String, Error> {
    input::read_text(path, MAX_FILE_BYTES).map_err(|error| problem(path, error))
}

fn read_objects(path: &Path) -> Result<Vec<Object>, Error> {
    let not_json = |error| problem(path, format_args!("it is not plain JSON: {error}"));
    let items = match serde_json::from_str(&read_text(path)?).map_err(not_json)? {
        Value::Array(items) => items,
        Value::Object(one) if one.contains_key("EventName") || one.contains_key("MetricName") => {
            vec![one.into()]
        }
        // Other objects, such as the list of metric groups, have nothing for us.
        Value::Object(mut document) => {
            match ["Events", "Metrics"].iter().find_map(|key| document.remove(*key)) {
                Some(Value::Array(items)) => items,
                Some(_) => return Err(problem(path, "it is not a list of events")),
                None => Vec::new(),
            }
        }
        _ => return Err(problem(path, "it is not a list of events")),
    };
    let object = |item| {
        if let Value::Object(fields) = item {
            Ok(Object(fields))
        } else {
            Err(problem(path, "it is not a list of events"))
        }
    };
    items.into_iter().map(object).collect()
}

/// The first entry with a name holds.
fn add_entry(named: &mut BTreeMap<String, Entry>, entry: Option<Entry>) -> Result<(), String> {
    let Some(entry) = entry else { return Ok(()) };
    let fields = entry.fields.clone();
    let first = named.entry(entry.name.to_ascii_lowercase()).or_insert(entry);
    if first.fields == fields {
        Ok(())
    } else {
        Err("an earlier event has its name, with other codes".to_owned())
    }
}

impl Object {
    fn name(&self) -> String {
        ["EventName", "MetricName", "ArchStdEvent"].iter().find_map(|key| self.text(key)).unwrap_or_default()
    }

    /// Files that are written by hand have `Umask` for `UMask`.
    fn field(&self, key: &str) -> Option<&Value> {
        self.0.iter().find_map(|(own, value)| own.eq_ignore_ascii_case(key).then_some(value))
    }

    /// The field as one line of text. `None` if it is absent, or one of Intel's words for that.
    fn text(&self, key: &str) -> Option<String> {
        let text = match self.field(key)? {
            Value::String(text) => text
                .split(|c: char| c.is_whitespace() || c.is_control())
                .filter(|word| !word.is_empty())
                .collect::<Vec<_>>()
                .join(" "),
            Value::Number(number) => number.to_string(),
            Value::Bool(holds) => u8::from(*holds).to_string(),
            Value::Null => return None,
            // Not absent, which would be taken for 0.
            Value::Array(_) => "[…]".to_owned(),
            Value::Object(_) => "{…}".to_owned(),
        };
        (!["", "na", "null"].contains(&&*text.to_ascii_lowercase())).then_some(text)
    }

    /// The first of the field's numbers, or 0 if it is absent.
    fn number(&self, key: &str) -> Result<u64, String> {
        let Some(text) = self.text(key) else { return Ok(0) };
        source::parse_number(text.split(',').next().unwrap_or_default().trim())
            .ok_or_else(|| format!("its {key}, `{text:.40}`, is not a number"))
    }
}

impl Imported {
    fn read(source: &Source) -> Result<Self, Error> {
        let mut properties: String = source.rules.iter().map(|rule| format!("cpu={rule} ")).collect();
        properties += &format!("vendor={}", source.vendor.word());
        layout::aliases(&source.name)
            .iter()
            .for_each(|alias| add_word(&mut properties, format_args!("alias={alias}")));
        let mut model = Self {
            sections: vec![Section {
                kind: SectionKind::Model,
                name: source.name.clone(),
                properties,
                entries: Vec::new(),
            }],
            skipped: Vec::new(),
        };
        let mut standard = event::Standard::new(&source.standard_files);
        let mut entries: BTreeMap<(u8, String), (Section, BTreeMap<String, Entry>)> = BTreeMap::new();
        for SourceFile { path, core_pmu } in &source.files {
            for object in read_objects(path)? {
                let object = standard.complete(object)?;
                let pmu = unit::pmu_name(&object, core_pmu, &source.name);
                let has = |key| object.field(key).is_some();
                // Some events carry a formula too.
                let as_metric = has("MetricName").then(|| (SectionKind::Metrics, metric::read(&object)));
                let as_event = (has("EventName") || !has("MetricName"))
                    .then(|| (SectionKind::Table, event::read(&object, &pmu, source)));
                for (kind, read) in as_event.into_iter().chain(as_metric) {
                    let (section, named) = entries.entry((kind as u8, pmu.clone())).or_insert_with(|| {
                        let name = pmu.clone();
                        (
                            Section { kind, name, properties: String::new(), entries: Vec::new() },
                            BTreeMap::new(),
                        )
                    });
                    unit::add_properties(&object, &mut section.properties)
                        .map_err(|what| problem(path, what))?;
                    if let Err(why) = read.and_then(|entry| add_entry(named, entry)) {
                        model.skipped.push(format!("`{:.MAX_NAME$}`: {why}", object.name()));
                    }
                }
                if entries.len() > MAX_TABLES {
                    return Err(problem(path, format!("it has more than {MAX_TABLES} kinds of PMU")));
                }
            }
        }
        let filled = entries.into_values().filter(|(_, named)| !named.is_empty());
        model.sections.extend(
            filled.map(|(section, named)| Section { entries: named.into_values().collect(), ..section }),
        );
        // What cannot be loaded is refused before any model is saved.
        pack::pack(&model.sections).map_err(|what| problem(Path::new(&source.name), what))?;
        Ok(model)
    }

    /// The model's name.
    pub fn name(&self) -> &str {
        &self.sections[0].name
    }

    /// The CPU ids that select it. With none, only its name does.
    pub fn cpu_rules(&self) -> impl Iterator<Item = &str> {
        self.sections[0].properties.split(' ').filter_map(|word| word.strip_prefix("cpu="))
    }

    /// Makes it the model of the CPU `id` too.
    pub fn add_cpu(&mut self, id: &CpuId) {
        let vendor = format!("vendor={}", cpu_rules::vendor_of(id.as_str()).word());
        self.sections[0].properties =
            format!("cpu={id} {}", self.sections[0].properties.replace("vendor=other", &vendor));
    }

    /// How many events it has.
    pub fn events(&self) -> usize {
        self.count(SectionKind::Table)
    }

    /// How many formulas it has.
    pub fn metrics(&self) -> usize {
        self.count(SectionKind::Metrics)
    }

    /// Each event or formula that was left out, with the reason.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    /// Drops the vendor's descriptions and formulas, which are not ours to ship.
    pub fn keep_only_facts(&mut self) {
        self.sections.retain(|section| section.kind != SectionKind::Metrics);
        self.sections
            .iter_mut()
            .flat_map(|section| &mut section.entries)
            .for_each(|entry| entry.description.clear());
    }

    /// Writes it into `dir`, under `comment`, which says where it is from.
    ///
    /// It replaces, in one step, an earlier model with that name and comment and no other CPUs.
    pub fn save(&self, dir: &Path, comment: &str) -> Result<PathBuf, Error> {
        let mut text: String = comment.lines().map(|line| format!("# {line}\n")).collect();
        let path = self.place_in(dir, &text);
        text.extend(
            [format!("{}\n", source::FORMAT)].into_iter().chain(self.sections.iter().map(Section::to_string)),
        );
        let write = || {
            if text.len() as u64 > MAX_FILE_BYTES {
                return Err(input::too_large(MAX_FILE_BYTES));
            }
            fs::create_dir_all(dir)?;
            let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
            let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(dir)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_data()?;
            file.persist(&path).map_err(|failure| failure.error)
        };
        write().map_err(|error| {
            Error::new(ErrorKind::BadCatalog, format!("cannot write {}: {error}", path.display()))
        })?;
        Ok(path)
    }

    fn place_in(&self, dir: &Path, comment: &str) -> PathBuf {
        let is_superseded = |path: &Path| match added::heading(path) {
            Ok(earlier) => {
                let start = format!("{comment}{}", source::FORMAT);
                read_text(path).is_ok_and(|text| text.starts_with(&start))
                    && earlier.values("cpu").all(|rule| self.cpu_rules().any(|own| own == rule))
            }
            // Adding it again is how a damaged one is mended.
            Err(_) => added::is_catalog(path),
        };
        let numbered = (2..).map(|number| format!("{}.{number}", self.name()));
        let mut paths = std::iter::once(self.name().to_owned())
            .chain(numbered)
            .map(|stem| dir.join(format!("{stem}.{}", added::EXTENSION)));
        paths.find(|path| !path.is_file() || is_superseded(path)).expect("a directory is finite")
    }

    fn count(&self, kind: SectionKind) -> usize {
        self.sections.iter().filter(|section| section.kind == kind).map(|section| section.entries.len()).sum()
    }
}
