//! One document from `stat`: a whole run, or an interval. Its text stays in the file's buffer.

use std::sync::Arc;

use pmuon::Levels;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::merge::sheet::{Stored, Text, Value};

#[derive(Deserialize)]
pub struct Lap<'a> {
    pub command: Option<String>,
    pub cpus: Option<Arc<str>>,
    pub exit_code: Option<u8>,
    pub time_ns: Option<u64>,
    pub elapsed_ns: u64,
    pub user_ns: Option<u64>,
    pub system_ns: Option<u64>,
    pub runs: Option<u64>,
    pub function: Option<Function>,
    #[serde(borrow)]
    pub counts: Vec<Entry<'a>>,
    #[serde(default, borrow)]
    pub metrics: Vec<Entry<'a>>,
    #[serde(default)]
    pub notes: Vec<String>,
}

/// That of `--in`.
#[derive(Deserialize)]
pub struct Function {
    pub name: String,
    pub outermost_calls: Value,
}

/// A count or a metric.
#[derive(Default, Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct Entry<'a> {
    pub name: Option<Text<'a>>,
    pub event: Option<Text<'a>>,
    pub value: Option<Value>,
    #[serde(default)]
    pub unit: Text<'a>,
    pub status: Stored,
    pub reason: Option<Text<'a>>,
    #[serde(default, deserialize_with = "levels")]
    pub levels: Option<Levels>,
    #[serde(default)]
    pub package_wide: bool,
    pub enabled_ns: Option<u64>,
    pub divisor: Option<f64>,
    pub cpu: Option<u32>,
    pub tid: Option<u32>,
    pub cgroup: Option<Text<'a>>,
    pub pmu: Option<Text<'a>>,
}

impl Lap<'_> {
    /// Fails if a metric could pass for a count, or a count for a metric.
    pub fn check(&self) -> Result<(), &'static str> {
        if self.counts.iter().any(|count| count.event.is_none() || count.name.is_some()) {
            return Err("a count has a `name`, or no `event`");
        }
        if self.metrics.iter().any(|metric| metric.name.is_none()) {
            Err("a metric has no `name`")
        } else {
            Ok(())
        }
    }
}

fn levels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Levels>, D::Error> {
    struct Names;
    impl<'de> Visitor<'de> for Names {
        type Value = Levels;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a list of privilege levels")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut names: A) -> Result<Levels, A::Error> {
            let mut levels = Levels { user: false, kernel: false, hypervisor: false };
            while let Some(Text(name)) = names.next_element()? {
                levels.user |= name == "user";
                levels.kernel |= name == "kernel";
                levels.hypervisor |= name == "hypervisor";
            }
            Ok(levels)
        }
    }
    deserializer.deserialize_seq(Names).map(Some)
}
