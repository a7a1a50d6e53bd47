//! The metrics of `-M`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use pmuon::Status;
use pmuon::events::metric::Metric;

use super::report::{Line, Report};

/// A metric's value at one place.
pub struct MetricLine<'a> {
    pub metric: &'a Metric,
    /// One of its inputs, for the place.
    pub input: Option<usize>,
    pub value: Option<f64>,
    /// That of its least certain input.
    pub status: Status,
    pub reason: Option<String>,
}

impl MetricLine<'_> {
    /// At least `usual` decimals, and enough to show three digits of a small value.
    pub fn decimals(&self, usual: usize) -> usize {
        let value = self.value.filter(|value| value.is_normal()).map_or(1.0, f64::abs);
        // `log10` would have every run load libm.
        let scaled = std::iter::successors(Some(value), |value| Some(value * 10.0));
        usual.max(scaled.take(15).take_while(|&scaled| scaled < 100.0).count())
    }

    /// Its name, and its type of core on a hybrid CPU.
    pub fn label(&self) -> String {
        let Metric { name, pmu, .. } = self.metric;
        pmu.as_ref().map_or_else(|| name.clone(), |pmu| format!("{name} on {pmu}"))
    }
}

/// Each metric comes with its inputs, counted from the first input in the list.
pub fn evaluate<'a>(metrics: &'a [(Metric, Vec<usize>)], report: &Report<'_>) -> Vec<MetricLine<'a>> {
    let mut lines = HashMap::<usize, BTreeMap<_, usize>>::new();
    for (index, line) in report.lines.iter().enumerate().filter(|(_, line)| line.row.pmu().is_none()) {
        if let Some(input) = line.input {
            lines.entry(input).or_default().insert((line.batch, line.cpu, line.tid), index);
        }
    }
    let mut results = Vec::new();
    for (metric, positions) in metrics {
        let mut places: BTreeSet<_> =
            positions.iter().filter_map(|input| lines.get(input)).flat_map(BTreeMap::keys).copied().collect();
        if places.is_empty() {
            places.insert((0, None, None));
        }
        for place in places {
            let found: Vec<Option<usize>> =
                positions.iter().map(|input| lines.get(input)?.get(&place).copied()).collect();
            results.push(MetricLine {
                input: found.iter().find_map(|&index| index),
                ..evaluate_one(metric, &found, report)
            });
        }
    }
    results
}

fn evaluate_one<'a>(metric: &'a Metric, inputs: &[Option<usize>], report: &Report<'_>) -> MetricLine<'a> {
    let lines: Vec<&Line<'_>> = inputs.iter().flatten().map(|&index| &report.lines[index]).collect();
    let times = lines.iter().map(|line| report.elapsed_for(line).as_secs_f64());
    let seconds =
        times.reduce(|a, b| a + b).map_or(report.elapsed.as_secs_f64(), |sum| sum / lines.len() as f64);
    let counts = lines
        .iter()
        .map(|line| (line.row.name(), line.figure.value.map(|value| value.as_f64()), line.figure.status));
    let counts = Vec::from_iter(counts);
    let is_split = lines.iter().any(|line| line.pass != lines[0].pass);
    let (status, value) = match work_out(metric, &counts, seconds) {
        (_, Ok(_)) if is_split && report.is_in_shifts => {
            (Status::NotScheduled, Err("its inputs were enabled at different times".to_owned()))
        }
        (_, Ok(value))
            if report.calls.is_some() && work_out(metric, &counts, 2.0 * seconds).1 != Ok(value) =>
        {
            (Status::Unsupported, Err("it needs the wall time, which is not kept for a function".to_owned()))
        }
        outcome => outcome,
    };
    let is_split = is_split && value.is_ok();
    let split = || "its inputs do not fit at once, and come from different runs".to_owned();
    MetricLine {
        metric,
        input: None,
        value: value.as_ref().ok().copied(),
        status: if is_split { Status::Estimated } else { status },
        reason: value.err().or_else(|| is_split.then(split)),
    }
}

/// A metric's status, and its value or why it has none. `inputs` has the name, scaled count and status of
/// those that are counted at the place.
pub fn work_out(
    metric: &Metric,
    inputs: &[(&str, Option<f64>, Status)],
    seconds: f64,
) -> (Status, Result<f64, String>) {
    if let Some(why) = &metric.unavailable {
        return (Status::Unsupported, Err(why.clone()));
    }
    if inputs.len() < metric.inputs.len() {
        let why = "some of its inputs are not counted on this CPU or thread";
        return (Status::Unsupported, Err(why.to_owned()));
    }
    let status = inputs.iter().map(|&(.., status)| status).max().unwrap_or(Status::Exact);
    if let Some((name, ..)) = inputs.iter().find(|(_, value, _)| value.is_none()) {
        return (status, Err(format!("its input `{name}` has no count")));
    }
    let values: Vec<Option<f64>> = inputs.iter().map(|&(_, value, _)| value).collect();
    (status, metric.evaluate(&values, seconds).ok_or_else(|| "it would divide by 0 or overflow".to_owned()))
}
