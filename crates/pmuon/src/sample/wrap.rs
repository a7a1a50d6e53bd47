//! The end of a ring, and the record that lies across it.

use std::ops::Range;

use crate::record::{ByteOrder, Raw};

/// Where the bytes at `positions` lie in a ring of `capacity`: before its end, and from its start.
#[inline]
pub fn wrapped(positions: &Range<u64>, capacity: usize) -> [Range<usize>; 2] {
    let start = (positions.start % capacity as u64) as usize;
    let length = ((positions.end - positions.start) as usize).min(capacity);
    let before_wrap = length.min(capacity - start);
    [start..start + before_wrap, 0..length - before_wrap]
}

/// The one record that can lie across the end of a ring.
pub struct Seam {
    /// Its room is reserved beforehand, since a signal handler may not allocate.
    copy: Vec<u8>,
    /// How much of it is before the end.
    before: usize,
}

impl Seam {
    /// For records of up to `largest` bytes.
    pub fn new(largest: usize) -> Self {
        Self { copy: Vec::with_capacity(largest), before: 0 }
    }

    /// Copies the record that lies across the two `parts`, if one does, and visits every record.
    pub fn join(&mut self, parts: [&[u8]; 2], mut visit: impl FnMut(Raw<'_>)) {
        let [first, second] = parts;
        let whole: usize = whole_records(first).inspect(|&raw| visit(raw)).map(|raw| raw.bytes().len()).sum();
        let cut = &first[whole..];
        self.before = cut.len();
        self.copy.clear();
        if !cut.is_empty() {
            let mut bytes = cut.iter().chain(second).copied().skip(6);
            let size = u16::from_ne_bytes([(); 2].map(|()| bytes.next().unwrap_or(0)));
            self.copy.extend_from_slice(cut);
            self.copy
                .extend_from_slice(&second[..usize::from(size).saturating_sub(cut.len()).min(second.len())]);
        }
        self.slices(parts)[1..].iter().copied().flat_map(whole_records).for_each(visit);
    }

    /// The `parts` that were joined, as slices of whole records.
    pub fn slices<'a>(&'a self, [first, second]: [&'a [u8]; 2]) -> [&'a [u8]; 3] {
        if first.is_empty() {
            return [&[]; 3];
        }
        [&first[..first.len() - self.before], &self.copy, &second[self.copy.len() - self.before..]]
    }
}

pub fn whole_records(bytes: &[u8]) -> impl Iterator<Item = Raw<'_>> {
    Raw::all(bytes, ByteOrder::NATIVE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_out_whole_wherever_the_ring_ends() {
        let record = |size: u16| {
            let body = (8..size).map(|at| (at ^ size) as u8);
            [&9_u32.to_ne_bytes()[..], &[0; 2], &size.to_ne_bytes()]
                .concat()
                .into_iter()
                .chain(body)
                .collect()
        };
        let records: Vec<Vec<u8>> = [8, 40, 16, 8, 520, 24].map(record).to_vec();
        let stream = records.concat();
        let mut seam = Seam::new(0);
        for end in 1..=stream.len() {
            let (parts, mut visited) = (stream.split_at(end).into(), Vec::new());
            seam.join(parts, |raw| visited.push(raw.bytes().to_vec()));
            assert_eq!(visited, records, "with the end at {end}");
            let slices = seam.slices(parts);
            let given: Vec<_> = slices.into_iter().flat_map(whole_records).map(|raw| raw.bytes()).collect();
            assert_eq!(
                (slices.concat(), given),
                (stream.clone(), records.iter().map(Vec::as_slice).collect())
            );
            assert!(whole_records(slices[1]).count() <= 1, "no more than one record is copied");
        }
    }
}
