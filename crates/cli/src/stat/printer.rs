//! Completes reports, writes them, and judges the run by what was written.

use std::time::Duration;

use pmuon::step::calls::Findings;
use pmuon::{Cause, Counters, Error, Interrupts, Refusal};
use rustix::event::PollFlags;

use super::flags::Flags;
use super::measure::Ending;
use super::metrics;
use super::rates::Deriver;
use super::render::Format;
use super::report::Report;
use super::settings::Settings;
use crate::failure::{Failure, Result};
use crate::output::{Output, is_ready};
use crate::supervisor::exit_code;

pub struct Printer<'a> {
    settings: &'a Settings,
    output: Output,
    interrupts: &'a Interrupts,
    has_stalled: bool,
    findings: Findings,
    /// Those of `--in`, once the function has been found.
    caveats: Option<Vec<String>>,
    format: Format,
    deriver: Deriver,
    text: String,
    has_counted: bool,
    /// The first report's gaps, of those that had any.
    missing_counts: Vec<Refusal>,
    missing_metrics: Option<Failure>,
    exit_code: Option<u8>,
    pub by_ctrl_c: bool,
}

impl<'a> Printer<'a> {
    pub fn new(flags: &Flags, settings: &'a Settings, output: Output, interrupts: &'a Interrupts) -> Self {
        Self {
            settings,
            format: Format::new(flags, settings, output.palette()),
            output,
            interrupts,
            has_stalled: false,
            findings: Findings::default(),
            caveats: None,
            deriver: Deriver::new(),
            text: String::new(),
            has_counted: false,
            missing_counts: Vec::new(),
            missing_metrics: None,
            exit_code: None,
            by_ctrl_c: false,
        }
    }

    /// Takes note of what the search for the function of `--in` has found.
    pub fn learn(&mut self, counters: &[Counters]) {
        if let Some((inside, findings)) =
            self.settings.inside.as_ref().zip(counters.first().and_then(Counters::findings))
        {
            self.findings = findings.clone();
            if !findings.watched.is_empty() {
                self.caveats.get_or_insert_with(|| inside.caveats(findings));
            }
        }
    }

    pub fn has_printed(&self) -> bool {
        !self.text.is_empty()
    }

    /// For an ending that gets no report.
    pub fn note_ending(&mut self, ending: Ending) {
        self.exit_code = ending.exit.map(exit_code);
        self.by_ctrl_c |= ending.by_ctrl_c;
    }

    /// In as few writes as can be, so that a report does not mingle with what the workload prints.
    pub fn print<'r>(&mut self, report: &mut Report<'r>, ending: Ending)
    where
        'a: 'r,
    {
        self.deriver.derive(report);
        report.metrics = metrics::evaluate(&self.settings.metrics, report);
        for line in report.metrics.iter().filter(|line| line.value.is_some()) {
            for caveat in &line.metric.caveats {
                let note = format!("{}: {caveat}", line.label());
                if !report.notes.contains(&note) {
                    report.notes.push(note);
                }
            }
        }
        if let Some(cause) = &self.settings.no_hardware {
            report.notes.push(format!("{cause}, so hardware events are left out; see `pmuon doctor`"));
        }
        if self.has_counted
            && ending.exit.is_some()
            && report.sums().any(|line| line.figure.cause == Some(Cause::PrivilegedCommand))
        {
            report
                .notes
                .push("the earlier intervals lack any work that the privileged program did in them".into());
        }
        self.settings.inside.iter().for_each(|inside| inside.annotate(&self.findings, report));
        report.notes.extend(self.caveats.iter().flatten().cloned());
        if let Some(why) = ending.why_cut_short() {
            report.notes.push(why.to_owned());
        } else if let Some(exit) = ending.exit.filter(|exit| exit.status.code().is_none()) {
            report
                .notes
                .push(format!("the command was killed by {}", exit.status.to_string().replace(':', "")));
        }
        self.text.clear();
        self.format.render(report, &mut self.text).expect("a string takes any text");
        self.has_stalled |= !self.output.write_unless_stalled(&self.text, self.interrupts);
        self.take_stock(report);
        self.by_ctrl_c |= ending.by_ctrl_c;
    }

    fn take_stock(&mut self, report: &Report<'_>) {
        self.exit_code = report.exit_code;
        self.has_counted |= report.sums().any(|line| line.figure.value.is_some());
        // The calls are a result too, if they were too short to count anything else.
        self.has_counted |= report.sums().any(|line| line.figure.cause == Some(Cause::CallsTooShort));
        if self.missing_counts.is_empty() {
            self.missing_counts.extend(
                report
                    .sums()
                    .filter_map(|line| Some(Refusal::new(line.row.name(), line.figure.cause.clone()?))),
            );
        }
        let missing = report.metrics.iter().filter(|line| !line.status.has_value());
        let mut missing =
            missing.filter_map(|line| Some((&line.metric.name[..], line.reason.as_deref()?))).peekable();
        if self.missing_metrics.is_none() && missing.peek().is_some() {
            self.missing_metrics = Some(pmuon::query::missing_metrics(missing).into());
        }
    }

    /// The exit status, unless so much was missing that the run has failed.
    pub fn verdict(&mut self) -> Result<u8> {
        match &self.missing_counts[..] {
            [.., last] if !self.has_counted && last.cause == Cause::NeverStarted => Err(Failure::Refused(
                format!("the run ended before counting began\n  fix: {}", self.settings.start.fix()),
            )),
            [_, ..] if !self.has_counted || self.settings.strict => {
                Err(Error::CannotCount(self.missing_counts.clone()).into())
            }
            _ => self
                .missing_metrics
                .take()
                .filter(|_| self.settings.strict)
                .map_or(Ok(self.exit_code.unwrap_or(0)), Err),
        }
    }

    pub fn is_closed(&self) -> bool {
        self.output.is_closed()
    }

    /// Fails if any write did. False if there is no way to say so.
    pub fn finish(self) -> Result<bool> {
        match self.has_stalled {
            true if !is_ready(&std::io::stderr(), PollFlags::OUT, Duration::ZERO) => Ok(false),
            true => Err(Failure::Refused(
                "interrupted while the reader of the results took none; the rest are lost".into(),
            )),
            false => self.output.finish().map(|()| true),
        }
    }
}
