//! Records for what was there before the recording: threads, their mappings, and the kernel's.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};

use pmuon::Target;
use pmuon::record::{Fields, Kind, Mode, Thread};
use pmuon::sample::SampledEvent;
use rustix::fs::{OFlags, openat};

use super::header::tracks_data_mappings;
use crate::maps::Listed;
use crate::perfdata::format::KERNEL_NAME;
use crate::perfdata::write::{Encode, HOST, misc_of};
use crate::profile::Module;
use crate::symbols::{running_kernel_build_id, running_module_build_id};

/// The header flag of a mapping that is not executable.
const DATA_MAPPING: u16 = 1 << 13;
const SHARED: u32 = 1;
const PRIVATE: u32 = 2;
/// The kernel's own symbols come first, and `_text` among the first of them.
const SYMBOLS_SEARCHED: usize = 10_000;
/// The kernel names a longer path `//toolong`.
const MOST_PATH: usize = 4096;

/// Makes records as the kernel would have, at time 0.
#[derive(Clone, Copy)]
pub struct Synthesizer {
    /// The sample fields and an id of the first event.
    fields: Fields,
    id: u64,
    with_data: bool,
}

/// A range of the kernel's code.
pub struct KernelPart {
    pub module: Module,
    start: u64,
    size: u64,
}

impl Synthesizer {
    pub fn new(events: &[SampledEvent]) -> Self {
        Self {
            fields: events[0].format.attributes().fields,
            id: events[0].ids.first().copied().unwrap_or(0),
            with_data: events.iter().any(tracks_data_mappings),
        }
    }

    /// Appends the names of a process's threads, and its mappings. Nothing if it has exited.
    /// False if its mappings are closed to this user.
    pub fn process(&self, pid: u32, out: &mut Vec<u8>) -> bool {
        let mut threads = numbers_in(&format!("/proc/{pid}/task"));
        threads.sort_by_key(|&tid| tid != pid);
        if let Ok(dir) = File::open(format!("/proc/{pid}/task")) {
            for &tid in &threads {
                // Kernel threads show more here than the 15 bytes that readers have room for.
                let mut line = [0; 15];
                let file = openat(&dir, format!("{tid}/comm"), OFlags::CLOEXEC, rustix::fs::Mode::empty());
                if let Ok(length) = file.and_then(|file| rustix::io::read(file, &mut line)) {
                    let name = &line[..length];
                    self.name(Thread { pid, tid }, name.strip_suffix(b"\n").unwrap_or(name), out);
                }
            }
        }
        for tid in threads {
            match fs::read(format!("/proc/{pid}/task/{tid}/maps")) {
                Ok(maps) if !maps.is_empty() => {
                    maps.split(|&byte| byte == b'\n')
                        .for_each(|line| _ = self.mapping(Thread { pid, tid: pid }, line, out));
                    break;
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => return false,
                // A first thread that has exited shows none.
                _ => {}
            }
        }
        true
    }

    pub fn kernel(&self, parts: &[KernelPart], out: &mut Vec<u8>) {
        for KernelPart { module, start, size } in parts {
            // With the address of a symbol, readers work out how far the kernel was moved.
            let (offset, symbol) = if module.path == KERNEL_NAME { (*start, "_text") } else { (0, "") };
            // samply takes an MMAP2 record for a program's.
            self.record(Kind::MMAP, misc_of(Mode::Kernel), Thread { pid: HOST, tid: 0 }, out, |body| {
                [*start, *size, offset].into_iter().for_each(|word| body.put_u64(word));
                body.put_padded(format!("{}{symbol}", module.path).as_bytes());
            });
        }
    }

    fn name(&self, thread: Thread, name: &[u8], out: &mut Vec<u8>) {
        self.record(Kind::COMM, 0, thread, out, |body| body.put_padded(name));
    }

    fn mapping(&self, thread: Thread, line: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let Listed { start, end, access, offset, device: [major, minor], inode, path } = Listed::parse(line)?;
        if !(access.contains('x') || self.with_data && access.contains('r')) {
            return None;
        }
        let (path, offset) = match path {
            path if path.is_empty() || path.starts_with(b"[anon:") => (&b"//anon"[..], start),
            path if path.len() > MOST_PATH => (&b"//toolong"[..], offset),
            path => (path, offset),
        };
        let protection =
            access.bytes().zip([1, 2, 4]).filter(|&(flag, _)| flag != b'-').map(|(_, bit)| bit).sum();
        let misc = misc_of(Mode::User) | if access.contains('x') { 0 } else { DATA_MAPPING };
        self.record(Kind::MMAP2, misc, thread, out, |body| {
            [start, end - start, offset].into_iter().for_each(|word| body.put_u64(word));
            [major, minor].into_iter().for_each(|number| body.put_u32(number));
            [inode, 0].into_iter().for_each(|word| body.put_u64(word));
            body.put_u32(protection);
            body.put_u32(if access.ends_with('s') { SHARED } else { PRIVATE });
            body.put_padded(path);
        });
        Some(())
    }

    fn record(
        &self,
        kind: Kind,
        misc: u16,
        thread: Thread,
        out: &mut Vec<u8>,
        rest: impl FnOnce(&mut Vec<u8>),
    ) {
        out.put_record(kind, misc, |body| {
            body.put_u32(thread.pid);
            body.put_u32(thread.tid);
            rest(body);
            self.identity(thread, body);
        });
    }

    fn identity(&self, thread: Thread, out: &mut Vec<u8>) {
        if self.fields.contains(Fields::TID) {
            out.put_u32(thread.pid);
            out.put_u32(thread.tid);
        }
        let (id, none) = (self.id, 0);
        [
            (Fields::TIME, none),
            (Fields::ID, id),
            (Fields::STREAM_ID, id),
            (Fields::CPU, none),
            (Fields::IDENTIFIER, id),
        ]
        .into_iter()
        .filter(|&(field, _)| self.fields.contains(field))
        .for_each(|(_, value)| out.put_u64(value));
    }
}

/// The kernel and its modules. Nothing if their addresses are hidden from this user.
pub fn kernel_parts() -> Vec<KernelPart> {
    let Some(start) = start_of_kernel() else { return Vec::new() };
    let part = |path, build_id: Option<Vec<u8>>, start, size| KernelPart {
        module: Module { path, build_id: build_id.unwrap_or_default(), is_kernel: true },
        start,
        size,
    };
    let module = |line: &str| {
        let [name, size, _, _, _, start, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let start = u64::from_str_radix(start.strip_prefix("0x")?, 16).ok().filter(|&start| start != 0)?;
        Some(part(format!("[{name}]"), running_module_build_id(name), start, size.parse().ok()?))
    };
    let mut parts: Vec<_> =
        fs::read_to_string("/proc/modules").unwrap_or_default().lines().filter_map(module).collect();
    // Finding `_etext` would mean reading every symbol, which takes tens of milliseconds.
    let end = parts.iter().map(|module| module.start).filter(|&module| module > start).min();
    let size = (end.unwrap_or(u64::MAX) - start).min(512 << 20);
    parts.insert(0, part(KERNEL_NAME.to_owned(), running_kernel_build_id(), start, size));
    parts
}

fn start_of_kernel() -> Option<u64> {
    let lines =
        BufReader::with_capacity(1024, File::open("/proc/kallsyms").ok()?).lines().map_while(Result::ok);
    let line = lines.take(SYMBOLS_SEARCHED).find(|line| line.ends_with(" _text"))?;
    u64::from_str_radix(line.split(' ').next()?, 16).ok().filter(|&address| address != 0)
}

/// The processes that may have been running before `target` was opened.
pub fn processes_of(target: &Target) -> Vec<u32> {
    let mut pids = match target {
        Target::ThisThread | Target::ThisProcess => vec![std::process::id()],
        Target::Process(id) | Target::Thread(id) => process_of(id).into_iter().collect(),
        Target::Processes(ids) | Target::Threads(ids) => ids.iter().filter_map(process_of).collect(),
        _ => numbers_in("/proc"),
    };
    pids.sort_unstable();
    pids.dedup();
    pids
}

fn process_of(tid: &u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
}

fn numbers_in(dir: &str) -> Vec<u32> {
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect()
}
