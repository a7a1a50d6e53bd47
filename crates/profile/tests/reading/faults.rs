//! A file that its recorder changes while it is being read.

use std::io::{self, Cursor, Read, Seek, SeekFrom};

use pmuon::record::ByteOrder::Little;
use pmuon_profile::perfdata::read::{Incomplete, Reader};

use crate::made_up::{A, sum_reader, usual};

/// Turns from one file into another after some calls.
struct Changing {
    file: Cursor<Vec<u8>>,
    later: Vec<u8>,
    calls_left: i32,
}

impl Changing {
    fn call(&mut self) -> &mut Cursor<Vec<u8>> {
        if self.calls_left == 0 {
            *self.file.get_mut() = self.later.clone();
        }
        self.calls_left -= 1;
        &mut self.file
    }
}

impl Read for Changing {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.call().read(bytes)
    }
}

impl Seek for Changing {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.call().seek(to)
    }
}

/// The samples and the verdict for each moment of the change, without repeats.
fn outcomes(earlier: &[u8], later: &[u8]) -> Vec<(u64, Option<Incomplete>)> {
    let mut all = Vec::from_iter((0..100).map(|calls_left| {
        let file = Changing { file: Cursor::new(earlier.into()), later: later.into(), calls_left };
        let summed = Reader::from_seekable(file).and_then(sum_reader).unwrap();
        (summed.totals.samples, summed.header.incomplete)
    }));
    all.dedup();
    all
}

#[test]
fn records_that_overwrite_the_sections_give_the_earlier_file_or_the_later() {
    let mut longer = usual(Little);
    (7..=20).for_each(|time| _ = longer.sample(time, 7, &[A]));
    assert_eq!(outcomes(&usual(Little).file(), &longer.file()), [(20, None), (6, None)]);
}

#[test]
fn sections_that_perf_adds_at_its_end_are_not_taken_for_records() {
    let made = usual(Little);
    let mut unfinished = made.file()[..made.data_offset() + made.data.len()].to_vec();
    unfinished[48..56].fill(0);
    assert_eq!(outcomes(&unfinished, &made.file()), [(6, None), (6, Some(Incomplete::Unfinished))]);
}
