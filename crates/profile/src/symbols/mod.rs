//! Names addresses: functions, inlined calls and source lines.
//!
//! ```no_run
//! use pmuon_profile::symbols::{Code, Origin, Symbolizer};
//!
//! let symbolizer = Symbolizer::new(Origin::default());
//! let symbols = symbolizer.open(Code::File { path: "/bin/ls".as_ref(), build_id: &[] })?;
//! println!("{:?}", symbols.function(0x6200).map(|function| function.name()));
//! # Ok::<(), pmuon_profile::symbols::NoSymbols>(())
//! ```

mod demangle;
mod dwarf;
mod elf;
mod excerpt;
mod image;
mod jit;
mod kernel;
mod named;
mod plt;
mod search;
mod table;
mod units;
mod variables;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fmt, io};

use self::elf::ElfSymbols;
pub use self::image::Image;
use self::kernel::Kallsyms;
pub use self::kernel::{running_kernel_build_id, running_module_build_id};
pub use self::named::NamedFunction;
use self::search::Search;
pub(crate) use self::search::is_known;
use self::table::Table;

/// What a recording says about where it was made. Each fact guards against wrong names.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The kernel's release, as `uname -r` prints it.
    pub kernel_release: Option<String>,
    /// When the recording was last written. Code with no build id must not be newer.
    pub recorded_at: Option<SystemTime>,
    /// A directory that stands for `/` in the recording's paths, like perf's `--symfs`.
    pub root: Option<PathBuf>,
    /// The host of a rank that ran elsewhere, whose process ids mean other processes here.
    pub other_host: Option<String>,
}

/// The running kernel's symbols, read when first wanted. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct RunningKernel(Arc<OnceLock<Result<Kallsyms, io::ErrorKind>>>);

/// A source of code. Each kind says what an *offset* into it is. A build id may be empty, or padded
/// with zeros.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Code<'a> {
    /// An executable or library. An offset is into the file: address - mapping's start + its offset.
    File { path: &'a Path, build_id: &'a [u8] },
    /// The vDSO. An offset is from the start of its mapping.
    Vdso { build_id: &'a [u8], is_64_bit: bool },
    /// The kernel. An offset is the address as recorded. The anchor is a symbol with its recorded
    /// address: the mapping `[kernel.kallsyms]_text` gives `_text`, with the address as its offset.
    Kernel { build_id: &'a [u8], anchor: Option<(&'a str, u64)> },
    /// A kernel module, as a path or `[name]`. An offset is from the start of its mapping.
    KernelModule { path: &'a Path, build_id: &'a [u8] },
    /// What a process compiled and listed in `/tmp/perf-PID.map`. An offset is the address.
    Jit { pid: u32 },
}

/// Why a source of code has no names. It reads well after "no names for MODULE: ".
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum NoSymbols {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("it is not a valid ELF file: {0}")]
    Damaged(String),
    #[error("it has changed: its build id was {recorded}, and is now {found}")]
    OtherBuild { recorded: BuildId, found: BuildId },
    #[error("it was modified after the recording, which has no build id for it")]
    Modified,
    #[error("it has no build id, and was replaced or changed since it was mapped")]
    Replaced,
    #[error("it is stripped, and no debug file was found")]
    Stripped,
    #[error("it was recorded on another kernel, or does not say on which, and no debug files were found")]
    OtherKernel,
    #[error("it was recorded in a 32-bit process, whose vDSO was not saved")]
    OtherVdso,
    #[error(
        "the kernel hides its addresses: run as root, or lower kernel.kptr_restrict and kernel.perf_event_paranoid"
    )]
    HiddenAddresses,
    #[error("the recording does not say where the kernel was loaded, and is not from this boot")]
    UnknownKernelAddress,
    #[error("it is not loaded, and no debug file was found")]
    NotLoaded,
    #[error("{} belongs to another user", .0.display())]
    ForeignMap(PathBuf),
    #[error("its map is in /tmp on {0}: copy that to DIR/tmp, and give --symfs DIR")]
    MapElsewhere(String),
}

/// A build id, which prints in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildId(pub Vec<u8>);

impl fmt::Display for BuildId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return formatter.write_str("none");
        }
        self.0.iter().try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

/// Finds the symbols of a recording's code. Threads can share it, to open several at once.
#[derive(Debug)]
pub struct Symbolizer {
    search: Arc<Search>,
    kernel: RunningKernel,
}

impl Symbolizer {
    /// Reads nothing yet.
    pub fn new(origin: Origin) -> Self {
        Self::sharing(origin, RunningKernel::default())
    }

    /// For one of many recordings, which then list the kernel's symbols only once.
    pub fn sharing(origin: Origin, kernel: RunningKernel) -> Self {
        Self { search: Arc::new(Search::new(origin)), kernel }
    }

    /// Reads the symbol table of `code`. Debug information waits for [`Symbols::frames`].
    pub fn open(&self, code: Code<'_>) -> Result<Symbols, NoSymbols> {
        match code {
            Code::File { path, build_id } => {
                let (image, path) = self.search.binary(path, build_id)?;
                ElfSymbols::new(image, path, &self.search).map(Symbols::of_file)
            }
            Code::Vdso { build_id, is_64_bit } => self.open_vdso(build_id, is_64_bit),
            Code::Kernel { build_id, anchor } => self.open_kernel(build_id, anchor),
            Code::KernelModule { path, build_id } => self.open_kernel_module(path, build_id),
            Code::Jit { pid } => jit::read(&self.search, pid).map(|table| Symbols::of_table(table.into(), 0)),
        }
    }

    /// Whether files come from under another root, where inodes and dates of change mean nothing.
    pub(crate) fn reads_copies(&self) -> bool {
        self.search.origin.root.is_some()
    }

    /// Goes by the inode's date of change, which `mv` and `cp -p` do not carry over.
    pub(crate) fn check_unchanged(
        &self,
        path: &Path,
        inode: Option<u64>,
        mapped_at: Option<SystemTime>,
    ) -> Result<(), NoSymbols> {
        // Opening what is no file gives a better reason.
        let file = path.metadata().ok().filter(|file| file.is_file() && !self.reads_copies());
        let Some(file) = file else { return Ok(()) };
        let changed = Duration::new(file.ctime().try_into().unwrap_or(0), file.ctime_nsec() as u32);
        let is_newer = mapped_at.is_some_and(|date| UNIX_EPOCH + changed > date);
        match is_newer || inode.is_some_and(|inode| inode != file.ino()) {
            true => Err(NoSymbols::Replaced),
            false => Ok(()),
        }
    }

    /// The file that was recorded as `path`, or a copy with its build id.
    pub fn find_binary(&self, path: &Path, build_id: &[u8]) -> Result<Image, NoSymbols> {
        self.search.binary(path, build_id).map(|(image, _)| image)
    }
}

/// The symbols of one source of code. It can move between threads.
pub struct Symbols {
    source: Source,
    /// What to add to an offset for an address, unless the file's segments say.
    bias: Option<u64>,
}

enum Source {
    Elf(Box<ElfSymbols>),
    Table(Arc<Table>),
}

impl Symbols {
    fn of_file(elf: ElfSymbols) -> Self {
        Self { source: Source::Elf(Box::new(elf)), bias: None }
    }

    fn of_table(table: Arc<Table>, bias: u64) -> Self {
        Self { source: Source::Table(table), bias: Some(bias) }
    }

    /// The address that the symbol table and a disassembler give to `offset`.
    pub fn address(&self, offset: u64) -> Option<u64> {
        match (&self.source, self.bias) {
            (_, Some(bias)) => Some(offset.wrapping_add(bias)),
            (Source::Elf(elf), None) => elf.address(offset),
            (Source::Table(_), None) => None,
        }
    }

    /// The function around `offset`, found quickly. For a return address, pass the one before.
    pub fn function(&self, offset: u64) -> Option<Function<'_>> {
        let address = self.address(offset)?;
        let function = match &self.source {
            Source::Elf(elf) => elf.function(address),
            Source::Table(table) => table.find(address),
        }?;
        Some(Function { start: offset.wrapping_sub(address - function.start), ..function })
    }

    /// Where the byte that is `distance` after the code at `offset` lies, if the binary loads anything there.
    pub fn data(&self, offset: u64, distance: u64) -> Option<Data> {
        let Source::Elf(elf) = &self.source else { return None };
        let code = self.bias.map(|bias| offset.wrapping_add(bias)).or_else(|| elf.code_address(offset))?;
        elf.data(code.wrapping_add(distance))
    }

    /// The variable around the [address](Data::address) of some data. Its start is such an address too.
    pub fn variable(&self, address: u64) -> Option<Function<'_>> {
        let Source::Elf(elf) = &self.source else { return None };
        elf.variable(address)
    }

    /// The [`frames`](Self::frames) of each offset. This is quicker and smaller than asking for each.
    pub fn frames_of_all(&mut self, offsets: &[u64]) -> Vec<Vec<SourceFrame>> {
        let addresses = Vec::from_iter(offsets.iter().map(|&offset| self.address(offset)));
        match &mut self.source {
            Source::Elf(elf) => elf.frames_of_all(&addresses),
            Source::Table(_) => offsets.iter().map(|&offset| self.frames(offset)).collect(),
        }
    }

    /// The calls at `offset`, innermost first. All but the last were inlined, and the last has the
    /// name that [`function`](Self::function) gives. It is empty if nothing is known.
    pub fn frames(&mut self, offset: u64) -> Vec<SourceFrame> {
        let Some(address) = self.address(offset) else { return Vec::new() };
        match &mut self.source {
            Source::Elf(elf) => elf.frames(address),
            Source::Table(table) => {
                Vec::from_iter(table.find(address).map(|function| SourceFrame::named(function.name().into())))
            }
        }
    }
}

impl fmt::Debug for Symbols {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Symbols").finish_non_exhaustive()
    }
}

/// A place in what a binary loads.
#[derive(Clone, Copy, Debug)]
pub struct Data {
    /// Its address, as the binary was linked.
    pub address: u64,
    /// Whether it has no bytes in the file, as in `.bss`.
    pub is_zero_filled: bool,
}

/// An entry of a symbol table.
#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    /// The offset of its first byte, which identifies it within its [`Symbols`].
    pub start: u64,
    table: &'a Table,
    name: u32,
}

impl<'a> Function<'a> {
    /// Its name as stored.
    pub fn mangled_name(&self) -> &'a [u8] {
        self.table.name(self.name)
    }

    /// Its demangled name, without parameters. This takes microseconds, so keep the result.
    pub fn name(&self) -> String {
        demangle::demangle(self.mangled_name())
    }
}

/// One call at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// The function's demangled name.
    pub function: Arc<str>,
    /// The source file.
    pub file: Option<Arc<str>>,
    /// The line being run: for all but the innermost frame, that of the call.
    pub line: Option<u32>,
}

impl SourceFrame {
    fn named(function: Arc<str>) -> Self {
        Self { function, file: None, line: None }
    }
}
