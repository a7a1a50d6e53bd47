//! What `stat` and `record` measure, and for how long.

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use clap::{ArgGroup, Args};
use pmuon::{CpuSet, Target};

use crate::failure::Failure;

/// Ten years. Deadlines stay far from the end of the clock's range.
const MOST_MILLISECONDS: u64 = 10 * 366 * 24 * 3_600_000;

#[derive(Args)]
#[command(group(ArgGroup::new("tasks").args(["pid", "tid"]).conflicts_with("cpus")))]
#[command(group(ArgGroup::new("cpus").args(["all_cpus", "cpu", "cgroup"]).multiple(true)))]
pub struct TargetFlags {
    /// Measure these running processes, with all their threads
    #[arg(short, long, value_name = "PID,...", value_parser = id_list, help_heading = "Target")]
    pub pid: Vec<Ids>,
    /// Measure these running threads
    #[arg(short, long, value_name = "TID,...", value_parser = id_list, help_heading = "Target")]
    pub tid: Vec<Ids>,
    /// Measure everything on every CPU (the default with no command)
    #[arg(short, long, help_heading = "Target")]
    pub all_cpus: bool,
    /// Measure everything on these CPUs, such as 0,2-5
    #[arg(short = 'C', long, value_name = "LIST", help_heading = "Target")]
    pub cpu: Vec<CpuSet>,
    /// Measure only this cgroup. In stat, a list gives each event in turn one, and an empty name means all
    #[arg(short = 'G', long, value_name = "NAME,...", value_delimiter = ',', help_heading = "Target")]
    pub cgroup: Vec<String>,
    /// Leave out the threads and processes that the target starts
    #[arg(short = 'i', long, help_heading = "Target")]
    pub no_inherit: bool,
}

impl TargetFlags {
    /// `None` for the command.
    pub fn choose(&self, command: &[OsString]) -> Option<Target> {
        if !self.pid.is_empty() {
            Some(Target::Processes(Ids::joined(&self.pid)))
        } else if !self.tid.is_empty() {
            Some(Target::Threads(Ids::joined(&self.tid)))
        } else if !self.cpu.is_empty() {
            Some(Target::Cpus(self.cpu.iter().flat_map(CpuSet::iter).collect()))
        } else {
            (self.all_cpus || !self.cgroup.is_empty() || command.is_empty()).then_some(Target::AllCpus)
        }
    }

    /// The same with the cgroup, for a `job` that takes only one.
    pub fn choose_one(&self, command: &[OsString], job: &str) -> Result<Option<Target>, Failure> {
        match (&self.cgroup[..], self.choose(command)) {
            ([], target) => Ok(target),
            ([name], _) if name.trim().is_empty() => Err(Failure::Usage("-G names no cgroup".into())),
            ([name], Some(Target::Cpus(cpus))) => Ok(Some(Target::CgroupOnCpus(name.trim().into(), cpus))),
            ([name], _) => Ok(Some(Target::Cgroup(name.trim().into()))),
            _ => Err(Failure::Usage(format!("{job} takes one cgroup\n  fix: name their parent"))),
        }
    }
}

pub fn command(words: &[OsString]) -> Option<Command> {
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(arguments);
    Some(command)
}

/// What is measured, in words.
pub fn subject(target: Option<&Target>, command: &[OsString]) -> String {
    let list = |one: &str, many: &str, items: Vec<String>| {
        format!("{} {}", if items.len() == 1 { one } else { many }, items.join(", "))
    };
    let ids = |ids: &[u32]| ids.iter().map(u32::to_string).collect();
    let cpus = |cpus: &CpuSet| format!("CPU{} {cpus}", if cpus.len() == 1 { "" } else { "s" });
    match target {
        Some(Target::Processes(pids)) => list("process", "processes", ids(pids)),
        Some(Target::Threads(tids)) => list("thread", "threads", ids(tids)),
        Some(Target::Cpus(chosen) | Target::CgroupOnCpus(_, chosen)) => cpus(chosen),
        Some(_) => "all CPUs".to_owned(),
        None => format!("`{}`", command.join(" ".as_ref()).display()),
    }
}

#[derive(Clone)]
pub struct Ids(pub Vec<u32>);

impl Ids {
    pub fn joined(lists: &[Self]) -> Vec<u32> {
        lists.iter().flat_map(|ids| ids.0.iter().copied()).collect()
    }
}

/// Takes what `pidof` and `pgrep` print, too.
pub fn id_list(text: &str) -> Result<Ids, String> {
    let words = text
        .split(|c: char| matches!(c, ',' | '\u{feff}') || c.is_whitespace())
        .filter(|word| !word.is_empty());
    let parse = |word: &str| {
        word.parse().map_err(|_| format!("`{}` is not a process or thread id", word.escape_debug()))
    };
    let ids: Vec<u32> = words.map(parse).collect::<Result<_, _>>()?;
    if ids.is_empty() { Err("the list of ids is empty".into()) } else { Ok(Ids(ids)) }
}

pub fn time(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor =
        [("", 1), ("ms", 1), ("s", 1000)].into_iter().find(|(name, _)| unit.eq_ignore_ascii_case(name));
    match number
        .trim()
        .parse::<u64>()
        .ok()
        .zip(factor)
        .map(|(number, (_, factor))| number.saturating_mul(factor))
    {
        Some(milliseconds @ ..=MOST_MILLISECONDS) => Ok(Duration::from_millis(milliseconds)),
        Some(_) => Err("that is more than ten years".into()),
        None => Err("expected a whole number of milliseconds, such as 500, or of seconds, such as 2s".into()),
    }
}

pub fn positive_time(text: &str) -> Result<Duration, String> {
    time(text)
        .and_then(|time| if time.is_zero() { Err("the least is 1 millisecond".into()) } else { Ok(time) })
}
