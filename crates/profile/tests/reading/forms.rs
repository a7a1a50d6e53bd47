//! Every form of a recording gives the same report.

use std::fs;
use std::io::{self, Read};

use pmuon::record::ByteOrder;
use pmuon_profile::aggregate::Aggregate;
use pmuon_profile::perfdata::read::{Reader, Result};

use crate::made_up::{A, B, MadeUp, USUAL_ROWS, rows, sum, sum_reader, usual, with_modules};

/// A pipe that gives three bytes at a time.
struct Trickle(io::Cursor<Vec<u8>>);

impl Read for Trickle {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(3).read(bytes)
    }
}

#[test]
fn byte_order_attribute_size_compression_and_form_change_nothing() {
    for order in [ByteOrder::Little, ByteOrder::Big] {
        for attr_size in [64, 128, 256] {
            let plain = MadeUp { attr_size, ..usual(order) };
            for made in [plain.compressed(81), plain.compressed(83), plain] {
                for bytes in [made.file(), made.pipe()] {
                    let piped =
                        Reader::from_pipe(Trickle(io::Cursor::new(bytes.clone()))).and_then(sum_reader);
                    for summed in [sum(&bytes).unwrap(), piped.unwrap()] {
                        assert_eq!(rows(&summed), USUAL_ROWS);
                        assert_eq!((summed.totals.samples, summed.header.incomplete), (6, None));
                    }
                }
            }
        }
    }
}

#[test]
fn a_hardware_trace_is_passed_over_and_mentioned() {
    let mut made = with_modules(ByteOrder::Little);
    let trace = vec![0xff; 300_000];
    made.record(71, 0, &[&made.words(&[trace.len() as u64, 0, 0, 0, 0])]).data.extend(trace);
    let summed = sum(&made.sample(1, 7, &[A]).file()).unwrap();
    assert_eq!(rows(&summed), ["first a 1 10"]);
    assert!(summed.profile.notes[0].contains("hardware trace"), "{:?}", summed.profile.notes);
}

/// The header's file, and a part for each number.
fn sum_directory(parts: &[(u32, &MadeUp)]) -> Result<Aggregate> {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("data"), with_modules(ByteOrder::Little).file()).unwrap();
    for (number, part) in parts {
        fs::write(directory.path().join(format!("data.{number}")), &part.data).unwrap();
    }
    sum_reader(Reader::open(directory.path())?)
}

#[test]
fn the_files_of_a_directory_are_merged_by_time_and_none_may_be_missing() {
    let part = || MadeUp::new(ByteOrder::Little);
    let (mut busy, mut idle) = (part(), part());
    busy.sample(1, 7, &[B]).sample(3, 7, &[B]).sample(4, 7, &[B]);
    idle.mmap(2, 7, B, 8, "/no/such/new");
    assert_eq!(rows(&sum_directory(&[(0, &busy), (1, &idle)]).unwrap()), ["first new 2 20", "first b 1 10"]);
    let error = sum_directory(&[(0, &busy), (2, &idle)]).unwrap_err().to_string();
    assert!(error.starts_with("its part `data.1`: No such file"), "{error}");
}

#[test]
fn an_idle_cpus_file_does_not_run_ahead_of_a_busy_ones() {
    let part = || MadeUp::new(ByteOrder::Little);
    let (mut busy, mut idle) = (part(), part());
    // Over three times what is held for sorting.
    for time in 1..=900 {
        let start = [busy.words(&[1, B]), busy.thread(7), busy.words(&[2 * time, 10, 0])].concat();
        busy.record(9, 2, &[&start, &[0; 60_000]]);
    }
    idle.mmap(1779, 7, B, 8, "/no/such/new");
    assert_eq!(
        rows(&sum_directory(&[(0, &busy), (1, &idle)]).unwrap()),
        ["first b 889 8890", "first new 11 110"]
    );
}
