//! Finds the models in a vendor's directory, with their files and CPUs.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::corrections;
use super::cpu_rules::{Rules, vendor_of};
use super::mapfile::{self, MAPFILE, Row};
use super::problem;
use crate::catalog::store::{Heading, Store};
use crate::catalog::{Vendor, model};
use crate::error::Error;

/// Where the mapfiles are, seen from the top of Linux's tree or from somewhere on the way down.
const ARCHITECTURE_DIRS: [&str; 5] =
    ["tools/perf/pmu-events/arch", "perf/pmu-events/arch", "pmu-events/arch", "arch", ""];
/// How far above a model's directory its mapfile can be.
const MAPFILE_REACH: usize = 4;

pub(super) struct Source {
    pub name: String,
    pub vendor: Vendor,
    pub rules: Vec<String>,
    pub files: Vec<SourceFile>,
    /// The architecture's own events.
    pub standard_files: Vec<PathBuf>,
}

#[derive(PartialEq)]
pub(super) struct SourceFile {
    pub path: PathBuf,
    /// The PMU of the events that name none.
    pub core_pmu: &'static str,
}

pub(super) fn find_sources(dir: &Path) -> Result<Vec<Source>, Error> {
    let dir = &dir.canonicalize().map_err(|error| problem(dir, error))?;
    if !dir.is_dir() {
        return Err(problem(dir, "it is not a directory; give the one that holds it"));
    }
    let has_mapfile = |dir: &Path| dir.join(MAPFILE).is_file();
    let mut roots: Vec<PathBuf> = dir
        .ancestors()
        .take(MAPFILE_REACH)
        .find(|dir| has_mapfile(dir))
        .map(Path::to_owned)
        .into_iter()
        .collect();
    for within in ARCHITECTURE_DIRS {
        if roots.is_empty() && dir.join(within).is_dir() {
            roots = entries(&dir.join(within))?.into_iter().filter(|dir| has_mapfile(dir)).collect();
        }
    }
    let mut sources = Vec::new();
    for root in &roots {
        sources.extend(mapped_sources(root, dir)?);
    }
    if sources.is_empty() {
        sources.push(lone_source(dir, roots.first())?);
    }
    Ok(sources)
}

/// The models in `root`'s mapfile that have files within `wanted`.
fn mapped_sources(root: &Path, wanted: &Path) -> Result<Vec<Source>, Error> {
    let (mut sources, mut rules, standard_files) =
        (Vec::<Source>::new(), Rules::default(), json_files(root)?);
    // Intel's mapfile has a line for each file of each CPU.
    let mut by_pattern: HashMap<String, usize> = HashMap::new();
    let rows = mapfile::read(root)?;
    let newer_cpus = cpus_of_other_models(&rows);
    if let Some(row) = rows.first().filter(|_| root == wanted && rows.iter().all(|row| !row.path.exists())) {
        let what =
            format!("names {}, which does not exist; nor does any other path in it", row.path.display());
        return Err(mapfile::bad_line(root, row.line, &what));
    }
    for Row { line, pattern, path, is_file, core_pmu } in rows {
        let index = match by_pattern.get(&pattern) {
            Some(&index) => index,
            None => {
                let reserved = if built_in(&model_name(&path)).is_some() { &newer_cpus[..] } else { &[] };
                let own_rules = rules.of(&pattern, reserved).ok_or_else(|| {
                    mapfile::bad_line(
                        root,
                        line,
                        &format!("has the unknown CPU id `{}`", pattern.escape_debug()),
                    )
                })?;
                let name = if is_file { intel_name(&path, core_pmu, &own_rules) } else { model_name(&path) };
                let index = sources.iter().position(|source| source.name == name).unwrap_or_else(|| {
                    sources.push(Source {
                        name,
                        vendor: vendor_of(own_rules.first().unwrap_or(&pattern)),
                        rules: Vec::new(),
                        files: Vec::new(),
                        standard_files: standard_files.clone(),
                    });
                    sources.len() - 1
                });
                let twin = own_rules.iter().find_map(|rule| corrections::twin_cpu(rule));
                sources[index].rules.extend(own_rules.into_iter().chain(twin));
                by_pattern.insert(pattern, index);
                index
            }
        };
        let paths = if is_file {
            vec![path]
        } else if path.is_dir() {
            json_files(&path)?
        } else {
            Vec::new()
        };
        // Users often fetch only the files for their own CPU.
        for file in paths
            .into_iter()
            .filter(|path| path.starts_with(wanted) && path.exists())
            .map(|path| SourceFile { path, core_pmu })
        {
            if !sources[index].files.contains(&file) {
                sources[index].files.push(file);
            }
        }
    }
    if sources.first().is_some_and(|source| source.vendor == Vendor::Arm) {
        sources.extend(arm_sources_without_cpus(root, wanted, &standard_files)?);
    }
    sources.retain(|source| !source.files.is_empty());
    Ok(sources)
}

/// The architecture's own events, and the PMUs of systems on a chip, which say themselves what they are.
fn arm_sources_without_cpus(
    root: &Path,
    wanted: &Path,
    standard_files: &[PathBuf],
) -> Result<Vec<Source>, Error> {
    let mut found = vec![("armv8".to_owned(), standard_files.to_vec())];
    for maker in entries(root)?.iter().filter(|path| path.is_dir()) {
        for chip in entries(maker)?.iter().filter(|chip| chip.join("sys").is_dir()) {
            found.push((model_name(chip), json_files(&chip.join("sys"))?));
        }
    }
    let source = |(name, paths): (String, Vec<PathBuf>)| {
        let files = paths
            .into_iter()
            .filter(|path| path.starts_with(wanted))
            .map(|path| SourceFile { path, core_pmu: "cpu" });
        Source {
            name,
            vendor: Vendor::Arm,
            rules: Vec::new(),
            files: files.collect(),
            standard_files: standard_files.to_vec(),
        }
    };
    Ok(found.into_iter().map(source).collect())
}

/// A directory that no mapfile lists. It takes the CPUs of a built-in model with its name.
fn lone_source(dir: &Path, root: Option<&PathBuf>) -> Result<Source, Error> {
    let mut paths = json_files(dir)?;
    for within in ["events", "metrics"].map(|name| dir.join(name)).iter().filter(|path| path.is_dir()) {
        paths.extend(json_files(within)?);
    }
    let is_intels = |path: &&PathBuf| stem(path).ends_with("_core") && !stem(path).contains("metrics");
    let name = match &paths.iter().filter(is_intels).collect::<Vec<_>>()[..] {
        [] => model_name(dir),
        [only] => intel_name(only, "cpu", &[]),
        _ => {
            return Err(problem(
                dir,
                format!(
                    "it has several kinds of core, which only Intel's {MAPFILE} tells apart; put that in the directory above"
                ),
            ));
        }
    };
    let known = built_in(&name);
    let rules: Vec<String> =
        known.iter().flat_map(|heading| heading.values("cpu")).map(str::to_owned).collect();
    Ok(Source {
        name: known.map_or(name, |heading| heading.name.to_owned()),
        vendor: rules.first().map_or(Vendor::Other, |rule| vendor_of(rule)),
        rules,
        files: paths.into_iter().map(|path| SourceFile { path, core_pmu: "cpu" }).collect(),
        standard_files: root.map_or(Ok(Vec::new()), |root| json_files(root))?,
    })
}

fn built_in(name: &str) -> Option<Heading> {
    Store::built_in().books().map(|book| book.heading()).find(|heading| model::is_called(heading, name))
}

/// The CPUs of the built-in models that a mapfile is too old to have. It may give them to a
/// forerunner, as Linux 6.1 gives Zen 4 to Zen 3, whose codes count other things there.
fn cpus_of_other_models(rows: &[Row]) -> Vec<&'static str> {
    let listed: HashSet<String> = rows.iter().map(|row| model_name(&row.path)).collect();
    let headings = Store::built_in().books().map(|book| book.heading());
    let others =
        headings.filter(|heading| heading.property("names").is_none() && !listed.contains(heading.name));
    others.flat_map(|heading| heading.values("cpu")).collect()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// The name is a file's name too, and a word in the tables.
fn model_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let name = if name.is_empty() { "unnamed" } else { &name };
    name.chars().take(64).map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' }).collect()
}

/// `sapphirerapids_core.json` is `sapphirerapids`, unless its CPUs have a name here already.
fn intel_name(path: &Path, core_pmu: &str, rules: &[String]) -> String {
    let id = rules.iter().find_map(|rule| crate::CpuId::first_of(rule));
    let known = id.and_then(|id| {
        Store::built_in().books().find(|book| book.heading().values("cpu").any(|rule| id.matches(rule)))
    });
    let stem = stem(path);
    // A hybrid CPU's file also names its core, and a plain CPU may share that file.
    let own = if core_pmu != "cpu" {
        stem.split('_').next().unwrap_or_default()
    } else {
        stem.trim_end_matches("_core")
    };
    known.map_or_else(|| model_name(Path::new(own)), |book| book.heading().name.to_owned())
}

/// Other names that people use: `zen4`, `z16`, and each CPU of `neoverse-n2-v2`.
pub(super) fn aliases(name: &str) -> Vec<String> {
    let short =
        ["amd", "cf_"].iter().find_map(|start| name.strip_prefix(start)).filter(|rest| rest.starts_with('z'));
    match name.split('-').collect::<Vec<_>>()[..] {
        [family @ ("cortex" | "neoverse"), first, second] => {
            vec![format!("{family}-{first}"), format!("{family}-{second}")]
        }
        _ => short.map(str::to_owned).into_iter().collect(),
    }
}

fn entries(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let listed = fs::read_dir(dir)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
    let mut paths = listed.map_err(|error| problem(dir, error))?;
    paths.sort();
    Ok(paths)
}

fn json_files(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let is_json = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
            && !stem(path).starts_with('.')
    };
    Ok(entries(dir)?.into_iter().filter(is_json).collect())
}
