//! The exit codes that `--ignore-failure` accepts.

use std::str::FromStr;

/// Shells, `env`, `nice` and the dynamic linker give these for a program that they could not start.
const NEVER_STARTED: [u8; 2] = [126, 127];
/// A shell gives 128 and the number of the signal that killed a program.
const KILLED: std::ops::RangeInclusive<u8> = 129..=192;

/// The codes that were listed. With none, any that a program may have chosen for itself.
#[derive(Clone)]
pub struct Tolerance(Vec<u8>);

impl Tolerance {
    pub fn accepts(&self, code: u8, has_shell: bool) -> bool {
        if self.0.is_empty() { usual_meaning(code, has_shell).is_none() } else { self.0.contains(&code) }
    }
}

/// What `code` means, if that is not the program's own word.
pub fn usual_meaning(code: u8, has_shell: bool) -> Option<String> {
    if NEVER_STARTED.contains(&code) {
        return Some("a program could not be started".into());
    }
    (has_shell && KILLED.contains(&code)).then(|| format!("signal {} killed a program", code - 128))
}

impl FromStr for Tolerance {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let codes = text.split([',', ' ', '\r', '\n']).filter(|code| !code.is_empty()).map(str::parse);
        codes.collect::<Result<_, _>>().map(Self).map_err(|_| "expected exit codes up to 255, such as 1,127")
    }
}
