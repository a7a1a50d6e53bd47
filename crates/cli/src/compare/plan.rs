//! The rows that the flags ask for, and the counters that give them.

use pmuon::events::metric::{self, Metric};
use pmuon::events::{Event, resolve, written_groups};
use pmuon::query::MetricSet;
use pmuon::{Builder, Counters, Error, Machine, with_tracepoints};

use super::flags::Flags;
use super::gate::{Gate, Side};
use crate::failure::{Failure, Result};
use crate::text::printable;

pub const WALL_TIME: &str = "wall-time";
pub const PEAK_MEMORY: &str = "peak-memory";
const SOFTWARE: &str = "task-clock,page-faults";
const HARDWARE: &str = "cycles,instructions,branch-misses,cache-misses";
/// The kernel adds to its count of resident pages in batches of at least this many.
const PAGES_IN_BATCH: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    WallTime,
    PeakMemory,
    /// Its position in the event list.
    Event(usize),
    Metric(usize),
}

/// What one row of the table measures.
pub struct Quantity {
    pub name: String,
    pub unit: String,
    pub source: Source,
    /// The least by which two values can differ.
    pub step: f64,
    /// Whether the user named it, and so the comparison waits for it.
    pub is_named: bool,
    pub gates: Vec<Gate>,
}

pub struct Plan {
    pub quantities: Vec<Quantity>,
    /// Events that do not fit at once take several runs. Each pass has its events' positions in the list.
    pub passes: Vec<(Builder, Vec<usize>)>,
    /// Each with the positions of its inputs.
    pub metrics: Vec<(Metric, Vec<usize>)>,
    pub notes: Vec<String>,
    /// The events, and then the metrics' inputs.
    list: String,
}

/// The names in the flags, sorted by kind.
#[derive(Default)]
struct Request {
    own_rows: Vec<&'static str>,
    events: Vec<String>,
    metrics: Vec<String>,
}

impl Plan {
    pub fn new(flags: &Flags, machine: &Machine) -> Result<Self> {
        let gates = gates(flags);
        let mut request = Request { metrics: flags.metrics.clone(), ..Request::default() };
        for list in &flags.events {
            for (text, _) in written_groups(list)? {
                match own_row(text) {
                    Some(name) => request.own_rows.push(name),
                    None => request.events.push(text.into()),
                }
            }
        }
        let takes_defaults = flags.events.is_empty() && flags.metrics.is_empty();
        if takes_defaults {
            request.events.push(SOFTWARE.into());
            request.events.extend((!machine.core_pmus().is_empty()).then(|| HARDWARE.into()));
        }
        let mut plan = Self::of(&request, takes_defaults, machine)?;
        for (name, _) in &gates {
            let own = plan.spelling_of(name);
            if !plan.quantities.iter().any(|quantity| quantity.answers_to(&own)) {
                match events_of(name, machine) {
                    Ok(_) => request.events.push(name.to_string()),
                    Err(_) if metric::select(name, machine).is_ok() => request.metrics.push(name.to_string()),
                    Err(unknown) => return Err(unknown),
                }
                plan = Self::of(&request, takes_defaults, machine)?;
            }
        }
        for (name, gate) in gates {
            let own = plan.spelling_of(name);
            let gated = plan.quantities.iter_mut().filter(|quantity| quantity.answers_to(&own));
            if gated.map(|quantity| quantity.gates.push(gate)).count() == 0 {
                let name = printable(name);
                return Err(Failure::Usage(format!(
                    "`{name}` stands for several rows, and a gate takes one"
                )));
            }
        }
        if !plan.quantities.iter().any(|quantity| quantity.is_named || !quantity.gates.is_empty()) {
            plan.quantities[0].is_named = true;
        }
        plan.split_into_passes(machine)?;
        Ok(plan)
    }

    /// `name` in the letter case of the row that it means, if there is one.
    fn spelling_of(&self, name: &str) -> String {
        let names = self.quantities.iter().map(|quantity| &quantity.name[..]);
        pmuon::events::position_of_name(name, names).map_or(name, |row| &self.quantities[row].name).into()
    }

    /// The rows, with no counters yet.
    fn of(request: &Request, takes_defaults: bool, machine: &Machine) -> Result<Self> {
        let events = if request.events.is_empty() {
            Vec::new()
        } else {
            events_of(&request.events.join(","), machine)?
        };
        let metrics = MetricSet::select(&request.metrics, machine, !events.is_empty())?;
        let quantity = |name: &str, unit: &str, source, step| Quantity {
            name: name.into(),
            unit: unit.into(),
            source,
            step,
            is_named: match source {
                Source::WallTime | Source::PeakMemory => request.own_rows.contains(&name),
                _ => !takes_defaults,
            },
            gates: Vec::new(),
        };
        let batch = (PAGES_IN_BATCH * rustix::param::page_size()) as f64;
        let mut quantities = vec![
            quantity(WALL_TIME, "ns", Source::WallTime, 1.0),
            quantity(PEAK_MEMORY, "B", Source::PeakMemory, batch),
        ];
        for (position, event) in events.iter().enumerate() {
            // Case tells some modifiers apart.
            let is_twin = |known: &Quantity| {
                known.name.eq_ignore_ascii_case(&event.name)
                    && !matches!(known.source, Source::Event(other) if events[other].modifiers != event.modifiers)
            };
            if !quantities.iter().any(is_twin) {
                let unit = if event.is_clock() { "ns" } else { &event.unit };
                quantities.push(quantity(&event.name, unit, Source::Event(position), event.scale));
            }
        }
        for (index, Metric { name, unit, pmu, .. }) in metrics.metrics().iter().enumerate() {
            let name = pmu.as_ref().map_or_else(|| name.clone(), |pmu| format!("{name} on {pmu}"));
            quantities.push(quantity(&name, unit, Source::Metric(index), 0.0));
        }
        Ok(Self {
            quantities,
            passes: Vec::new(),
            metrics: metrics.placed(events.len()),
            list: metrics.list_after(&request.events)?,
            notes: Vec::new(),
        })
    }

    fn split_into_passes(&mut self, machine: &Machine) -> Result<()> {
        if self.list.is_empty() {
            return Ok(());
        }
        match Counters::builder(&self.list).machine(machine.clone()).passes() {
            Ok(passes) => self.passes = passes,
            // Time and memory need no counter.
            Err(error @ Error::CannotCount(_))
                if self
                    .quantities
                    .iter()
                    .all(|quantity| !quantity.is_counted() || quantity.is_optional()) =>
            {
                self.quantities.retain(|quantity| !quantity.is_counted());
                self.notes.push(error.to_string());
            }
            Err(error) => return Err(error.into()),
        }
        if let passes @ 2.. = self.passes.len() {
            self.notes
                .push(format!("the events do not fit at once, so a round ran each command {passes} times"));
        }
        Ok(())
    }
}

impl Quantity {
    pub fn is_counted(&self) -> bool {
        matches!(self.source, Source::Event(_) | Source::Metric(_))
    }

    /// Whether pmuon chose it, and so leaves it out on a CPU that lacks it.
    pub fn is_optional(&self) -> bool {
        !self.is_named && self.gates.is_empty()
    }

    /// `name` is from [`Plan::spelling_of`].
    fn answers_to(&self, name: &str) -> bool {
        match self.source {
            Source::WallTime | Source::PeakMemory => own_row(name) == Some(&self.name),
            Source::Event(_) => self.name == name,
            // On a hybrid CPU, a metric's name alone stands for its row on each type of core.
            Source::Metric(_) => [Some(&self.name[..]), self.name.split(" on ").next()]
                .into_iter()
                .flatten()
                .any(|own| own.replace('_', "-").eq_ignore_ascii_case(&name.replace('_', "-"))),
        }
    }
}

fn gates(flags: &Flags) -> Vec<(&str, Gate)> {
    let sides = [(Side::Above, &flags.fail_above), (Side::Below, &flags.fail_below)].into_iter();
    let limits =
        sides.flat_map(|(side, lists)| lists.iter().flat_map(|list| &list.0).map(move |limit| (side, limit)));
    limits.map(|(side, (name, percent))| (&name[..], Gate::new(side, *percent))).collect()
}

/// The row that needs no counter, if `name` is a name for one.
fn own_row(name: &str) -> Option<&'static str> {
    match &name.trim().to_ascii_lowercase().replace(['_', ' '], "-")[..] {
        WALL_TIME | "wall" | "time" | "duration-time" => Some(WALL_TIME),
        PEAK_MEMORY | "peak-rss" | "max-rss" => Some(PEAK_MEMORY),
        _ => None,
    }
}

fn events_of(list: &str, machine: &Machine) -> Result<Vec<Event>> {
    Ok(with_tracepoints(machine, |machine| resolve(list, machine))?.events)
}
