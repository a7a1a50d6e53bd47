//! `pmuon script`: every sample, in the layout of `perf script`.

mod fields;
mod line;
mod mappings;
mod memory;
mod places;
mod preamble;
mod registers;
mod text;
mod trace;

use std::io::{self, Write};

use clap::Args;
use pmuon::record::Fields;
use pmuon_profile::perfdata::read::{self, Header};
use pmuon_profile::replay::{Hit, Mapped, Scene, Visitor, replay};

use self::fields::Request;
use self::line::{Layout, Printer};
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::progress::Progress;
use crate::recording::{RecordingFlags, Source, note_on_no_samples, warn};
use crate::text::printable;

const WRITE_SIZE: usize = 128 << 10;

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    recording: RecordingFlags,
    /// The fields to print, as in perf: comm,tid,ip,sym, or +srcline,-period, or for one type of event
    /// trace:time,trace
    #[arg(short = 'F', long, value_name = "FIELD,...", value_parser = Request::parse, allow_hyphen_values = true)]
    fields: Vec<Request>,
    /// Print times to the nanosecond
    #[arg(long)]
    ns: bool,
    /// Print no call chains
    #[arg(short = 'G', long)]
    hide_call_graph: bool,
    /// Print at most this many frames of each call chain
    #[arg(long, value_name = "N")]
    max_stack: Option<usize>,
    /// Print each new mapping too, as llvm-profgen needs
    #[arg(long)]
    show_mmap_events: bool,
    /// Begin with comments on the machine, the command and the events
    #[arg(long)]
    header: bool,
}

pub fn run(flags: Flags) -> Result<()> {
    let mut output = flags.recording.open_output_for_lines()?;
    let Source { reader, place } = flags.recording.open()?;
    flags.recording.check(reader.header())?;
    let mut options = flags.recording.options();
    options.skip_unwinding = flags.hide_call_graph;
    // The lines themselves show progress on a terminal.
    let progress = Progress::new(reader.header().size.filter(|_| output.is_file()));
    let printer = Printer::new(flags.ns, flags.max_stack.unwrap_or(usize::MAX));
    let mut script = Script {
        flags: &flags,
        output: &mut output,
        progress,
        printer,
        layouts: Vec::new(),
        of_mappings: Vec::new(),
        owes_header: flags.header,
    };

    let ending = replay(reader, &options, &mut script);
    if let Ok(ending) = &ending {
        script.begin(&ending.header);
    }
    // What came before any damage is printed too. A draft is then thrown away.
    let flushed = if ending.is_ok() || !script.printer.text.is_empty() { script.flush() } else { Ok(()) };
    let Script { printer, progress, .. } = script;
    drop(progress);
    let ending = match ending {
        Ok(ending) => ending,
        Err(Stop::Reading(error)) => return Err(place.failure(error)),
        Err(Stop::Writing(error)) => return output.finish_after(Err(error)),
        Err(Stop::Refusing(failure)) => return Err(failure),
    };
    flags.recording.check(&ending.header)?;
    let mut notes = ending.totals.notes(&ending.header);
    notes.extend(note_on_no_samples(&ending.totals));
    notes.extend(printer.places.notes(&ending.header, &ending.scene));
    notes.extend(ending.totals.truncation_note().filter(|_| printer.has_shown_stacks));
    warn(&notes);
    output.finish_after(flushed)
}

enum Stop {
    Reading(read::Error),
    Writing(io::Error),
    Refusing(Failure),
}

impl From<read::Error> for Stop {
    fn from(error: read::Error) -> Self {
        Self::Reading(error)
    }
}

struct Script<'a> {
    flags: &'a Flags,
    output: &'a mut Output,
    progress: Progress,
    printer: Printer,
    /// By event, made at its first sample.
    layouts: Vec<Option<Layout>>,
    of_mappings: Vec<Option<Layout>>,
    owes_header: bool,
}

impl Script<'_> {
    fn flush(&mut self) -> io::Result<()> {
        let written = self.output.write_all(self.printer.text.as_bytes());
        self.printer.text.clear();
        written.and_then(|()| self.output.flush())
    }

    /// The pipe form has described itself by the time of its first line.
    fn begin(&mut self, header: &Header) {
        if std::mem::take(&mut self.owes_header) {
            preamble::print(&mut self.printer.text, header);
        }
    }

    fn flush_if_full(&mut self) -> Result<(), Stop> {
        if self.printer.text.len() >= WRITE_SIZE { self.flush().map_err(Stop::Writing) } else { Ok(()) }
    }

    /// `recorded` are the fields of the record, which for a group's members is their leader's sample.
    #[cold]
    fn lay_out(
        &mut self,
        header: &Header,
        event: usize,
        recorded: Fields,
        is_sample: bool,
    ) -> Result<Layout, Stop> {
        self.begin(header);
        let name = printable(&header.event_name(event)).into_owned();
        let attributes =
            pmuon::record::Attributes { fields: recorded, ..*header.events[event].format.attributes() };
        let has_copy = recorded.contains(Fields::REGS_USER | Fields::STACK_USER);
        let shows_stacks = !self.flags.hide_call_graph && (recorded.contains(Fields::CALLCHAIN) || has_copy);
        let is_branch = header.events[event].is_branch_trace();
        let fields = match fields::choose(&attributes, shows_stacks, is_branch, &self.flags.fields) {
            (_, Some(field)) if is_sample => {
                let why =
                    format!("the samples of `{name}` were recorded without the field `{}`", field.name());
                return Err(Stop::Refusing(Failure::Refused(why)));
            }
            (fields, _) => fields,
        };
        let inlines = self.flags.recording.inlines().unwrap_or(has_copy);
        Ok(self.printer.lay_out(header, event, &name, fields, shows_stacks, inlines))
    }
}

impl Visitor for Script<'_> {
    type Error = Stop;

    fn hit(&mut self, header: &Header, scene: &Scene, hit: &Hit<'_>) -> Result<(), Stop> {
        self.layouts.resize_with(header.events.len(), || None);
        if self.layouts[hit.event].is_none() {
            let recorded = hit.sample.format().attributes().fields;
            self.layouts[hit.event] = Some(self.lay_out(header, hit.event, recorded, true)?);
        }
        let layout = self.layouts[hit.event].as_ref().expect("it was just made");
        self.printer.print(layout, header, scene, hit);
        self.flush_if_full()
    }

    fn mapped(&mut self, header: &Header, scene: &Scene, mapped: &Mapped<'_>) -> Result<(), Stop> {
        if !self.flags.show_mmap_events {
            return Ok(());
        }
        self.of_mappings.resize_with(header.events.len(), || None);
        if self.of_mappings[mapped.event].is_none() {
            let recorded = header.events[mapped.event].format.attributes().fields;
            self.of_mappings[mapped.event] = Some(self.lay_out(header, mapped.event, recorded, false)?);
        }
        let layout = self.of_mappings[mapped.event].as_ref().expect("it was just made");
        self.printer.print_mapping(layout, header, scene, mapped);
        self.flush_if_full()
    }

    fn progress(&mut self, bytes: u64) {
        self.progress.show(bytes);
    }

    fn waiting(&mut self) -> Result<(), Stop> {
        if self.printer.text.is_empty() { Ok(()) } else { self.flush().map_err(Stop::Writing) }
    }
}
