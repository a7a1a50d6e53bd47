//! Hard conditions for `pmuon`, and a look at what it leaves behind.

use std::fs;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::Pid;

/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(began.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// `command`, with a limit such as `-n 20`. Past `-f`, a write fails as on a full disk.
pub fn with_limit(limit: &str, command: &Command) -> Command {
    let mut limited = Command::new("sh");
    limited.args(["-c", &format!("trap '' XFSZ; ulimit {limit} && exec \"$@\""), "sh"]);
    limited.arg(command.get_program()).args(command.get_args());
    limited
}

/// The live processes that have `word` in their command line, as pmuon's own children do.
pub fn processes_with(word: &str) -> Vec<Pid> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let has_word = |entry: &fs::DirEntry| {
        fs::read(entry.path().join("cmdline")).is_ok_and(|line| String::from_utf8_lossy(&line).contains(word))
    };
    entries
        .filter(has_word)
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .collect()
}

#[track_caller]
pub fn assert_nothing_is_left(word: &str) {
    eventually(|| processes_with(word).is_empty().then_some(()));
}

/// Its open descriptors, and the KiB of its heap and stacks.
pub fn footprint(child: &Child) -> (usize, u64) {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let memory = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    (fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().count(), memory)
}

/// For a campaign of many runs that need no PMU.
macro_rules! skip_under_emulation {
    () => {
        if pmuon_testkit::lab().is_some() {
            pmuon_testkit::skip!("its many runs are slow under emulation, and need no PMU");
        }
    };
}
pub(crate) use skip_under_emulation;
