//! Sets of CPU numbers, in the kernel's list notation.

use std::fmt;
use std::str::FromStr;

use crate::input::{items, remark_on_non_ascii};

/// Eight times the most CPUs that Linux can be built for.
const CPU_LIMIT: u32 = 65_536;

/// A sorted set of CPU numbers. Parses from and prints as `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuSet(Vec<u32>);

/// Text that is not a CPU list.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CpuListError {
    /// An item is neither a number nor a range.
    #[error("`{:.40}` is not a CPU number or a range; {}", .0.escape_debug().to_string(), advice(.0))]
    Malformed(String),
    /// A range ends before it starts.
    #[error("the CPU range {0}-{1} runs backwards")]
    Backwards(u32, u32),
    /// A number is beyond any machine.
    #[error("CPU {0} is beyond the limit of {CPU_LIMIT} CPUs")]
    TooLarge(u32),
}

fn advice(item: &str) -> String {
    remark_on_non_ascii(item).unwrap_or_else(|| "write a list such as 0,2-5".to_owned())
}

impl CpuSet {
    /// The CPUs in rising order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = u32> + '_ {
        self.0.iter().copied()
    }

    /// Whether `cpu` is in the set.
    pub fn contains(&self, cpu: u32) -> bool {
        self.0.binary_search(&cpu).is_ok()
    }

    /// How many CPUs the set holds.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether the set holds no CPU.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        let mut cpus: Vec<u32> = cpus.into_iter().collect();
        cpus.sort_unstable();
        cpus.dedup();
        Self(cpus)
    }
}

impl FromStr for CpuSet {
    type Err = CpuListError;

    fn from_str(text: &str) -> Result<Self, CpuListError> {
        let mut ranges = Vec::new();
        for item in items(text) {
            let number = |digits: &str| match digits.trim().parse() {
                Ok(cpu) if cpu < CPU_LIMIT => Ok(cpu),
                Ok(cpu) => Err(CpuListError::TooLarge(cpu)),
                Err(_) => Err(CpuListError::Malformed(item.to_owned())),
            };
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let (first, last) = (number(first)?, number(last)?);
            if last < first {
                return Err(CpuListError::Backwards(first, last));
            }
            ranges.push((first, last));
        }
        // Merging before expanding keeps many overlapping ranges cheap.
        ranges.sort_unstable();
        let mut cpus: Vec<u32> = Vec::new();
        for (first, last) in ranges {
            let unseen = cpus.last().map_or(0, |highest| highest + 1);
            cpus.extend(first.max(unseen)..=last);
        }
        Ok(Self(cpus))
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.0.chunk_by(|a, b| a + 1 == *b).enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, run[0])?;
            if let [_, .., last] = run {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}
