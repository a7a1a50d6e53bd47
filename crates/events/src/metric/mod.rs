//! Metrics: values worked out from counts, by our own formulas or by those of an added catalog.
//!
//! ```
//! use pmuon_events::{Machine, metric};
//!
//! let machine = Machine::model("skylake")?;
//! let metrics = metric::select("ipc", &machine)?;
//! assert_eq!(metric::inputs(&metrics, &machine).list, "{instructions,cycles}:W");
//! assert_eq!(metrics[0].evaluate(&[Some(300.0), Some(200.0)], 1.0), Some(1.5));
//! # Ok::<(), pmuon_events::Error>(())
//! ```

mod bind;
mod constants;
mod events;
pub(crate) mod formula;
mod groups;
mod program;
pub(crate) mod rules;

use std::collections::HashSet;

pub use groups::{Inputs, inputs};

use self::bind::{Binder, Lack, OURS};
use self::events::Core;
use self::program::Program;
use self::rules::Block;
use crate::catalog::Entry;
use crate::error::{Error, ErrorKind};
use crate::input::items;
use crate::machine::Machine;
use crate::suggest::nearest;

/// A metric, as one machine has it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Metric {
    /// Its name.
    pub name: String,
    /// The sets, or the vendor's groups, that select it.
    pub sets: Vec<String>,
    /// The unit of its value. Empty for a plain number.
    pub unit: String,
    /// What it measures.
    pub description: String,
    /// Its formula. Empty if pmuon has none for this machine.
    pub formula: String,
    /// How it differs from its description on this machine.
    pub caveats: Vec<String>,
    /// Whether it comes from an added catalog.
    pub is_vendors: bool,
    /// The type of core that it is for, if a hybrid CPU has it once for each.
    pub pmu: Option<String>,
    /// The events that it needs. [`resolve`](crate::resolve) gives exactly one for each.
    pub inputs: Vec<String>,
    /// Why this machine cannot have it. Then it has no inputs.
    pub unavailable: Option<String>,
    program: Program,
}

impl Metric {
    /// Its value, given that of each of its [`inputs`](Self::inputs) in the event's own unit.
    ///
    /// `None` if an input is missing, or the formula divides by zero.
    pub fn evaluate(&self, inputs: &[Option<f64>], elapsed_seconds: f64) -> Option<f64> {
        let are_whole =
            inputs.len() == self.inputs.len() && inputs.iter().all(|input| input.is_some_and(f64::is_finite));
        are_whole.then(|| self.program.run(inputs, elapsed_seconds))?
    }

    fn bound(self, binder: &mut Binder<'_>, program: Result<Program, Lack>) -> Self {
        match program {
            Ok(program) => Self {
                inputs: binder.inputs.iter().map(|input| input.text.clone()).collect(),
                caveats: std::mem::take(&mut binder.caveats),
                program,
                ..self
            },
            Err(Lack::NoFormula) => {
                Self { unavailable: Some("pmuon has no formula for it on this CPU".to_owned()), ..self }
            }
            Err(Lack::Because(why)) => Self { unavailable: Some(why), ..self },
        }
    }
}

/// The metrics for a list such as `ipc,topdown`, each once, in the order asked for.
///
/// A name is one of our sets or metrics, or else a metric or group of an added catalog.
pub fn select(names: &str, machine: &Machine) -> Result<Vec<Metric>, Error> {
    let cores = Core::all(machine)?;
    let mut wanted: Vec<&str> = items(names).collect();
    let mut seen = HashSet::new();
    wanted.retain(|name| seen.insert(name.to_ascii_lowercase()));
    if wanted.is_empty() {
        return Err(Error::new(ErrorKind::Syntax, "the list of metrics is empty").help(sets_help()));
    }
    let mut metrics: Vec<Metric> = Vec::new();
    for name in wanted {
        let is_it = |known: &str| known.eq_ignore_ascii_case(name);
        let sources: [&dyn Fn() -> Vec<Metric>; 4] = [
            &|| {
                ours(&cores, |block| {
                    is_it(block.name()) || (set_of(block).is_some_and(is_it) && belongs(block, &cores))
                })
            },
            &|| vendors(&cores, |entry| is_it(entry.name())),
            &|| vendors(&cores, |entry| groups_of(entry).any(is_it)),
            &|| ours(&cores, |block| is_it(&block.name().replace('-', "_"))),
        ];
        let found = sources.iter().map(|source| source()).find(|found| !found.is_empty());
        for metric in found.ok_or_else(|| unknown(name, &cores))? {
            let is_same = |known: &Metric| {
                (&known.name, &known.pmu, known.is_vendors) == (&metric.name, &metric.pmu, metric.is_vendors)
            };
            if !metrics.iter().any(is_same) {
                metrics.push(metric);
            }
        }
    }
    Ok(metrics)
}

/// Every metric, ours first, with those that `machine` cannot have.
pub fn all(machine: &Machine) -> Result<Vec<Metric>, Error> {
    let cores = Core::all(machine)?;
    Ok([ours(&cores, |_| true), vendors(&cores, |_| true)].concat())
}

/// `None` for a term that only other formulas use.
fn set_of(block: &Block) -> Option<&'static str> {
    block.words().nth(1).map(|set| set.trim_end_matches('?'))
}

/// A `?` after the set keeps a metric out of it on the CPUs that have no formula.
fn belongs(block: &Block, cores: &[Core<'_>]) -> bool {
    !block.words().any(|word| word.ends_with('?'))
        || cores.iter().any(|core| block.rules(core.tables).next().is_some())
}

fn groups_of(entry: &Entry) -> impl Iterator<Item = &'static str> + use<> {
    entry.property("sets").into_iter().flat_map(|groups| groups.split(';'))
}

fn ours(cores: &[Core<'_>], wanted: impl Fn(&Block) -> bool) -> Vec<Metric> {
    let mut metrics = Vec::new();
    for block in OURS.iter().filter(|block| set_of(block).is_some() && wanted(block)) {
        let mut each: Vec<Metric> = cores.iter().map(|core| our_metric(block, core)).collect();
        let is_like_first =
            |other: &Metric| (&other.formula, &other.caveats) == (&each[0].formula, &each[0].caveats);
        if each.len() > 1 && each.iter().all(is_like_first) {
            each = match each[0].unavailable {
                None => vec![our_metric(block, &cores[0].widened())],
                Some(_) => vec![Metric { pmu: None, ..each.swap_remove(0) }],
            };
        }
        metrics.extend(each);
    }
    metrics
}

fn our_metric(block: &Block, core: &Core<'_>) -> Metric {
    let mut binder = Binder::new(core, None);
    let program = binder.ours(block).and_then(|step| binder.finish(step, 1.0));
    let mut used = binder.formulas.iter().rev();
    let mut formula = used.next().map_or("", |(_, own)| own).to_owned();
    formula.extend(used.map(|(name, text)| format!("; {name} = {text}")));
    let metric = Metric {
        name: block.name().to_owned(),
        sets: set_of(block).map(str::to_owned).into_iter().collect(),
        unit: block.words().nth(2).unwrap_or_default().to_owned(),
        description: block.description.to_owned(),
        formula: formula.replace('\\', ""),
        pmu: core.label(),
        ..Metric::default()
    };
    metric.bound(&mut binder, program)
}

fn vendors(cores: &[Core<'_>], wanted: impl Fn(&Entry) -> bool) -> Vec<Metric> {
    let (mut metrics, mut seen) = (Vec::new(), HashSet::new());
    for core in cores {
        let (tables, whole) = (core.vendor_formulas(), core.widened());
        for table in &tables {
            let core = if table.heading.name.starts_with("cpu_") { core } else { &whole };
            for entry in table.events().map(|position| table.entry(position)).filter(&wanted) {
                if seen.insert((entry.name(), core.label())) {
                    metrics.push(vendor_metric(entry, core, Binder::new(core, Some(&tables))));
                }
            }
        }
    }
    metrics
}

fn vendor_metric(entry: Entry, core: &Core<'_>, mut binder: Binder<'_>) -> Metric {
    let scale = entry.property("scale").and_then(|scale| scale.parse().ok()).unwrap_or(1.0);
    let program = binder.vendors(entry).and_then(|step| binder.finish(step, scale));
    let formula = entry.column(2).unwrap_or_default().replace('\\', "");
    let metric = Metric {
        name: entry.name().to_owned(),
        sets: groups_of(&entry).map(str::to_owned).collect(),
        unit: entry.property("unit").unwrap_or_default().replace("%20", " "),
        description: entry.description().unwrap_or_default().to_owned(),
        formula: if scale == 1.0 { formula } else { format!("{scale} * ({formula})") },
        is_vendors: true,
        pmu: core.label(),
        ..Metric::default()
    };
    metric.bound(&mut binder, program)
}

fn sets_help() -> String {
    let mut sets: Vec<&str> = OURS.iter().filter_map(set_of).collect();
    sets.dedup();
    format!("sets of metrics: {}; `pmuon catalog add DIR` adds a vendor's", sets.join(", "))
}

fn unknown(name: &str, cores: &[Core<'_>]) -> Error {
    let mut known: Vec<&str> =
        OURS.iter().filter_map(|block| Some([block.name(), set_of(block)?])).flatten().collect();
    for table in cores.iter().flat_map(Core::vendor_formulas) {
        for entry in table.events().map(|position| table.entry(position)) {
            known.extend(groups_of(&entry).chain([entry.name()]));
        }
    }
    Error::new(ErrorKind::UnknownName, format!("unknown metric `{}`", name.escape_debug()))
        .suggest(nearest(name, known))
        .help(sets_help())
        .blame_non_ascii(name)
}
