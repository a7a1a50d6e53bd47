//! `pmuon report`: where a recording's samples fell.

mod breakdown;
mod flags;
mod focus;
mod json;
mod keys;
mod text;

use std::io::{self, BufWriter, Write};

use pmuon::table::quoted;
use pmuon_profile::aggregate::{
    Aggregate, Detail, Row, Sum, Table, aggregate, sum_accesses, sum_branches, tabulate,
};
use pmuon_profile::export;
use pmuon_profile::perfdata::read::{self, Header, Reader};
use pmuon_profile::replay::Options;

use self::breakdown::{Breakdown, branches, memory};
pub use self::flags::Flags;
use self::flags::Subject;
pub use self::flags::{Form, Plan, Rows};
pub use self::focus::Focus;
pub use self::keys::Key;
pub use self::text::cell;
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::progress::Progress;
use crate::recording::{Source, note_on_no_samples, require_cpus, warn};

pub fn run(flags: Flags) -> Result<()> {
    let (plan, detail) = flags.settle()?;
    let output = flags.recording.open_output()?;
    let job = Job { flags: &flags, detail };
    match plan {
        Plan::Samples(form) => report_samples(job, form, output),
        Plan::Breakdown { subject, is_json } => {
            write_breakdown(job, job.break_down(&subject)?, is_json, output)
        }
    }
}

#[derive(Clone, Copy)]
struct Job<'a> {
    flags: &'a Flags,
    detail: Detail,
}

impl Job<'_> {
    fn check(self, header: &Header) -> Result<()> {
        self.flags.recording.check(header).and(if self.detail.cpus { require_cpus(header) } else { Ok(()) })
    }

    /// Gives the recording to `sum`, unless `require` can already tell that it lacks something.
    fn read<T>(
        self,
        require: fn(&Header) -> Result<()>,
        sum: impl FnOnce(Reader, &Options, &mut dyn FnMut(u64)) -> read::Result<T>,
    ) -> Result<T> {
        let Source { reader, place } = self.flags.recording.open()?;
        self.check(reader.header())?;
        if reader.header().has_all_events() {
            require(reader.header())?;
        }
        let mut progress = Progress::new(reader.header().size);
        let summed = sum(reader, &self.flags.recording.options(), &mut |bytes| progress.show(bytes));
        summed.map_err(|error| place.failure(error))
    }

    fn break_down(self, subject: &Subject) -> Result<Breakdown> {
        match subject {
            Subject::Branches(view) => {
                let (sums, namer) = self.read(branches::require_branches, |reader, options, progress| {
                    sum_branches(reader, options, self.detail, progress)
                })?;
                self.check(&namer.header)?;
                branches::build(&sums, namer, view)
            }
            Subject::Memory(view) => {
                let (sums, namer) = self.read(memory::require_addresses, |reader, options, progress| {
                    sum_accesses(reader, options, view.detail(self.detail), progress)
                })?;
                self.check(&namer.header)?;
                memory::build(&sums, namer, view)
            }
        }
    }

    /// Gives the notes that head a text report, after writing those that belong on standard error.
    fn place_notes(self, notes: Vec<String>, header: &Header, output: &Output) -> Vec<String> {
        if self.flags.quiet {
            warn(&notes);
            return Vec::new();
        }
        // A report that is saved or piped has the notes too, but they may go unread.
        if !output.is_terminal() {
            warn(&Vec::from_iter(header.incomplete.map(|incomplete| incomplete.to_string())));
        }
        notes
    }
}

fn write_breakdown(job: Job<'_>, mut breakdown: Breakdown, is_json: bool, mut output: Output) -> Result<()> {
    let (totals, header) = (&breakdown.namer.totals, &breakdown.namer.header);
    breakdown.notes.splice(..0, totals.notes(header).into_iter().chain(note_on_no_samples(totals)));
    let all_notes =
        |breakdown: &Breakdown| [breakdown.notes.clone(), breakdown.namer.notes_on_names()].concat();
    let written = if is_json {
        let written = buffered(&mut output, |out| breakdown::write_json(&mut breakdown, out));
        warn(&all_notes(&breakdown));
        written
    } else {
        let palette = output.palette();
        let tables = breakdown::write_text(&mut breakdown, palette, !job.flags.quiet);
        let notes = job.place_notes(all_notes(&breakdown), &breakdown.namer.header, &output);
        buffered(&mut output, |out| {
            text::write_notes(&notes, !tables.is_empty(), palette, out)?;
            out.write_all(tables.as_bytes())
        })
    };
    std::mem::forget(breakdown);
    output.finish_after(written)
}

fn report_samples(job: Job<'_>, form: Form, output: Output) -> Result<()> {
    form.check(&output)?;
    let summed =
        job.read(|_| Ok(()), |reader, options, progress| aggregate(reader, options, job.detail, progress))?;
    job.check(&summed.header)?;
    write_samples(job.flags, job.detail, form, summed, output)
}

impl Form {
    pub fn check(&self, output: &Output) -> Result<()> {
        if matches!(self, Self::Export(format) if format.is_binary()) && output.is_terminal() {
            return Err(Failure::Usage(
                "this format is binary\n  fix: name a file with -o, or pipe it".into(),
            ));
        }
        Ok(())
    }
}

pub fn write_samples(
    flags: &Flags,
    detail: Detail,
    form: Form,
    mut summed: Aggregate,
    mut output: Output,
) -> Result<()> {
    let job = Job { flags, detail };
    summed.profile.notes.extend(summed.note_on_no_stacks().filter(|_| detail.stacks));
    let mut notes = summed.profile.notes.clone();
    notes.extend(note_on_no_samples(&summed.totals));
    let written = match form {
        Form::Text(rows) => {
            let notes = job.place_notes(notes, &summed.header, &output);
            let palette = output.palette();
            buffered(&mut output, |out| text::write(&Report::new(&summed, rows, notes), palette, out))
        }
        Form::Json(rows) => {
            warn(&notes);
            buffered(&mut output, |out| json::write(&Report::new(&summed, rows, notes), out))
        }
        Form::Export(format) => {
            notes.extend(note_on_events(&summed, format));
            warn(&notes);
            format.write(&summed.profile, &mut output)
        }
    };
    // Freeing it piece by piece would only delay the exit.
    std::mem::forget(summed);
    output.finish_after(written)
}

fn buffered(output: &mut Output, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, output);
    write(&mut out).and_then(|()| out.flush())
}

fn note_on_events(summed: &Aggregate, format: export::Format) -> Option<String> {
    let mut is_sampled = vec![false; summed.profile.events.len()];
    summed.profile.tallies.iter().for_each(|tally| is_sampled[tally.event as usize] = true);
    let events = summed.profile.events.iter().zip(is_sampled);
    let names =
        Vec::from_iter(events.filter(|(_, is_sampled)| *is_sampled).map(|(event, _)| event.name.as_str()));
    let (first, others) =
        names.split_first().filter(|(_, others)| format.holds_one_event() && !others.is_empty())?;
    Some(format!(
        "this format holds one event, so it has `{first}`; -e chooses {}",
        quoted(others.iter().copied())
    ))
}

/// What text and JSON show.
struct Report<'a> {
    summed: &'a Aggregate,
    rows: Rows,
    tables: Vec<Table>,
    notes: Vec<String>,
}

impl<'a> Report<'a> {
    fn new(summed: &'a Aggregate, rows: Rows, mut notes: Vec<String>) -> Self {
        let mut tables = tabulate(summed, rows.columns);
        let rank = |row: &Row| if rows.columns.children { row.with_children } else { row.own };
        for table in &mut tables {
            table.rows.retain(|row| {
                rows.focus.takes_frame(&summed.profile, &row.frame)
                    && share(rank(row), table.total) >= rows.least_share
            });
        }
        let is_empty = tables.iter().all(|table| table.rows.is_empty());
        notes.extend((is_empty && !rows.focus.is_whole()).then(|| Focus::NO_MATCH.into()));
        Self { summed, rows, tables, notes }
    }
}

/// By period, unless no sample has one.
pub fn share(part: Sum, whole: Sum) -> f64 {
    match whole.weight {
        0 => part.samples as f64 / whole.samples as f64,
        weight => part.weight as f64 / weight as f64,
    }
}
