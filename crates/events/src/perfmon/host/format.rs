//! The bits of a counter's control register, in both directions.

use crate::assign::CoreCounters;
use crate::catalog::Vendor;
use crate::event::{Encoding, Generic, attr_type};
use crate::modifiers::{Levels, Modifiers};
use crate::registers::{
    ARM_HYPERVISOR, ARM_NO_KERNEL, ARM_NO_USER, X86_ENABLE, X86_INTERRUPT, X86_KERNEL, X86_USER,
};

const ANY_THREAD: u64 = 1 << 21;
/// AMD's guest and host bits, which the kernel would drop from a raw code.
const AMD_WORLDS: u64 = 3 << 40;

/// pmuon's own register, for a CPU whose driver spreads an event over several or that is not known.
const OWN_CODE: u64 = (1 << 60) - 1;
const OWN_KERNEL: u64 = 1 << 60;
const OWN_USER: u64 = 1 << 61;
const OWN_GENERIC: u64 = 1 << 62;

/// What a counter counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Selector {
    Generic(Generic),
    /// `config` and `config1`.
    Raw([u64; 2]),
}

pub(super) enum Format {
    /// With the codes of cycles and instructions.
    Vendors(Vendor, [u64; 2]),
    Own,
}

const GENERICS: [Generic; 2] = [Generic::CYCLES, Generic::INSTRUCTIONS];

/// The config by which Linux names one of Intel's fixed counters.
fn fixed_config(number: u32) -> u64 {
    u64::from(number + 1) << 8
}

impl Format {
    pub fn of(counters: &CoreCounters) -> Self {
        match (counters.design(), GENERICS.map(|generic| counters.config_of(generic))) {
            (vendor @ (Vendor::Intel | Vendor::Amd | Vendor::Arm), [Some(cycles), Some(instructions)]) => {
                Self::Vendors(vendor, [cycles, instructions])
            }
            _ => Self::Own,
        }
    }

    pub fn has_second_registers(&self) -> bool {
        matches!(self, Self::Vendors(Vendor::Intel, _))
    }

    pub fn code_of(&self, generic: Generic) -> u64 {
        match self {
            Self::Vendors(_, codes) => codes[usize::from(generic == Generic::INSTRUCTIONS)],
            Self::Own => generic.config,
        }
    }

    /// `None` if the registers have no room for all of `encoding`.
    pub fn selector(&self, encoding: &Encoding) -> Option<Selector> {
        match encoding.config {
            [config, ..] if encoding.attr_type == attr_type::HARDWARE => {
                GENERICS.into_iter().find(|it| it.config == config & 0xffff_ffff).map(Selector::Generic)
            }
            [config, second, 0, 0, 0] if second == 0 || self.has_second_registers() => {
                Some(self.raw(config, second))
            }
            _ => None,
        }
    }

    /// The portable events have one selector, however they are named.
    fn raw(&self, config: u64, second: u64) -> Selector {
        let generic = match self {
            Self::Vendors(Vendor::Intel, _) if config == fixed_config(0) => Some(Generic::INSTRUCTIONS),
            Self::Vendors(Vendor::Intel, _) if config == fixed_config(1) => Some(Generic::CYCLES),
            Self::Vendors(..) => GENERICS.into_iter().find(|&generic| self.code_of(generic) == config),
            Self::Own => None,
        };
        generic.map_or(Selector::Raw([config, second]), Selector::Generic)
    }

    /// The value for the counter that is the assigner's `bit`.
    pub fn write(&self, selector: Selector, levels: Levels, bit: u32) -> Option<u64> {
        let config = match selector {
            Selector::Generic(generic) => self.code_of(generic),
            Selector::Raw([config, _]) => config,
        };
        let &Self::Vendors(vendor, _) = self else {
            let flags = (u64::from(levels.kernel) * OWN_KERNEL)
                | (u64::from(levels.user) * OWN_USER)
                | (u64::from(matches!(selector, Selector::Generic(_))) * OWN_GENERIC);
            return (config <= OWN_CODE).then_some(config | flags);
        };
        let config = match (vendor, bit.checked_sub(CoreCounters::FIRST_FIXED)) {
            (Vendor::Intel, Some(fixed)) => fixed_config(fixed) | config & ANY_THREAD,
            // It names a fixed counter, and has qualifiers that only a general one takes.
            (Vendor::Intel, None) if config & 0xff == 0 && config & 0xff00 != 0 => return None,
            _ => config,
        };
        let modifiers = Modifiers { levels: Some(levels), ..Modifiers::default() };
        Some(Encoding::new(None, attr_type::RAW, config).registers(vendor, modifiers).first()?.value)
    }

    /// Undoes [`write`](Self::write). Gives `None` for a counter that is off, and any bits that mean nothing
    /// to the kernel as an error.
    pub fn read(&self, [value, second]: [u64; 2], bit: u32) -> Result<Option<(Selector, Levels)>, u64> {
        let has = |bits: u64| value & bits != 0;
        let (selector, user, kernel, stray) = match (self, bit.checked_sub(CoreCounters::FIRST_FIXED)) {
            _ if value == 0 => return Ok(None),
            (Self::Own, _) if has(OWN_GENERIC) => {
                let generic = Generic { attr_type: attr_type::HARDWARE, config: value & 1 };
                (Selector::Generic(generic), has(OWN_USER), has(OWN_KERNEL), value & (OWN_CODE - 1))
            }
            (Self::Own, _) => (self.raw(value & OWN_CODE, 0), has(OWN_USER), has(OWN_KERNEL), 0),
            (Self::Vendors(Vendor::Arm, _), fixed) => {
                let config = if fixed.is_some() { self.code_of(Generic::CYCLES) } else { value & 0xffff };
                let known = 0xffff | ARM_NO_USER | ARM_NO_KERNEL | ARM_HYPERVISOR;
                (self.raw(config, 0), !has(ARM_NO_USER), !has(ARM_NO_KERNEL), value & !known)
            }
            (Self::Vendors(..), Some(fixed)) => {
                let own = |bits: u64| bits << (4 * fixed);
                let config = fixed_config(fixed) | if has(own(4)) { ANY_THREAD } else { 0 };
                (self.raw(config, 0), has(own(2)), has(own(1)), value & !own(0xf))
            }
            (Self::Vendors(..), None) if !has(X86_ENABLE) => return Ok(None),
            (Self::Vendors(vendor, _), None) => {
                let config = value & !(X86_USER | X86_KERNEL | X86_INTERRUPT | X86_ENABLE);
                let stray = if *vendor == Vendor::Amd { value & AMD_WORLDS } else { 0 };
                (self.raw(config, second), has(X86_USER), has(X86_KERNEL), stray)
            }
        };
        match stray {
            0 => Ok((user || kernel).then_some((selector, Levels { user, kernel, hypervisor: false }))),
            _ => Err(stray),
        }
    }
}
