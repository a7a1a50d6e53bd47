//! A cut recording is read up to the cut, and a damaged one is refused with the offset.

use pmuon::record::ByteOrder::{Big, Little};
use pmuon_profile::aggregate::{Columns, Direction, tabulate};
use pmuon_profile::perfdata::read::{Error, Incomplete};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::made_up::{A, MadeUp, seeded, sum, usual, with_modules};

#[test]
fn a_file_cut_anywhere_keeps_its_whole_samples_and_says_so() {
    let mut made = with_modules(Little);
    let first = made.data_offset() + made.data.len();
    (1..=5).for_each(|time| _ = made.sample(time, 7, &[A]));
    let (file, size) = (made.file(), (made.data_offset() + made.data.len() - first) / 5);
    for length in 1..file.len() {
        match sum(&file[..length]) {
            Ok(summed) => {
                assert_eq!(summed.totals.samples as usize, (length.saturating_sub(first) / size).min(5));
                let cut = if length < first + 5 * size {
                    Incomplete::Truncated
                } else {
                    Incomplete::TrailerTruncated
                };
                assert_eq!(summed.header.incomplete, Some(cut(length as u64)));
                assert!(summed.profile.notes[0].contains(&format!("offset {length} ")));
            }
            Err(Error::CutInHeader { offset }) => {
                assert!(offset == length as u64 && length < made.data_offset())
            }
            Err(error) => assert!(length < 8, "cut to {length}: {error}"),
        }
    }
}

#[test]
fn a_cut_pipe_says_so_whether_or_not_it_is_compressed() {
    for made in [usual(Big), usual(Big).compressed(83)] {
        let pipe = made.pipe();
        let summed = sum(&pipe[..pipe.len() - 3]).unwrap();
        assert_eq!(summed.header.incomplete, Some(Incomplete::Truncated(pipe.len() as u64 - 3)));
        assert!(summed.totals.samples >= 4);
    }
}

#[test]
fn a_killed_recorders_file_is_read_to_its_end() {
    let made = usual(Little);
    for tail in [&[][..], &[0; 4096], &made.data[..20]] {
        let mut file = [&made.file()[..made.data_offset() + made.data.len()], tail].concat();
        file[48..56].fill(0);
        let summed = sum(&file).unwrap();
        assert_eq!((summed.totals.samples, summed.header.incomplete), (6, Some(Incomplete::Unfinished)));
        assert_eq!(summed.profile.events[0].name, "instructions");
    }
}

#[test]
fn damage_is_refused_with_its_offset() {
    let mut made = with_modules(Little);
    let sample = made.data_offset() + made.data.len();
    let file = made.sample(1, 7, &[A]).file();
    let names = made.data_offset() + made.data.len() + 16;
    // Where to write, what, and the offset to be blamed.
    let cases: [(usize, &[u8], usize); 10] = [
        (8, &[7], 8),
        (16, &[0], 16),
        (31, &[1], 24),
        (40, &[8, 0], 40),
        (120 + 27, &[0x80], 120),
        (sample, &[0], sample),
        (sample + 6, &[4], sample),
        (sample + 7, &[0x7f], sample),
        (sample + 48, &[0xff; 8], sample),
        (names + 7, &[0x7f], names + 8),
    ];
    for (at, bytes, blamed) in cases {
        let mut damaged = file.clone();
        damaged[at..][..bytes.len()].copy_from_slice(bytes);
        let error = sum(&damaged).map(drop).unwrap_err();
        assert!(
            matches!(error, Error::Damaged { offset, .. } if offset == blamed as u64),
            "at {at}: {error}"
        );
    }
    let packed = made.compressed(81);
    let mut file = packed.file();
    file[packed.data_offset() + 8] ^= 0xff;
    assert!(
        matches!(sum(&file), Err(Error::Damaged { offset, .. }) if offset == packed.data_offset() as u64)
    );
}

#[test]
fn forks_cannot_multiply_mappings_without_end() {
    let mut made = with_modules(Little);
    (0..3000).for_each(|page| _ = made.mmap(1, 7, page << 12, 1, "/a"));
    (0..3000).for_each(|_| _ = made.fork(2, 7, 8).mmap(2, 8, 0, 1, "/b"));
    assert!(matches!(sum(&made.file()), Err(Error::Limit { .. })));
}

#[test]
fn compression_cannot_multiply_records_without_end() {
    if pmuon_testkit::lab().is_some() {
        pmuon_testkit::skip!("unpacking a gigabyte takes too long under emulation");
    }
    let mut many = MadeUp::new(Little);
    (0..256).for_each(|_| _ = many.record(200, 0, &[&[0; 65_000]]));
    let (packed, mut made) = (zstd::encode_all(&many.data[..], 1).unwrap(), usual(Little));
    assert_eq!(sum(&made.record(81, 0, &[&packed]).file()).unwrap().totals.samples, 6);
    (0..1000).for_each(|_| _ = made.record(81, 0, &[&packed]));
    assert!(matches!(sum(&made.file()), Err(Error::Limit { what, .. }) if what.starts_with("unpacked")));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..seeded() })]

    #[test]
    fn any_damage_is_refused_or_gives_sums_that_agree(
        form in 0..4_usize,
        changes in vec((any::<Index>(), prop_oneof![select(&[0_u8, 1, 8, 0x7f, 0x80, 0xff][..]), any::<u8>()], 1..9_usize), 1..4),
    ) {
        let mut bytes = [usual(Little).file(), usual(Big).pipe(), usual(Little).compressed(83).pipe(), usual(Big).compressed(81).file()][form].clone();
        for (at, value, length) in changes {
            let at = at.index(bytes.len());
            bytes[at..].iter_mut().take(length).for_each(|byte| *byte = value);
        }
        match sum(&bytes) {
            Err(error) => prop_assert!(error.to_string().contains("offset"), "{error}"),
            Ok(summed) => {
                let columns = Columns { module: true, children: true, graph: Some((Direction::Callees, 0.0)), ..Columns::default() };
                for table in tabulate(&summed, columns) {
                    prop_assert_eq!(table.rows.iter().map(|row| row.own.samples).sum::<u64>(), table.total.samples);
                    prop_assert!(table.rows.iter().all(|row| (row.own.samples..=table.total.samples).contains(&row.with_children.samples)));
                }
            }
        }
    }
}
