//! The numbers of an event or unit mask, read in one pass.

use crate::catalog::store::schema::{Flag, Key};
use crate::catalog::store::{Entry, Table};

/// Each field is the [`Key`] of that name.
#[derive(Clone, Copy, Default)]
pub(crate) struct Row {
    pub config: [u64; 2],
    pub takes: u64,
    pub needs: u64,
    pub opens: u64,
    pub wires: u64,
    pub flags: u32,
    /// Without the key, 0.
    pub groups: u8,
    pub optional: u8,
    /// As a bit, like the other sets of groups.
    pub group: u8,
    pub excludes: u8,
    pub requires: u8,
    pub raw_config1: u8,
}

impl Row {
    /// The row of an entry that has no rules. The compiler can drop what would act on them.
    #[inline(always)]
    pub fn if_plain(entry: &Entry) -> Option<Self> {
        let [config, takes] = entry.plain_numbers()?;
        Some(Self { config: [config, 0], takes, group: 1, flags: entry.flags(), ..Self::default() })
    }

    #[inline(never)]
    pub fn of(entry: &Entry) -> Self {
        let mut row = Self { group: 1, flags: entry.flags(), ..Self::default() };
        for (key, value) in entry.fields() {
            match key {
                Key::Config => row.config[0] = value,
                Key::Config1 => row.config[1] = value,
                Key::Takes => row.takes = value,
                Key::Needs => row.needs = value,
                Key::Opens => row.opens = value,
                Key::Wires => row.wires = value,
                Key::Groups => row.groups = value as u8,
                Key::Optional => row.optional = value as u8,
                Key::Group => row.group = 1 << value,
                Key::Excludes => row.excludes = value as u8,
                Key::Requires => row.requires = value as u8,
                Key::RawConfig1 => row.raw_config1 = value as u8,
                _ => {}
            }
        }
        row
    }

    #[inline]
    pub fn has(&self, flag: Flag) -> bool {
        self.flags & flag.bit() != 0
    }
}

/// What an alias stands for.
#[inline(always)]
pub(crate) fn meaning(table: &Table, position: usize) -> Option<&'static str> {
    #[inline(never)]
    fn of_alias(table: &Table, position: usize) -> Option<&'static str> {
        // An alias has no other property, and no description.
        table.entry(position).more_text()?.strip_prefix("means=")
    }
    if table.entry(position).has(Flag::Alias) { of_alias(table, position) } else { None }
}
