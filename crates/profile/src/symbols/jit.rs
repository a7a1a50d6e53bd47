//! The maps that JIT compilers write for perf: `START SIZE NAME` on each line, in hexadecimal.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;

use super::NoSymbols;
use super::search::Search;
use super::table::{Binding, Table, TableBuilder, Winner};
use crate::regular::open_regular;

const MAX_SIZE: u64 = 1 << 30;

pub(super) fn read(search: &Search, pid: u32) -> Result<Table, NoSymbols> {
    if let (Some(host), None) = (&search.origin.other_host, &search.origin.root) {
        return Err(NoSymbols::MapElsewhere(host.clone()));
    }
    let path = search.rooted(format!("/tmp/perf-{pid}.map"));
    let unreadable = |cause| NoSymbols::Unreadable { path: path.clone(), cause };
    let file = open_regular(&path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    // Anyone can write to /tmp. Root reads every map, since it profiles every user.
    let user = rustix::process::geteuid();
    if !user.is_root() && ![0, user.as_raw()].contains(&metadata.uid()) {
        return Err(NoSymbols::ForeignMap(path));
    }
    if metadata.len() > MAX_SIZE {
        return Err(unreadable(io::ErrorKind::FileTooLarge.into()));
    }
    // Read and not mapped, because the process may still be writing it.
    let mut text = Vec::new();
    file.take(metadata.len()).read_to_end(&mut text).map_err(unreadable)?;

    let mut table = TableBuilder::default();
    for line in lines(&text) {
        let mut fields = line.trim_ascii().splitn(3, |&byte| byte == b' ');
        if let (Some(start), Some(size), Some(name)) =
            (fields.next().and_then(hex), fields.next().and_then(hex), fields.next())
        {
            table.add(start..start.saturating_add(size), name.trim_ascii_start(), Binding::Global);
        }
    }
    // Memory is reused, and the map has no times.
    Ok(table.build(Winner::Latest))
}

/// Only those that end, since the last may be half written.
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

pub(super) fn hex(digits: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits.strip_prefix(b"0x").unwrap_or(digits)).ok()?, 16).ok()
}
