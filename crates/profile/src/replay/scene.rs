//! The threads and mappings at one moment of a recording.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use foldhash::HashMap;
use pmuon::record::{Cgroup, Comm, KernelSymbol, Mmap, Mode, Record};

use super::modules::{Module, ModuleId, ModuleKind};
use super::regions::{Content, Shared};
use crate::interner::Interner;
use crate::maps::{AddressSpace, AddressSpaces, Mapping};
use crate::perfdata::read::{Error, Header, Result};
use crate::symbols::{Origin, RunningKernel, Symbolizer};

/// Forks copy mappings, so a small file could otherwise take much time and memory.
const COPIES_ALLOWED: u64 = 1 << 22;
const RECENT: usize = 256;
const VSYSCALL: u64 = 0xffff_ffff_ff60_0000;
const LONGEST_PATH: usize = 4096;

/// An index of a thread's name in a [`Scene`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NameId(u32);

/// What an address meant, whatever the process and wherever the module was loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// The module.
    pub module: ModuleId,
    /// The offset in it, as [`Code`](crate::symbols::Code) counts it.
    pub offset: u64,
}

/// The threads and mappings at one moment. Ids stay valid for the whole recording.
#[derive(Debug)]
pub struct Scene {
    pub(super) processes: AddressSpaces<Content>,
    /// How often each process id has been given new memory.
    pub(super) generations: HashMap<u32, u32>,
    /// The devices and inodes of shared mappings.
    objects: Interner<((u32, u32), u64)>,
    kernel: AddressSpace<Content>,
    pub(super) kernel_itself: Option<ModuleId>,
    version: u64,
    recent: [Cell<Recent>; RECENT],
    /// Without frame pointers most of a chain is junk, which falls in a few wide gaps.
    gaps: [Cell<Recent>; RECENT],
    modules: Interner<Module>,
    names: Interner<String>,
    threads: HashMap<u32, Named>,
    cgroups: HashMap<u64, String>,
    root: Option<PathBuf>,
    running_kernel: RunningKernel,
    symbolizer: OnceLock<Arc<Symbolizer>>,
}

/// A mapping or a gap that was found lately, for one version, process and level.
#[derive(Clone, Copy, Debug, Default)]
struct Recent {
    key: (u64, u32, Mode),
    start: u64,
    end: u64,
    bias: u64,
    module: u32,
}

impl Recent {
    #[inline]
    fn covers(self, key: (u64, u32, Mode), address: u64) -> bool {
        (self.start..self.end).contains(&address) && self.key == key
    }
}

#[derive(Clone, Copy, Debug)]
struct Named {
    name: NameId,
    is_made_up: bool,
}

impl Scene {
    pub(super) fn new(root: Option<PathBuf>, running_kernel: RunningKernel) -> Self {
        let mut scene = Self {
            processes: AddressSpaces::default(),
            kernel: AddressSpace::default(),
            generations: HashMap::default(),
            objects: Interner::default(),
            kernel_itself: None,
            version: 0,
            recent: std::array::from_fn(|_| Cell::default()),
            gaps: std::array::from_fn(|_| Cell::default()),
            modules: Interner::default(),
            names: Interner::default(),
            threads: HashMap::default(),
            cgroups: HashMap::default(),
            root,
            running_kernel,
            symbolizer: OnceLock::new(),
        };
        scene.rename(0, "swapper".into(), false);
        scene
    }

    /// What `address` means to a process. Guests and the hypervisor have no mappings.
    #[inline]
    pub fn locate(&self, pid: u32, mode: Mode, address: u64) -> Option<Location> {
        // Processes have their programs at the same addresses, and all share the kernel.
        let pid = if mode == Mode::Kernel { 0 } else { pid };
        let cache = &self.recent[((address >> 21) as usize ^ pid as usize) % RECENT];
        let mut recent = cache.get();
        if !recent.covers((self.version, pid, mode), address) {
            if self.gap_near(address).get().covers((self.version, pid, mode), address) {
                return None;
            }
            recent = self.look_up(pid, mode, address)?;
            cache.set(recent);
        }
        Some(Location { module: ModuleId(recent.module), offset: address.wrapping_add(recent.bias) })
    }

    /// The same for an address that may be of either level, as those of branches are.
    #[inline]
    pub fn locate_anywhere(&self, pid: u32, address: u64) -> Option<Location> {
        // Programs have nothing but `[vsyscall]` in the upper half.
        let is_kernels = (1 << 63..VSYSCALL).contains(&address);
        let of_user = if is_kernels { None } else { self.locate(pid, Mode::User, address) };
        of_user.or_else(|| self.locate(pid, Mode::Kernel, address))
    }

    pub(super) fn is_kernel_itself(&self, id: ModuleId) -> bool {
        self.kernel_itself == Some(id)
    }

    /// Junk of the size of a pointer is told apart by where it points, and other junk by its size.
    #[inline]
    fn gap_near(&self, address: u64) -> &Cell<Recent> {
        let size = address.leading_zeros() as usize;
        let place = if (16..18).contains(&size) { (address >> 22 ^ address >> 30) as usize } else { size };
        &self.gaps[place % RECENT]
    }

    fn look_up(&self, pid: u32, mode: Mode, address: u64) -> Option<Recent> {
        let key = (self.version, pid, mode);
        let space = match mode {
            Mode::User => self.processes.of(pid)?,
            Mode::Kernel => &self.kernel,
            _ => return None,
        };
        let Some(mapping) = space.find(address) else {
            let gap = space.gap(address);
            self.gap_near(address).set(Recent { key, start: gap.start, end: gap.end, ..Recent::default() });
            return None;
        };
        Some(Recent {
            key,
            start: mapping.start,
            end: mapping.end,
            bias: mapping.offset_of(0),
            module: mapping.content.module.0,
        })
    }

    /// A key for caches: while it stays the same, so does what [`locate`](Self::locate) gives.
    #[inline]
    pub fn version(&self) -> u64 {
        self.version
    }

    /// A module.
    #[inline]
    pub fn module(&self, id: ModuleId) -> &Module {
        &self.modules[id.0]
    }

    /// How many modules there have been.
    pub fn module_count(&self) -> usize {
        self.modules.len()
    }

    /// A thread's name.
    #[inline]
    pub fn name(&self, id: NameId) -> &str {
        &self.names[id.0]
    }

    /// The path of a cgroup.
    pub fn cgroup(&self, id: u64) -> Option<&str> {
        self.cgroups.get(&id).map(String::as_str)
    }

    /// The one symbolizer for this recording.
    pub fn symbolizer(&self, header: &Header) -> &Arc<Symbolizer> {
        self.symbolizer.get_or_init(|| {
            let (kernel_release, root) = (header.kernel_release.clone(), self.root.clone());
            let is_elsewhere =
                |host: &String| host.as_bytes() != rustix::system::uname().nodename().to_bytes();
            let other_host = header.rank().map(|rank| rank.host).filter(is_elsewhere);
            let origin = Origin { kernel_release, recorded_at: header.modified, root, other_host };
            Arc::new(Symbolizer::sharing(origin, self.running_kernel.clone()))
        })
    }

    /// A thread that was never named is called `:TID`, as in perf.
    #[inline]
    pub(super) fn name_of(&mut self, tid: u32) -> NameId {
        match self.threads.get(&tid) {
            Some(named) => named.name,
            None => self.rename(tid, format!(":{}", tid as i32), true),
        }
    }

    /// An exec leaves the old mappings in place: until it returns, the user frames are the old program's.
    pub(super) fn apply(
        &mut self,
        record: &Record<'_>,
        offset: u64,
        date: impl FnOnce() -> Option<SystemTime>,
    ) -> Result<()> {
        self.version += u64::from(matches!(
            record,
            Record::Mmap(_)
                | Record::Fork(_)
                | Record::Exit(_)
                | Record::KernelSymbol(_)
                | Record::Comm(Comm { exec: true, .. })
        ));
        let name = match record {
            Record::Mmap(Mmap { path: name, .. })
            | Record::Comm(Comm { name, .. })
            | Record::KernelSymbol(KernelSymbol { name, .. })
            | Record::Cgroup(Cgroup { path: name, .. }) => *name,
            _ => &[],
        };
        if name.len() > LONGEST_PATH {
            return Err(Error::damaged(offset, "a name is longer than any that the kernel writes"));
        }
        match record {
            Record::Mmap(mmap) => self.map(mmap, date()),
            Record::Comm(comm) => {
                self.renew_memory_if(comm.exec, comm.thread.pid);
                self.rename(comm.thread.tid, String::from_utf8_lossy(comm.name).into_owned(), false);
            }
            Record::Fork(task) => {
                self.processes.fork(task);
                self.renew_memory_if(task.thread.pid == task.thread.tid, task.thread.pid);
                match self.threads.get(&task.parent.tid).filter(|parent| !parent.is_made_up) {
                    Some(&inherited) => self.threads.insert(task.thread.tid, inherited),
                    None => self.threads.remove(&task.thread.tid),
                };
            }
            Record::Exit(task) => self.processes.exit(task.thread),
            Record::KernelSymbol(symbol) => {
                let (start, end) = (symbol.start, symbol.start.saturating_add(symbol.length.into()));
                if symbol.removed {
                    self.kernel.unmap(start, end);
                } else {
                    let module = ModuleId(self.modules.intern(Module::of_function(symbol)));
                    let content = Content { module, is_code: true, birth: 0, shared: None };
                    self.kernel.map(Mapping { start, end, offset: 0, content });
                }
            }
            Record::Cgroup(cgroup) => {
                self.cgroups.insert(cgroup.id, String::from_utf8_lossy(cgroup.path).into_owned());
            }
            _ => {}
        }
        if self.processes.copied() > COPIES_ALLOWED + offset {
            return Err(Error::Limit {
                offset,
                what: "mappings that forks copy: 4 million, and one for each byte",
            });
        }
        Ok(())
    }

    fn renew_memory_if(&mut self, is_new: bool, pid: u32) {
        if is_new {
            let generation = self.generations.entry(pid).or_default();
            *generation = generation.wrapping_add(1);
        }
    }

    fn rename(&mut self, tid: u32, name: String, is_made_up: bool) -> NameId {
        let name = NameId(self.names.intern(name));
        self.threads.insert(tid, Named { name, is_made_up });
        name
    }

    fn map(&mut self, mmap: &Mmap<'_>, date: Option<SystemTime>) {
        if matches!(mmap.mode, Mode::GuestKernel | Mode::GuestUser) {
            return;
        }
        let (module, offset) = Module::of(mmap, date);
        let is_kernel_itself = matches!(module.kind, ModuleKind::Kernel(_));
        let is_trampoline = is_kernel_itself && !mmap.path.starts_with(b"[");
        let (module, shared) = (ModuleId(self.modules.intern(module)), Shared::of(mmap, &mut self.objects));
        let content = Content { module, is_code: mmap.executable, birth: self.version as u32, shared };
        let mapping =
            Mapping { start: mmap.start, end: mmap.start.saturating_add(mmap.length), offset, content };
        if mmap.mode != Mode::Kernel {
            return self.processes.map(mmap.thread.pid, mapping);
        }
        if !is_kernel_itself || is_trampoline || self.kernel_itself.is_some() {
            return self.kernel.map(mapping);
        }
        self.kernel_itself = Some(module);
        // Old recordings give the kernel its modules' addresses too, so those go on top.
        let modules = std::mem::take(&mut self.kernel);
        // A recorder that may not see kernel addresses writes zeros.
        self.kernel.map(Mapping { end: if mapping.end == 0 { u64::MAX } else { mapping.end }, ..mapping });
        modules.mappings().for_each(|module| self.kernel.map(module.clone()));
    }
}
