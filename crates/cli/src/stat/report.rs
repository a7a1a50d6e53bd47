//! The result of `pmuon stat`, ready for any format.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use pmuon::events::PmuKind;
use pmuon::{Cause, Counters, Counts, Exit, Levels, Row, Source, Status};
use serde::Serialize;

use super::function::CallLines;
use super::metrics::MetricLine;
use super::rates::Rate;
use super::settings::Settings;
use super::times::Time;
use crate::supervisor::exit_code;

/// A whole run, the mean of several, or one interval.
#[derive(Default)]
pub struct Report<'a> {
    pub lines: Vec<Line<'a>>,
    pub metrics: Vec<MetricLine<'a>>,
    pub calls: Option<CallLines<'a>>,
    pub elapsed: Duration,
    /// That of each pass of `--exact`, of which `elapsed` is the mean.
    pub pass_times: Vec<Duration>,
    /// Whether the passes are instead the sets of events that `--control` had enabled together.
    pub is_in_shifts: bool,
    /// For an interval, the time from the start of counting to its end.
    pub time: Option<Duration>,
    pub exit_code: Option<u8>,
    /// The command's user and system time, if it was the target.
    pub cpu_times: Option<[Duration; 2]>,
    pub repeats: Option<Repeats>,
    /// Remarks on the run as a whole.
    pub notes: Vec<String>,
}

pub struct Repeats {
    pub runs: u64,
    /// In nanoseconds.
    pub elapsed: Option<Spread>,
}

/// One event at one place. The parts of a sum over PMUs follow it.
pub struct Line<'a> {
    pub row: Row<'a>,
    /// Which cgroup's list it is from, and its position there.
    pub batch: usize,
    pub position: usize,
    /// Lines from different runs of the command are not compared.
    pub pass: usize,
    /// Its position among the metrics' inputs, if it is one.
    pub input: Option<usize>,
    pub cpu: Option<u32>,
    pub tid: Option<u32>,
    pub cgroup: Option<&'a str>,
    pub thread_name: Option<&'a str>,
    pub figure: Figure,
    pub rate: Option<Rate>,
}

/// What tells a line from the others of its report.
pub type LineKey = (usize, usize, Option<u32>, Option<u32>, Option<String>);

/// A count, or the mean of several.
#[derive(Clone)]
pub struct Figure {
    /// In the event's unit.
    pub value: Option<Amount>,
    pub raw: Option<Amount>,
    pub enabled_ns: u64,
    pub running_ns: u64,
    pub status: Status,
    pub levels: Levels,
    pub source: Source,
    pub cause: Option<Cause>,
    pub note: Option<String>,
    pub spread: Option<Spread>,
}

/// Whole counts keep all 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Amount {
    Whole(u64),
    Real(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub runs: u64,
    pub stddev: f64,
    /// The standard error of the mean, as a percentage of the mean.
    pub error_percent: f64,
    pub min: f64,
    pub max: f64,
}

/// Turns counts into lines.
pub struct Describer<'a> {
    settings: &'a Settings,
    /// The CPUs or threads, if each gets its own lines.
    places: BTreeSet<(Option<u32>, Option<u32>)>,
    thread_names: HashMap<u32, String>,
}

impl<'a> Describer<'a> {
    /// Looks up the names of the threads while they are still there.
    pub fn new(settings: &'a Settings, counters: &[Counters]) -> Self {
        let rows =
            counters.iter().filter(|_| settings.apart).flat_map(|counters| counters.last_read().rows());
        let parts = rows.filter(|row| !row.is_package_wide()).flat_map(Row::by_place);
        let places: BTreeSet<_> =
            parts.map(|row| (row.cpu(), row.tid())).filter(|&place| place != (None, None)).collect();
        let named = |tid: u32| {
            let name = std::fs::read(format!("/proc/{tid}/comm")).unwrap_or_default();
            (tid, String::from_utf8_lossy(name.strip_suffix(b"\n").unwrap_or(&name)).into_owned())
        };
        Self {
            settings,
            thread_names: places.iter().filter_map(|&(_, tid)| tid).map(named).collect(),
            places,
        }
    }

    /// `counts` has an item for each batch of each pass.
    pub fn report<'c>(&'c self, counts: &[&'c Counts], elapsed: Duration, exit: Option<Exit>) -> Report<'c> {
        let counted_command = exit.filter(|_| self.settings.target().is_none());
        let cpu_times = counted_command.map(|exit| [exit.user_time, exit.system_time]);
        let mut lines = Vec::with_capacity(counts[0].rows().len());
        let batches = self
            .settings
            .passes
            .iter()
            .enumerate()
            .flat_map(|(pass, batches)| batches.iter().map(move |batch| (pass, batch)));
        let in_all_passes: usize = counts.iter().map(|counts| counts.rows().len()).sum();
        for (counts, (pass, settings)) in counts.iter().zip(batches) {
            let length = if settings.positions.is_some() { in_all_passes } else { counts.rows().len() };
            let extras = |count: usize| if settings.has_extras { count } else { 0 };
            let first_input = length - extras(self.settings.inputs);
            let optional = first_input - extras(self.settings.optional)..first_input;
            for (index, whole) in counts.rows().enumerate() {
                let position = settings.positions.as_ref().map_or(index, |positions| positions[index]);
                if optional.contains(&position) && whole.count().status() == Status::Unsupported {
                    continue;
                }
                let time = Time::of(whole.event()).filter(|_| whole.cause() != Some(Cause::NeverStarted));
                let mut add = |sum: Row<'c>, (cpu, tid): (Option<u32>, Option<u32>)| {
                    lines.extend([sum].into_iter().chain(sum.by_pmu()).map(|row| Line {
                        row,
                        batch: settings.number,
                        pass,
                        input: position.checked_sub(first_input),
                        position,
                        cgroup: settings.cgroup.as_deref(),
                        cpu,
                        tid,
                        thread_name: tid.and_then(|tid| self.thread_names.get(&tid)).map(String::as_str),
                        figure: time.map_or_else(|| Figure::of(row), |time| time.figure(elapsed, cpu_times)),
                        rate: None,
                    }));
                };
                if !self.settings.apart || time.is_some() {
                    add(whole, (None, None));
                    continue;
                }
                for row in whole.by_place() {
                    match (row.cpu(), row.tid()) {
                        // An event that was refused was refused everywhere.
                        (None, None) if !self.places.is_empty() => {
                            self.places.iter().for_each(|&place| add(row, place))
                        }
                        place => add(row, place),
                    }
                }
            }
        }
        if self.settings.passes.len() > 1 {
            lines.sort_by_key(|line| line.position);
        }
        let inside = self.settings.inside.as_ref().zip(counts[0].calls());
        Report {
            calls: inside.map(|(inside, calls)| CallLines::new(&inside.typed, calls)),
            lines,
            elapsed,
            exit_code: exit.map(exit_code),
            cpu_times,
            ..Report::default()
        }
    }
}

impl Report<'_> {
    /// The wall time in which `line` was counted.
    pub fn elapsed_for(&self, line: &Line<'_>) -> Duration {
        self.pass_times.get(line.pass).copied().unwrap_or(self.elapsed)
    }

    /// The lines that are not parts of others.
    pub fn sums(&self) -> impl Iterator<Item = &Line<'_>> + Clone {
        self.lines.iter().filter(|line| line.row.pmu().is_none())
    }

    /// The lines for a table or CSV. The many units of an uncore PMU would crowd out the rest.
    pub fn main_lines(&self) -> impl Iterator<Item = &Line<'_>> {
        let is_core = |line: &Line<'_>| line.row.event().encodings[0].kind() == PmuKind::Core;
        self.lines.iter().filter(move |line| line.row.pmu().is_none() || is_core(line))
    }
}

impl<'a> Line<'a> {
    pub fn key(&self) -> LineKey {
        (self.batch, self.position, self.cpu, self.tid, self.row.pmu().map(str::to_owned))
    }

    pub fn unit(&self) -> &'a str {
        if Time::of(self.row.event()).is_some() { "ns" } else { &self.row.event().unit }
    }

    /// The name, with any levels that were chosen for the user.
    pub fn label(&self) -> String {
        if Time::of(self.row.event()).is_some() { self.row.name().to_owned() } else { self.row.label() }
    }

    /// The CPU or thread, as perf writes it.
    pub fn place(&self) -> Option<String> {
        let thread = || Some(format!("{}-{}", self.thread_name?, self.tid?));
        self.cpu.map(|cpu| format!("CPU{cpu}")).or_else(thread)
    }
}

impl Figure {
    fn of(row: Row<'_>) -> Self {
        let count = row.count();
        Self {
            value: if row.event().scale == 1.0 {
                count.value().map(Amount::Whole)
            } else {
                row.scaled().map(Amount::Real)
            },
            raw: count.raw().map(Amount::Whole),
            enabled_ns: count.enabled_ns(),
            running_ns: count.running_ns(),
            status: count.status(),
            levels: count.levels(),
            source: count.source(),
            cause: if count.status().has_value() { None } else { row.cause() },
            note: row.note(),
            spread: None,
        }
    }

    /// For what percentage of the time the event had a counter.
    pub fn running_percent(&self) -> f64 {
        match self.status {
            Status::Exact => 100.0,
            // Rounding must not make an estimate look complete.
            _ => (100.0 * self.running_ns as f64 / self.enabled_ns.max(1) as f64).min(99.99),
        }
    }
}

impl Amount {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }

    pub fn plus(self, other: Self) -> Self {
        let whole =
            if let (Self::Whole(a), Self::Whole(b)) = (self, other) { a.checked_add(b) } else { None };
        whole.map_or_else(|| Self::Real(self.as_f64() + other.as_f64()), Self::Whole)
    }
}
