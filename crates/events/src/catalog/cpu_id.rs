//! CPU ids, and the rules that tie them to models.
//!
//! An id is words between dashes: `GenuineIntel-6-55-4`, `arm-41-D0C`, `power-4E`, `s390-3931` or
//! `riscv-489-8000000000000007-4210427`. A rule is the start of one, in which a word may be a glob
//! or a hexadecimal range such as `0..2F`.

use std::fmt;

use glob::Pattern;

use crate::machine::ANY_CASE;

/// The PVR that stands for a POWER CPU in compatibility mode.
const POWER_COMPATIBILITY: u64 = 0x00ff_ffff;

/// What tells one CPU model from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuId(String);

impl CpuId {
    pub(crate) fn x86(vendor: &str, family: u32, model: u32, stepping: u32) -> Self {
        Self(format!("{vendor}-{family}-{model:X}-{stepping:X}"))
    }

    /// The variant and revision do not change the events.
    pub(crate) fn arm(midr: u64) -> Self {
        Self(format!("arm-{:X}-{:X}", midr >> 24 & 0xff, midr >> 4 & 0xfff))
    }

    pub(crate) fn power(pvr: u64) -> Self {
        Self(format!("power-{:X}", pvr >> 16))
    }

    pub(crate) fn power_in_compatibility_mode() -> Self {
        Self::power(POWER_COMPATIBILITY)
    }

    /// Reads an id as it prints, or as perf has it: an Arm MIDR, a POWER PVR or RISC-V's three numbers.
    pub fn parse(text: &str) -> Option<Self> {
        let words: Vec<&str> = text.trim().split('-').collect();
        let numbers: Option<Vec<u64>> = words.iter().map(|word| hexadecimal(word)).collect();
        let is_word = |word: &str| {
            word.starts_with(char::is_alphabetic) && word.bytes().all(|byte| byte.is_ascii_alphanumeric())
        };
        match (&words[..], numbers.as_deref()) {
            // No Arm implementer has the number 0.
            ([word], Some(&[pvr @ ..0x100_0000])) if word.len() >= 8 => Some(Self::power(pvr)),
            ([word], Some(&[midr])) if word.len() >= 8 => Some(Self::arm(midr)),
            (_, Some([vendor, architecture, implementation])) => {
                Some(Self(format!("riscv-{vendor:X}-{architecture:X}-{implementation:X}")))
            }
            ([vendor, rest @ ..], None) if !rest.is_empty() && is_word(vendor) => {
                let words: Option<Vec<String>> =
                    rest.iter().map(|word| Some(format!("{:X}", hexadecimal(word)?))).collect();
                Some(Self(format!("{vendor}-{}", words?.join("-"))))
            }
            _ => None,
        }
    }

    /// The first CPU in `/proc/cpuinfo`.
    pub(crate) fn from_cpuinfo(text: &str) -> Option<Self> {
        let field = |name: &str| {
            let mut fields = text.lines().filter_map(|line| line.split_once(':'));
            fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
        };
        let decimal = |name| field(name)?.parse().ok();
        let x86 = || {
            Some(Self::x86(
                field("vendor_id")?,
                decimal("cpu family")?,
                decimal("model")?,
                decimal("stepping").unwrap_or(0),
            ))
        };
        let arm = || {
            Some(Self::arm(
                hexadecimal(field("CPU implementer")?)? << 24 | hexadecimal(field("CPU part")?)? << 4,
            ))
        };
        let power =
            || Some(Self::power(hexadecimal(field("revision")?.split_once("(pvr ")?.1.get(..4)?)? << 16));
        let s390 = || Some(Self(format!("s390-{}", field("processor 0")?.split_once("machine = ")?.1)));
        let riscv = || Self::parse(&[field("mvendorid")?, field("marchid")?, field("mimpid")?].join("-"));
        x86().or_else(arm).or_else(power).or_else(s390).or_else(riscv)
    }

    /// The running CPU, where an instruction can tell. That is far quicker than procfs.
    pub(crate) fn by_instruction() -> Option<Self> {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        {
            let (maker, signature) = (raw_cpuid::cpuid!(0), raw_cpuid::cpuid!(1).eax);
            let vendor = [maker.ebx, maker.edx, maker.ecx].map(u32::to_le_bytes);
            let bits = |low: u32, width: u32| signature >> low & ((1 << width) - 1);
            let family = bits(8, 4) + if bits(8, 4) == 15 { bits(20, 8) } else { 0 };
            let model = bits(4, 4) + if family >= 6 { bits(16, 4) << 4 } else { 0 };
            Some(Self::x86(str::from_utf8(vendor.as_flattened()).ok()?.trim(), family, model, bits(0, 4)))
        }
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        None
    }

    /// The first CPU that `rule` covers. `None` if the rule has globs.
    pub(crate) fn first_of(rule: &str) -> Option<Self> {
        let words: Vec<&str> =
            rule.split('-').map(|word| word.split_once("..").map_or(word, |(low, _)| low)).collect();
        (!rule.contains(['*', '['])).then(|| Self(words.join("-")))
    }

    /// A word that the id lacks, as when a user leaves out the stepping, counts as 0.
    pub(crate) fn matches(&self, rule: &str) -> bool {
        // Most rules differ from the id before their first glob or range.
        let common = rule.bytes().zip(self.0.bytes()).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
        let is_plain = || !rule.bytes().skip(common).any(|byte| matches!(byte, b'.' | b'[' | b'*'));
        if common < rule.len().min(self.0.len()) && is_plain() {
            return false;
        }
        if let Some((start, _)) = rule.split_once(['[', '*']) {
            let globbed = || Pattern::new(rule).is_ok_and(|glob| glob.matches_with(&self.0, ANY_CASE));
            return self.0.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start)) && globbed();
        }
        let mut words = self.0.split('-').chain(std::iter::repeat("0"));
        rule.split('-').zip(&mut words).all(|(wanted, word)| {
            let within =
                |(low, high)| Some((hexadecimal(low)?..=hexadecimal(high)?).contains(&hexadecimal(word)?));
            wanted.eq_ignore_ascii_case(word) || wanted.split_once("..").and_then(within) == Some(true)
        })
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

pub(crate) fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text), 16).ok()
}

impl fmt::Display for CpuId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
