//! No recording panics the decoder, the reader, a report, an export or `script`, and what is read adds up.
#![no_main]

// The command is no library, so the modules that print samples are compiled here.
#[path = "../crates/cli/src/script"]
#[allow(dead_code)]
mod script {
    pub mod fields;
    pub mod line;
    mod mappings;
    mod memory;
    mod places;
    mod registers;
    mod text;
    mod trace;
}
mod text {
    pub use pmuon_profile::export::printable;
}
#[path = "../crates/cli/src/words.rs"]
#[allow(dead_code)]
mod words;

use std::hint::black_box;
use std::io::Cursor;
use std::sync::LazyLock;

use pmuon::record::Record;
use pmuon_profile::aggregate::{
    AccessDetail, Columns, Detail, Direction, Grain, aggregate, sum_accesses, sum_branches, tabulate,
};
use pmuon_profile::export::Format;
use pmuon_profile::perfdata::read::{Error, Header, Reader, Step};
use pmuon_profile::replay::{Hit, Mapped, Options, Scene, Visitor, replay};

use crate::script::fields::{self, Request};
use crate::script::line::{Layout, Printer};

const MORE_FIELDS: &str = "+pid,+cpu,+misc,+addr,+data_src,+weight,+ins_lat,+retire_lat,+cgroup,+dsoff,+srcline,\
                           +iregs,+uregs,+brstacksym,+phys_addr,+data_page_size,+code_page_size";

/// Prints nearly every field, as `script` would.
struct Script {
    printer: Printer,
    request: [Request; 1],
}

impl Script {
    fn lay_out(&mut self, header: &Header, event: usize) -> Layout {
        let (attributes, is_branch) =
            (header.events[event].format.attributes(), header.events[event].is_branch_trace());
        let (fields, _) = fields::choose(attributes, true, is_branch, &self.request);
        self.printer.lay_out(header, event, "event", fields, event % 2 == 0, true)
    }

    fn check_text(&mut self) -> Result<(), Error> {
        assert!(!self.printer.text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')));
        self.printer.text.clear();
        Ok(())
    }
}

impl Visitor for Script {
    type Error = Error;

    fn hit(&mut self, header: &Header, scene: &Scene, hit: &Hit<'_>) -> Result<(), Error> {
        let layout = self.lay_out(header, hit.event);
        self.printer.print(&layout, header, scene, hit);
        self.check_text()
    }

    fn mapped(&mut self, header: &Header, scene: &Scene, mapped: &Mapped<'_>) -> Result<(), Error> {
        let layout = self.lay_out(header, mapped.event);
        self.printer.print_mapping(&layout, header, scene, mapped);
        self.check_text()
    }
}

/// Under this root no binary is found, and the kernel's symbols are listed once. That keeps the time in the reader.
static OPTIONS: LazyLock<Options> =
    LazyLock::new(|| Options { root: Some("/nonexistent".into()), ..Options::default() });

/// Looks at the fields that no report does.
fn decode_everything(reader: Reader) {
    let _ = reader.read::<Error>(|header, step| {
        let Step::Record { raw, event: Some(event), .. } = step else { return Ok(()) };
        let format = &header.events[event].format;
        let Ok(record) = format.decode(raw) else { return Ok(()) };
        assert_eq!(format.identity(raw).unwrap().time, format.time(raw));
        if let Record::Sample(sample) = record {
            black_box(sample.branches().last());
            black_box(sample.interrupt_registers().map(|registers| registers.iter().last()));
            black_box(sample.data_source().map(|source| (source.level(), source.hops())));
            black_box((sample.weight(), sample.raw_data(), sample.aux()));
        }
        Ok(())
    });
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let open = || Reader::from_seekable(Cursor::new(input.to_vec()));
    let Ok(reader) = open() else { return };
    decode_everything(open().unwrap());

    let options = OPTIONS.clone();
    let request = [Request::parse(MORE_FIELDS).unwrap()];
    let _ =
        replay(open().unwrap(), &options, &mut Script { printer: Printer::new(true, usize::MAX), request });
    let detail = Detail { stacks: true, names: true, cpus: true, timeline: true, ..Detail::default() };
    let Ok(summed) = aggregate(reader, &options, detail, &mut |_| {}) else { return };
    let (branches, _) = sum_branches(open().unwrap(), &options, detail, &mut |_| {}).unwrap();
    assert!(
        branches.edges.iter().all(|(edge, _)| u64::from(edge.block_length.unwrap_or(0)) <= edge.from.offset)
    );
    let detail = AccessDetail { grain: Some(Grain::Page), sharing: true, ..AccessDetail::default() };
    let (accesses, _) = sum_accesses(open().unwrap(), &options, detail, &mut |_| {}).unwrap();
    assert!(
        accesses.accesses.iter().map(|(_, cost)| cost.samples).sum::<u64>() <= accesses.samples.iter().sum()
    );
    let graph = Some((Direction::Callees, 0.01));
    for table in tabulate(&summed, Columns { function: true, children: true, graph, ..Columns::default() }) {
        assert_eq!(table.rows.iter().map(|row| row.own.samples).sum::<u64>(), table.total.samples);
        assert!(table.rows.iter().all(|row| row.with_children.samples <= table.total.samples));
    }
    let formats = [Format::Folded, Format::Svg, Format::Html, Format::Pprof, Format::Firefox];
    formats[input.len() % formats.len()].write(&summed.profile, &mut std::io::sink()).unwrap();
});
