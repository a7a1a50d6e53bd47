//! The JSON document of `pmuon stat`. Users store it, so fields are only ever added.

use std::fmt;
use std::time::Duration;

use pmuon::Cause;
use serde::Serialize;

use crate::merge::Origin;
use crate::stat::metrics::MetricLine;
use crate::stat::report::{Amount, Line, Report, Spread};
use crate::text::printable_json;

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    #[serde(flatten)]
    origin: Option<&'a Origin>,
    exit_code: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_ns: Option<u64>,
    elapsed_ns: u64,
    user_ns: Option<u64>,
    system_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    elapsed_spread: Option<Spread>,
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<Function<'a>>,
    counts: Vec<Count<'a>>,
    metrics: Vec<Metric<'a>>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    calls: Option<Amount>,
    outermost_calls: Amount,
    matched: &'a [String],
}

#[derive(Serialize)]
struct Count<'a> {
    event: &'a str,
    value: Option<Amount>,
    raw: Option<Amount>,
    unit: &'a str,
    enabled_ns: u64,
    running_ns: u64,
    status: &'static str,
    reason: Option<String>,
    fix: Option<String>,
    levels: Vec<&'static str>,
    source: &'static str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    package_wide: bool,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spread: Option<Spread>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    split: Vec<Count<'a>>,
}

#[derive(Serialize)]
struct Metric<'a> {
    name: &'a str,
    value: Option<f64>,
    unit: &'a str,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    event: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    divisor: Option<f64>,
    #[serde(flatten)]
    place: Place<'a>,
}

#[derive(Default, Serialize)]
struct Place<'a> {
    cpu: Option<u32>,
    tid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cgroup: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pmu: Option<&'a str>,
}

pub fn render(report: &Report<'_>, origin: Option<&Origin>, text: &mut String) -> fmt::Result {
    let nanoseconds = |time: Duration| time.as_nanos() as u64;
    let sums = report.lines.chunk_by(|_, next| next.row.pmu().is_some());
    let document = Document {
        schema: 1,
        origin,
        exit_code: report.exit_code,
        time_ns: report.time.map(nanoseconds),
        elapsed_ns: nanoseconds(report.elapsed),
        user_ns: report.cpu_times.map(|[user, _]| nanoseconds(user)),
        system_ns: report.cpu_times.map(|[_, system]| nanoseconds(system)),
        runs: report.repeats.as_ref().map(|repeats| repeats.runs),
        elapsed_spread: report.repeats.as_ref().and_then(|repeats| repeats.elapsed),
        function: report.calls.as_ref().map(|calls| Function {
            name: calls.name,
            calls: calls.all,
            outermost_calls: calls.outermost,
            matched: &calls.matched,
        }),
        counts: sums
            .map(|lines| Count { split: lines[1..].iter().map(count).collect(), ..count(&lines[0]) })
            .collect(),
        metrics: report
            .metrics
            .iter()
            .map(|line| asked_for(line, report))
            .chain(report.lines.iter().filter_map(metric))
            .collect(),
        notes: &report.notes,
    };
    text.push_str(&printable_json(&serde_json::to_string(&document).map_err(|_| fmt::Error)?));
    text.push('\n');
    Ok(())
}

fn count<'a>(line: &Line<'a>) -> Count<'a> {
    let figure = &line.figure;
    Count {
        event: line.row.name(),
        value: figure.value,
        raw: figure.raw,
        unit: line.unit(),
        enabled_ns: figure.enabled_ns,
        running_ns: figure.running_ns,
        status: figure.status.name(),
        reason: figure.cause.as_ref().map(Cause::to_string).or_else(|| figure.note.clone()),
        fix: figure.cause.as_ref().and_then(Cause::fix),
        levels: figure.levels.names().collect(),
        source: figure.source.name(),
        package_wide: line.row.is_package_wide(),
        place: place(line),
        spread: figure.spread,
        split: Vec::new(),
    }
}

fn metric<'a>(line: &Line<'a>) -> Option<Metric<'a>> {
    let rate = line.rate?;
    let (name, unit) = (rate.kind.name, rate.kind.unit);
    Some(Metric {
        name,
        value: rate.value,
        unit,
        status: rate.status.name(),
        reason: None,
        event: Some(line.row.name()),
        divisor: rate.divisor,
        place: place(line),
    })
}

fn asked_for<'a>(line: &'a MetricLine<'a>, report: &Report<'a>) -> Metric<'a> {
    let MetricLine { metric, input, value, status, reason } = line;
    let place = Place {
        pmu: metric.pmu.as_deref(),
        ..input.map(|index| place(&report.lines[index])).unwrap_or_default()
    };
    Metric {
        name: &metric.name,
        value: *value,
        unit: &metric.unit,
        status: status.name(),
        reason: reason.as_deref(),
        event: None,
        divisor: None,
        place,
    }
}

fn place<'a>(line: &Line<'a>) -> Place<'a> {
    let cgroup = line.cgroup.filter(|name| !name.is_empty());
    Place { cpu: line.cpu, tid: line.tid, thread: line.thread_name, cgroup, pmu: line.row.pmu() }
}
