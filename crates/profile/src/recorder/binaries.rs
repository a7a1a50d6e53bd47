//! The files that recorded processes map.
//!
//! A file is opened as soon as its mapping is seen, since a short-lived program may soon be deleted. Its
//! tables are copied when a stack first needs them. It is never mapped, since it may be overwritten in place.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::fs::File;
use std::rc::{Rc, Weak};

use foldhash::HashMap;
use pmuon::record::{FileId, Mmap};

use super::trail::{Identity, Trail, build_id_of};
use crate::symbols::Image;
use crate::unwind::{Place, Tables};

/// Past this many, those that nothing maps any longer are let go.
const KEPT: usize = 512;
/// So many of the newest files are held open for their first stack. Others have to be found again.
const HELD_OPEN: usize = 256;
const VDSO: &[u8] = b"[vdso]";

/// What an executable mapping holds.
#[derive(Clone)]
pub enum Code {
    Binary(Rc<Binary>),
    Anonymous,
    Unreadable,
}

pub struct Binary {
    build_id: Option<Vec<u8>>,
    /// The file, from its newest mapping. The vDSO has none.
    source: Option<(Identity, RefCell<Trail>)>,
    file: Cell<Option<File>>,
    content: OnceCell<Content>,
    opener: Rc<Opener>,
}

enum Content {
    Tables(Box<Tables>),
    NoTables,
    Unreadable,
}

#[derive(Default)]
struct Opener {
    /// Those whose files may be open, oldest first.
    held: RefCell<VecDeque<Weak<Binary>>>,
    has_run_out: Cell<bool>,
}

#[derive(Default)]
pub struct Binaries {
    known: HashMap<Identity, Rc<Binary>>,
    vdso: OnceCell<Option<Rc<Binary>>>,
    next_sweep: usize,
    opener: Rc<Opener>,
}

impl Code {
    #[inline]
    pub fn place(&self, offset: u64) -> Place<'_> {
        match self {
            Self::Binary(binary) => match binary.content.get_or_init(|| binary.read()) {
                Content::Tables(tables) => Place::File(tables, offset),
                Content::NoTables => Place::NoTables,
                Content::Unreadable => Place::Unreadable,
            },
            Self::Anonymous => Place::NoTables,
            Self::Unreadable => Place::Unreadable,
        }
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        if let Self::Binary(binary) = self { binary.build_id.as_deref() } else { None }
    }
}

impl Content {
    fn of(image: Image) -> Self {
        Tables::parse(image).map_or(Self::NoTables, |tables| Self::Tables(tables.into()))
    }
}

impl Binary {
    fn read(&self) -> Content {
        let excerpt = || {
            let (identity, trail) = self.source.as_ref()?;
            let held = self.file.take().filter(|file| identity.fits(file));
            Image::excerpt(held.or_else(|| self.opener.open(&trail.borrow(), identity))?, true).ok()
        };
        let image = excerpt().filter(|image| image.build_id() == self.build_id.as_deref());
        image.map_or(Content::Unreadable, Content::of)
    }
}

impl Opener {
    fn open(&self, trail: &Trail, identity: &Identity) -> Option<File> {
        let opened = trail.open(identity).or_else(|_| {
            self.close_all_but(0);
            trail.open(identity)
        });
        opened.inspect_err(|_| self.has_run_out.set(true)).ok().flatten()
    }

    fn hold(&self, binary: &Rc<Binary>, file: File) {
        self.close_all_but(HELD_OPEN - 1);
        binary.file.set(Some(file));
        self.held.borrow_mut().push_back(Rc::downgrade(binary));
    }

    fn close_all_but(&self, newest: usize) {
        let mut held = self.held.borrow_mut();
        let older = held.len().saturating_sub(newest);
        held.drain(..older).filter_map(|binary| binary.upgrade()).for_each(|binary| binary.file.set(None));
    }
}

impl Binaries {
    /// Without `unwinds`, only the build id is of use.
    pub fn find(&mut self, mapping: &Mmap<'_>, time: Option<u64>, unwinds: bool) -> Code {
        let trail = Trail::of(mapping);
        let found = match (mapping.path, mapping.file) {
            // A 32-bit program has another.
            (VDSO, _) if mapping.start > u32::MAX.into() => self.vdso(),
            (path, _) if !path.starts_with(b"/") || path.starts_with(b"//") => return Code::Anonymous,
            (_, FileId::BuildId(id)) => self.meet(Identity::BuildId(id.to_vec()), trail, unwinds),
            (_, FileId::Inode { inode, .. }) => {
                trail.identity(inode, time).and_then(|identity| self.meet(identity, trail, unwinds))
            }
            (_, FileId::Unknown) => None,
        };
        let is_shared_memory = mapping.path.starts_with(b"/memfd:") || mapping.path.starts_with(b"/dev/");
        // A JIT compiler goes on writing there, and later the file would seem to have been replaced.
        if let (true, Some(binary)) = (is_shared_memory && unwinds, &found) {
            binary.content.get_or_init(|| binary.read());
        }
        found.map_or(if is_shared_memory { Code::Anonymous } else { Code::Unreadable }, Code::Binary)
    }

    /// Whether a file went unread for lack of descriptors.
    pub fn lacked_descriptors(&self) -> bool {
        self.opener.has_run_out.get()
    }

    fn vdso(&self) -> Option<Rc<Binary>> {
        let copy = || {
            let image = Image::own_vdso().ok()?;
            Some(Rc::new(Binary {
                build_id: image.build_id().map(<[u8]>::to_vec),
                source: None,
                file: Cell::default(),
                content: Content::of(image).into(),
                opener: self.opener.clone(),
            }))
        };
        self.vdso.get_or_init(copy).clone()
    }

    fn meet(&mut self, identity: Identity, trail: Trail, unwinds: bool) -> Option<Rc<Binary>> {
        let is_readable = |binary: &&Rc<Binary>| !matches!(binary.content.get(), Some(Content::Unreadable));
        if let Some(binary) = self.known.get(&identity).filter(is_readable) {
            // Its earlier file or process may be gone by its first stack.
            if let (true, None, Some((_, earlier))) = (unwinds, binary.content.get(), &binary.source) {
                let held = binary.file.take().filter(|_| earlier.borrow().path == trail.path);
                if held.is_some() {
                    binary.file.set(held);
                } else if let Some(file) = self.opener.open(&trail, &identity) {
                    self.opener.hold(binary, file);
                }
                earlier.replace(trail);
            }
            return Some(binary.clone());
        }
        if self.known.len() >= self.next_sweep.max(KEPT) {
            self.known.retain(|_, binary| Rc::strong_count(binary) > 1);
            self.next_sweep = 2 * self.known.len();
        }
        let file = self.opener.open(&trail, &identity)?;
        let binary = Rc::new(Binary {
            build_id: if let Identity::BuildId(id) = &identity {
                Some(id.clone())
            } else {
                build_id_of(&file)
            },
            source: Some((identity.clone(), trail.into())),
            file: Cell::default(),
            content: OnceCell::new(),
            opener: self.opener.clone(),
        });
        if unwinds {
            self.opener.hold(&binary, file);
        }
        self.known.insert(identity, binary.clone());
        Some(binary)
    }
}
