//! Finds a function by name in a running program, for [`pmuon::step::calls`].

mod explain;
mod file;
mod inlined;
mod pattern;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use pmuon::step::calls::{Entry, EntryKind, Locator, Survey};

use self::file::{Contents, LONG_JUMPS};
use self::pattern::Pattern;
use super::search::Search;
use super::{Image, Origin};
use crate::maps::Listed;

/// A function that is known by name.
///
/// ```no_run
/// use std::{process::Command, sync::Arc};
/// use pmuon::{Counters, step::calls::Function};
/// use pmuon_profile::symbols::NamedFunction;
///
/// let function = Function::new(Arc::new(NamedFunction::new("libc:qsort").unwrap()));
/// let (mut counters, mut workload) = Counters::builder("page-faults").inside(function).spawn(Command::new("ls"))?;
/// workload.wait()?;
/// let counts = counters.read()?;
/// println!("{counts}{:?}", counts.calls());
/// # Ok::<(), pmuon::Error>(())
/// ```
#[derive(Debug)]
pub struct NamedFunction {
    pattern: Pattern,
    search: Search,
    /// By path, inode and time of change.
    files: Mutex<BTreeMap<FileKey, Option<Arc<Contents>>>>,
}

type FileKey = (PathBuf, u64, i64, i64);

/// A file in a process.
struct Loaded<'a> {
    name: &'a Path,
    contents: Arc<Contents>,
    /// What to add to an address as linked.
    bias: u64,
}

impl NamedFunction {
    /// Takes `[FILE:]NAME[@VERSION]`, where NAME is mangled, demangled or an address. `None` if there is no NAME.
    pub fn new(typed: &str) -> Option<Self> {
        Some(Self {
            pattern: Pattern::new(typed)?,
            search: Search::new(Origin::default()),
            files: Mutex::default(),
        })
    }

    /// Whether the name includes a file that is not among `files`.
    pub fn is_yet_to_load<'a>(&self, files: impl IntoIterator<Item = &'a PathBuf>) -> bool {
        self.pattern.file.is_some() && !files.into_iter().any(|file| self.pattern.takes_file(file))
    }

    fn load<'a>(&self, name: &'a Path, path: &Path, mapping: &Listed<'_>) -> Option<Loaded<'a>> {
        let file = path.metadata().ok()?;
        let read =
            || Contents::read(&Image::open(path).ok()?, name, &self.pattern, &self.search).map(Arc::new);
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let contents = files
            .entry((name.into(), file.ino(), file.ctime(), file.ctime_nsec()))
            .or_insert_with(read)
            .clone()?;
        let end = mapping.offset + (mapping.end - mapping.start);
        let (offsets, address) =
            contents.code.iter().find(|(it, _)| it.start < end && mapping.offset < it.end)?;
        let bias =
            mapping.start.wrapping_sub(mapping.offset).wrapping_add(offsets.start).wrapping_sub(*address);
        Some(Loaded { name, contents, bias })
    }
}

impl Locator for NamedFunction {
    fn survey(&self, tid: u32) -> Survey {
        let maps = fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
        let (mut survey, mut loaded, mut has_unread) = (Survey::default(), Vec::<Loaded<'_>>::new(), false);
        for mapping in
            maps.split(|&byte| byte == b'\n').filter_map(Listed::parse).filter(|it| it.access.contains('x'))
        {
            survey.code.push(mapping.start..mapping.end);
            let Some((name, path)) = locate(tid, &mapping) else { continue };
            match self.load(name, &path, &mapping) {
                Some(file)
                    if loaded.iter().any(|other| (other.name, other.bias) == (file.name, file.bias)) =>
                {
                    continue;
                }
                Some(file) => loaded.push(file),
                None if obstacle(&path).is_some() => has_unread = true,
                None => continue,
            }
            survey.files.push(path);
        }
        let best = loaded.iter().flat_map(|file| &file.contents.found).map(|found| found.fit).min();
        let is_called: [bool; LONG_JUMPS.len()] =
            std::array::from_fn(|index| loaded.iter().any(|file| file.contents.long_jumps[index].1));
        for file in &loaded {
            let (contents, here) = (&file.contents, |address: u64| address.wrapping_add(file.bias));
            for found in contents.found.iter().filter(|found| Some(found.fit) == best) {
                let kind = match found {
                    _ if found.is_resolver => EntryKind::Resolver(slots_for(here(found.address), &loaded)),
                    _ if found.is_part => EntryKind::Part,
                    _ => EntryKind::Whole,
                };
                let label = format!("{} at {}:{:#x}", found.name, file_name(file.name), found.address);
                survey.entries.push(Entry { address: here(found.address), kind, label });
            }
            survey.loaders.extend(contents.loader.map(here));
            survey.unwinders.extend(contents.unwinder.map(here));
            let jumps = contents.long_jumps.iter().zip(is_called).filter(|&(_, is_called)| is_called);
            survey.long_jumps.extend(jumps.filter_map(|((address, _), _)| address.map(here)));
            survey.stubs.extend(contents.stubs.iter().map(|stubs| here(stubs.start)..here(stubs.end)));
        }
        survey.entries.retain(|entry| survey.code.iter().any(|code| code.contains(&entry.address)));
        survey.long_jumps.sort_unstable();
        survey.long_jumps.dedup();
        // The C library loads some modules by itself.
        survey.is_final = !self.is_yet_to_load(&survey.files)
            && !loaded.is_empty()
            && !has_unread
            && !loaded.iter().any(|it| it.contents.has_way_out);
        survey
    }
}

/// The name of a mapping's file, and a path at which it can be read.
fn locate<'a>(tid: u32, mapping: &Listed<'a>) -> Option<(&'a Path, PathBuf)> {
    let as_path = |bytes: &'a [u8]| Path::new(OsStr::from_bytes(bytes));
    let name = as_path(mapping.path.strip_suffix(b" (deleted)").unwrap_or(mapping.path));
    // It may be in a container, or have been replaced. Some file systems show the mapping another inode.
    let in_root = Path::new(&format!("/proc/{tid}/root")).join(as_path(mapping.path.strip_prefix(b"/")?));
    let others = ["exe".to_owned(), format!("map_files/{:x}-{:x}", mapping.start, mapping.end)];
    let others = others.map(|file| PathBuf::from(format!("/proc/{tid}/{file}")));
    let mut paths = [name.to_owned(), in_root.clone()].into_iter().chain(others);
    let path = paths.find(|path| path.metadata().is_ok_and(|file| file.ino() == mapping.inode));
    Some((name, path.unwrap_or(in_root)))
}

/// Why a program or library cannot be searched. Other files, such as a JIT's, have nothing to miss.
fn obstacle(path: &Path) -> Option<String> {
    match Image::open(path) {
        Ok(image) if image.starts_with(b"\x7fELF") => {
            object::File::parse(&*image).err().map(|error| format!("it is damaged: {error}"))
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Some("this user may not read it".into()),
        _ => None,
    }
}

/// The words that may hold what `resolver` has returned.
fn slots_for(resolver: u64, loaded: &[Loaded<'_>]) -> Vec<u64> {
    let mut slots = Vec::new();
    for Loaded { contents, bias, .. } in loaded {
        let fitting = contents
            .slots
            .iter()
            .filter(|(_, from)| from.is_none_or(|it| it.wrapping_add(*bias) == resolver));
        slots.extend(fitting.map(|(slot, _)| slot.wrapping_add(*bias)));
    }
    slots
}

fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}
