//! What a table can say, and how it lies in memory. The build script shares this file.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// Defines an enum whose variants have a word in the text tables.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(u8)]
        #[non_exhaustive]
        pub enum $name { $(#[doc = concat!("`", $word, "`.")] $(#[$each])* $variant,)* }

        #[allow(dead_code, reason = "some are only for the build script")]
        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its word in the tables.
            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }

            pub(crate) fn named(word: &str) -> Option<Self> {
                match word { $($word => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

words! {
    /// A number that a table gives for an event. Those before `Counters` are terms of a PMU in sysfs.
    Key {
        Event = "event",
        Umask = "umask",
        Cmask = "cmask",
        Edge = "edge",
        Invert = "inv",
        AnyThread = "any",
        Equal = "eq",
        InTransaction = "in_tx",
        Checkpointed = "in_tx_cp",
        Offcore = "offcore_rsp",
        LoadLatency = "ldlat",
        Frontend = "frontend",
        ChannelMask = "ch_mask",
        FlowMask = "fc_mask",
        Occupancy = "occ_sel",
        FilterOpcode = "filter_opc",
        FilterThread = "filter_tid",
        FilterNonCoherent = "filter_nc",
        FilterState = "filter_state",
        FilterNode = "filter_nid",
        FilterBand0 = "filter_band0",
        FilterBand1 = "filter_band1",
        FilterBand2 = "filter_band2",
        FilterBand3 = "filter_band3",
        ThreadFilterOn = "tid_en",
        EventId = "eventid",
        NodeType = "type",
        ReadWriteMask = "rdwrmask",
        AllCores = "enallcores",
        AllSlices = "enallslices",
        Slice = "sliceid",
        ThreadMask = "threadmask",
        Config = "config",
        Config1 = "config1",
        /// A bit for each general counter that can count it.
        Counters = "counters",
        /// A bit for each fixed counter that can count it.
        FixedCounters = "fixed_counters",
        /// On Itanium 2, 1 for the first-level data cache's events and 2 for the second level's.
        SetGroup = "set_group",
        /// Events of one [`SetGroup`](Self::SetGroup) can only be counted together if this is equal.
        Set = "set",
        /// libpfm's code word, where `config` does not hold all of it.
        Code = "code",
        /// The most that it can count in a cycle.
        Increment = "increment",
        /// Itanium's filters that apply to it: 1 for a code range, 2 an opcode, 4 a data range.
        Qualifiers = "qualifiers",
        /// A bit for each group of an event's unit masks. Without it, there is only group 0.
        Groups = "groups",
        /// The groups that need no unit mask.
        Optional = "optional",
        /// The group of a unit mask.
        Group = "group",
        /// The groups that cannot be used with a unit mask.
        Excludes = "excludes",
        /// The groups that have to be.
        Requires = "requires",
        /// A bit for each of libpfm's attributes that an event takes.
        Takes = "takes",
        /// The attributes that have to be given.
        Needs = "needs",
        /// The attributes that only apply with this unit mask.
        Opens = "opens",
        /// The attributes whose value a unit mask fixes.
        Wires = "wires",
        /// A unit mask that is given as a number goes in `config1`, and has this many bits.
        RawConfig1 = "raw_config1",
    }
}

words! {
    /// Something that holds for an event.
    Flag {
        /// The vendor prefers another name.
        Deprecated = "deprecated",
        /// The vendor has not validated it.
        Experimental = "experimental",
        /// Its samples can be precise.
        Precise = "precise",
        /// It is meant for precise sampling alone.
        OnlyPrecise = "only-precise",
        /// Its precise samples have a data address.
        Address = "address",
        /// No other event can use a general counter beside it.
        Alone = "alone",
        /// It stands for the name in its property `means`.
        Alias = "alias",
        /// The unit mask applies if no other of its group is given.
        Default = "default",
        /// The unit mask goes with no other of its group.
        Single = "single",
        /// The unit mask is a number, so two together would be a third. libpfm lets them combine.
        Numbered = "numbered",
        /// The event takes unit masks from only one of its groups.
        OneGroup = "one-group",
        /// libpfm lists it, but cannot encode it as what its name says.
        Unusable = "unusable",
        /// The vendor's code has replaced libpfm's, which counts something else.
        Overruled = "overruled",
        /// The unit mask replaces the event's code.
        Recodes = "recodes",
        /// libpfm's qualified name for the unit mask lists no attributes.
        Plain = "plain",
        /// It also counts work that is thrown away.
        Speculative = "speculative",
        /// It only counts the requests that match Skylake's filter on place, memory and opcode.
        MatchesRequests = "matches-requests",
        /// Linux takes its filter in the high half of `config`.
        WideUnitMask = "wide-umask",
        /// It is one of the power unit's occupancy events.
        Occupancy = "occupancy",
    }
}

impl Key {
    pub(crate) const TERMS: usize = Self::Counters as usize;
}

impl Flag {
    #[inline]
    pub(crate) fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// What follows an `@`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionKind {
    /// A CPU model, which owns the sections up to the next.
    Model,
    /// The events of one PMU.
    Table,
    /// Formulas.
    Metrics,
}

impl SectionKind {
    pub const ALL: [(Self, &str); 3] =
        [(Self::Model, "model"), (Self::Table, "table"), (Self::Metrics, "metrics")];
}

/// A store is a `U32` count, that many of these, their headings, and then their bodies.
///
/// A body is its slots, events, entries, fields and text, side by side, so that a lookup touches few pages.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned, Clone, Copy)]
#[repr(C)]
pub struct SectionRecord {
    pub kind: u8,
    /// The heading is the name, and then the properties.
    pub name_length: u8,
    pub heading_length: U16,
    pub heading_at: U32,
    pub body_at: U32,
    /// A power of two. Each slot of this hash table is 0, or an event's position plus 1.
    pub slots: U32,
    /// The position of each event. There are none in a table without unit masks.
    pub events: U32,
    pub entries: U32,
    pub fields: U32,
}

/// An event, with its unit masks straight after it.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct EntryRecord {
    pub text_at: U32,
    pub first_field: U32,
    pub flags: U32,
    /// The text is the name and then this much more: properties, description and formula, between tabs.
    pub more_text: U16,
    pub masks: U16,
    /// How many events come before it.
    pub ordinal: U16,
    pub name_length: u8,
    pub fields: u8,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct FieldRecord {
    pub key: u8,
    pub value: U64,
}

/// The longest name of an event, in bytes.
pub const MAX_NAME: usize = 128;

/// A name as the hash tables see it: in lower case, with dots for colons.
#[derive(Clone)]
pub struct NameKey {
    /// Zero beyond `length`.
    bytes: [u8; MAX_NAME],
    length: usize,
}

impl NameKey {
    /// Keeps the first [`MAX_NAME`] bytes.
    #[inline]
    pub fn new(name: impl AsRef<[u8]>) -> Self {
        let mut key = Self { bytes: [0; MAX_NAME], length: 0 };
        key.push(name);
        key
    }

    #[inline]
    pub fn push(&mut self, more: impl AsRef<[u8]>) {
        let (more, room) = (more.as_ref(), &mut self.bytes[self.length..]);
        self.length += more.len().min(room.len());
        let more = &more[..more.len().min(room.len())];
        let fold = |byte: u8| if byte == b':' { b'.' } else { byte.to_ascii_lowercase() };
        let Some(last) = more.last_chunk::<16>() else {
            return room.iter_mut().zip(more).for_each(|(folded, &byte)| *folded = fold(byte));
        };
        // Whole vectors, of which the last overlaps, are far quicker than a tail of single bytes.
        for (folded, chunk) in room.as_chunks_mut::<16>().0.iter_mut().zip(more.as_chunks::<16>().0) {
            *folded = chunk.map(fold);
        }
        room[more.len() - 16..more.len()].copy_from_slice(&last.map(fold));
    }

    #[inline]
    pub fn truncate(&mut self, length: usize) {
        if length < self.length {
            self.bytes[length..self.length].fill(0);
            self.length = length;
        }
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    #[inline]
    pub fn hash(&self) -> usize {
        hash_of(self.as_bytes())
    }
}

/// Ignores letter case, so a name without colons needs no [`NameKey`].
#[inline]
pub fn hash_of(name: &[u8]) -> usize {
    const CASE: u64 = u64::MAX / 0xff * 0x20;
    let mix =
        |hash: u64, word: u64| (hash.rotate_left(23) ^ (word | CASE)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let hash = match name.last_chunk() {
        Some(&last) => {
            let words = name[..name.len() - 1].as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            mix(words.fold(0, mix), u64::from_le_bytes(last))
        }
        None => mix(0, name.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))),
    };
    (hash >> 40) as usize
}

/// The ids that the PMUs of libpfm's interface can have.
pub const PMU_IDS: usize = 1024;
/// From here they are the cores in Linux's tables. libpfm's own come before.
pub const FIRST_VENDOR_ID: usize = 740;
/// From here they are given out on each machine.
pub const FIRST_LOCAL_ID: usize = 864;

words! {
    /// How a PMU's raw codes are laid out, and which of libpfm's checks apply.
    Family {
        /// The code is the event's number and nothing more.
        Plain = "plain",
        Intel = "intel",
        /// Nehalem's and Westmere's uncore.
        Nehalem = "nehalem",
        /// The uncores of Intel's servers.
        Server = "server",
        NetBurst = "netburst",
        Amd = "amd",
        Arm = "arm",
    }
}

words! {
    /// Something that a PMU of libpfm's `has`.
    Trait {
        /// The events that any CPU of the architecture has.
        Default = "default",
        /// Its events say whether they are speculative.
        Speculation = "speculation",
        /// The hardware can write the samples of every event.
        Sampling = "sampling",
        /// It is only present if sysfs lists it.
        Sysfs = "sysfs",
        /// The two filter registers of an older cache box.
        Cbo = "cbo",
        /// Those of Skylake's.
        Cha = "cha",
    }
}

/// Finds the PMUs of libpfm's interface in the built-in store. Their names follow it.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Directory {
    /// The number of the first section that is libpfm's. The rest are too.
    pub first_libpfm_section: U16,
    /// Each slot of this hash table of names is 0 or an id.
    pub slots: [U16; 2 * PMU_IDS],
    /// By id. One that is not in use has no name.
    pub pmus: [PmuRecord; FIRST_LOCAL_ID],
}

/// A PMU's place in the store, and the numbers in its heading.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned, Clone, Copy)]
#[repr(C)]
pub struct PmuRecord {
    /// The number of the model's section.
    pub model: U16,
    /// The number of the table's section.
    pub table: U16,
    /// The number of the section with the events that only this of the repeated units has, or 0.
    pub extra: U16,
    /// Its name, and then its name in sysfs without a number.
    pub names_at: U16,
    pub name_lengths: [u8; 2],
    /// Which of the table's repeated units it is, and how many there are. 0 if it is not repeated.
    pub unit: u8,
    pub units: u8,
    pub family: u8,
    /// A bit for each [`Trait`].
    pub traits: u8,
    pub levels: u8,
    pub codes: u8,
    pub general: u8,
    pub fixed: u8,
    /// The perf layers' modifiers for most events, and for precise ones.
    pub offered: [U16; 2],
}
