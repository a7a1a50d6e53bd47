//! The mean and spread of repeated runs.

use std::collections::HashMap;
use std::time::Duration;

use pmuon::Status;

use super::report::{Amount, Figure, LineKey, Repeats, Report, Spread};

/// Welford's running mean and variance, which keep their precision when the spread is tiny.
#[derive(Clone, Copy, Default)]
struct Series {
    runs: u64,
    mean: f64,
    squares: f64,
    min: f64,
    max: f64,
}

#[derive(Default)]
struct FigureSeries {
    value: Series,
    raw: Series,
    enabled_ns: Series,
    running_ns: Series,
    any_estimated: bool,
    /// The latest figure that had a value.
    counted: Option<Figure>,
}

/// Every run so far, in constant space.
#[derive(Default)]
pub struct Runs {
    figures: HashMap<LineKey, FigureSeries>,
    elapsed_ns: Series,
    pass_seconds: Vec<Series>,
    cpu_seconds: [Series; 2],
    /// All of them, and the outermost.
    calls: [Series; 2],
    failures: u64,
    first_failure: Option<u8>,
}

impl Runs {
    pub fn len(&self) -> u64 {
        self.elapsed_ns.runs
    }

    pub fn add(&mut self, report: &Report<'_>) {
        self.elapsed_ns.add(report.elapsed.as_nanos() as f64);
        self.pass_seconds.resize(report.pass_times.len(), Series::default());
        for (series, time) in self.pass_seconds.iter_mut().zip(&report.pass_times) {
            series.add(time.as_secs_f64());
        }
        for (series, time) in self.cpu_seconds.iter_mut().zip(report.cpu_times.into_iter().flatten()) {
            series.add(time.as_secs_f64());
        }
        if let Some(calls) = &report.calls {
            calls.all.iter().for_each(|all| self.calls[0].add(all.as_f64()));
            self.calls[1].add(calls.outermost.as_f64());
        }
        if let Some(code @ 1..) = report.exit_code {
            self.failures += 1;
            self.first_failure.get_or_insert(code);
        }
        for line in &report.lines {
            self.figures.entry(line.key()).or_default().add(&line.figure);
        }
    }

    /// Turns the report of the last run into that of them all.
    pub fn summarise(&self, report: &mut Report<'_>) {
        let runs = self.len();
        for line in &mut report.lines {
            if let Some(mean) = self.figures.get(&line.key()).and_then(|series| series.mean(runs)) {
                line.figure = mean;
            }
        }
        report.elapsed = Duration::from_nanos(self.elapsed_ns.mean.round() as u64);
        report.pass_times =
            self.pass_seconds.iter().map(|series| Duration::from_secs_f64(series.mean)).collect();
        report.cpu_times =
            report.cpu_times.map(|_| self.cpu_seconds.map(|series| Duration::from_secs_f64(series.mean)));
        if let Some(calls) = &mut report.calls {
            let [all, outermost] = self.calls;
            calls.all = (all.runs == runs).then_some(Amount::Real(all.mean));
            calls.outermost = Amount::Real(outermost.mean);
        }
        report.repeats = Some(Repeats { runs, elapsed: self.elapsed_ns.spread() });
        if let Some(code) = self.first_failure {
            report.exit_code = Some(code);
            report.notes.push(format!(
                "the command failed in {} of {runs} runs, first with status {code}",
                self.failures
            ));
        }
    }
}

impl FigureSeries {
    fn add(&mut self, figure: &Figure) {
        let (Some(value), Some(raw)) = (figure.value, figure.raw) else { return };
        self.value.add(value.as_f64());
        self.raw.add(raw.as_f64());
        self.enabled_ns.add(figure.enabled_ns as f64);
        self.running_ns.add(figure.running_ns as f64);
        self.any_estimated |= figure.status == Status::Estimated;
        self.counted = Some(figure.clone());
    }

    /// Runs that gave no count are left out, which makes the mean an estimate.
    fn mean(&self, runs: u64) -> Option<Figure> {
        let counted = self.counted.clone()?;
        let gaps =
            (self.value.runs < runs).then(|| format!("counted in only {} of {runs} runs", self.value.runs));
        Some(Figure {
            value: Some(Amount::Real(self.value.mean)),
            raw: Some(Amount::Real(self.raw.mean)),
            enabled_ns: self.enabled_ns.mean.round() as u64,
            running_ns: self.running_ns.mean.round() as u64,
            status: if self.any_estimated || gaps.is_some() { Status::Estimated } else { Status::Exact },
            note: [counted.note.clone(), gaps]
                .into_iter()
                .flatten()
                .reduce(|first, second| format!("{first}; {second}")),
            spread: self.value.spread(),
            ..counted
        })
    }
}

impl Series {
    fn add(&mut self, value: f64) {
        (self.min, self.max) =
            if self.runs == 0 { (value, value) } else { (self.min.min(value), self.max.max(value)) };
        self.runs += 1;
        let deviation = value - self.mean;
        self.mean += deviation / self.runs as f64;
        self.squares += deviation * (value - self.mean);
    }

    /// One run has none.
    fn spread(&self) -> Option<Spread> {
        let Self { runs, mean, squares, min, max } = *self;
        let stddev = (runs > 1).then(|| (squares / (runs - 1) as f64).sqrt())?;
        let error_percent = if stddev == 0.0 { 0.0 } else { 100.0 * stddev / (runs as f64).sqrt() / mean };
        Some(Spread { runs, stddev, error_percent, min, max })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spread(values: &[f64]) -> Option<Spread> {
        let mut series = Series::default();
        values.iter().for_each(|&value| series.add(value));
        series.spread()
    }

    #[test]
    fn a_tiny_spread_in_huge_counts_keeps_its_digits() {
        let found = spread(&[1e15 - 2.0, 1e15, 1e15 + 2.0]).unwrap();
        assert_eq!((found.stddev, found.min, found.max), (2.0, 1e15 - 2.0, 1e15 + 2.0));
    }

    #[test]
    fn one_run_has_no_spread_and_zeros_have_none_either() {
        assert_eq!(spread(&[7.0]), None);
        assert_eq!(spread(&[0.0, 0.0]).unwrap().error_percent, 0.0);
    }
}
