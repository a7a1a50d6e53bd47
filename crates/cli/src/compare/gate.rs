//! The limits of `--fail-above` and `--fail-below`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::flags::percent;
use super::statistics::Change;

const SEPARATORS: [char; 3] = [',', ';', '\n'];

/// Names and percentages, as in `instructions=2,wall-time=5%`.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits(pub Vec<(String, f64)>);

impl FromStr for Limits {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut limits, mut item) = (Vec::new(), String::new());
        for piece in text.split_inclusive(SEPARATORS) {
            item.push_str(piece);
            // The terms in `cpu/event=60,umask=0/=2` have commas and numbers of their own.
            let is_within_terms = item.matches('/').count() == 1 && !item.trim_start().starts_with("mem:");
            if is_within_terms {
                continue;
            }
            let whole = std::mem::take(&mut item);
            let whole = whole.trim_end_matches(SEPARATORS).trim();
            let parsed =
                whole.rsplit_once('=').and_then(|(name, limit)| Some((name.trim(), percent(limit)?)));
            match parsed {
                Some((name, _)) if name.contains('=') && !name.contains('/') => {
                    return Err(format!("`{}` needs a comma between its limits", whole.escape_debug()));
                }
                Some((name, limit)) if !name.is_empty() => limits.push((name.to_owned(), limit)),
                _ if whole.is_empty() => {}
                _ => return Err(malformed(whole)),
            }
        }
        if limits.is_empty() || !item.is_empty() { Err(malformed(text)) } else { Ok(Self(limits)) }
    }
}

fn malformed(text: &str) -> String {
    format!("`{}` is not a name and a percentage, such as instructions=2.5", text.escape_debug())
}

/// A change that must not be passed.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Gate {
    pub fails: Side,
    /// The change itself, so that `--fail-below ipc=5` has -5.
    pub limit_percent: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Above,
    Below,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Failed,
    /// The interval reaches both sides of the limit.
    Undecided,
    /// There are too few values for an interval.
    Unmeasured,
}

impl Gate {
    pub fn new(fails: Side, percent: f64) -> Self {
        Self { fails, limit_percent: if fails == Side::Above { percent } else { 0.0 - percent } }
    }

    pub fn judge(self, change: Option<&Change>) -> Outcome {
        let Some(change) = change.filter(|change| change.has_margin()) else { return Outcome::Unmeasured };
        match (change.versus(self.limit_percent), self.fails) {
            (None, _) => Outcome::Undecided,
            (Some(Ordering::Greater), Side::Above) | (Some(Ordering::Less), Side::Below) => Outcome::Failed,
            _ => Outcome::Passed,
        }
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bound = if self.fails == Side::Above { "at most" } else { "at least" };
        write!(f, "{bound} {:+}%", self.limit_percent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_read_as_people_type_them() {
        let Limits(limits) =
            " cycles = 2 % \r\n cpu/event=60,umask=0/u=+0.5;mem:0x10/8:w=-5,\r\n".parse().unwrap();
        let expected = [("cycles", 2.0), ("cpu/event=60,umask=0/u", 0.5), ("mem:0x10/8:w", -5.0)];
        assert_eq!(limits, expected.map(|(name, limit)| (name.to_owned(), limit)));
        for bad in [
            "",
            "cycles",
            "=2",
            "cycles=",
            "cycles=2,5",
            "cycles=nan",
            "a=1 b=2",
            "cpu/event=60",
            "cpu/event=60/",
        ] {
            assert!(bad.parse::<Limits>().is_err(), "{bad}");
        }
    }
}
