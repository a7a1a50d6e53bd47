//! The `pmuon` command.
#![forbid(unsafe_code)]

mod answer;
mod catalog;
mod compare;
mod control;
mod doctor;
mod draft;
mod encode;
mod failure;
mod grid;
mod list;
mod machine;
mod manual;
mod merge;
mod output;
mod plan;
mod progress;
mod record;
mod recording;
mod report;
mod script;
mod serve;
mod stat;
mod supervisor;
mod target;
mod text;
mod top;
mod which_machine;
mod words;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::failure::Failure;

const BINARY_SHRANK: &str = "\
error: a binary or debug file was truncated, or its disk failed, while it was being read
  fix: run this again when nothing is writing over it
";

/// Counts CPU performance events on Linux, and says how far each number can be trusted.
#[derive(Parser)]
#[command(name = "pmuon", version)]
struct Cli {
    #[command(subcommand)]
    job: Job,
}

// Only the chosen job's flags are built, which saves a tenth of a short run.
#[derive(Subcommand)]
#[command(defer = true)]
enum Job {
    /// Count events in a command, a running process or thread, CPUs or a cgroup
    Stat(Box<stat::Flags>),
    /// Compare commands by time, memory and any events, with confidence intervals
    Compare(Box<compare::Flags>),
    /// Sample a command, a running process or thread, CPUs or a cgroup into perf.data
    Record(Box<record::Flags>),
    /// Show where a recording's samples fell, as a table or a flame graph
    Report(Box<report::Flags>),
    /// Print every sample of a recording, as perf script does
    Script(Box<script::Flags>),
    /// Serve the counts of CPUs, cgroups or processes to Prometheus
    Serve(Box<serve::Flags>),
    /// Combine the counts, regions or recordings of a parallel job's ranks
    Merge(Box<merge::Flags>),
    /// Watch event rates by CPU, process and thread, and the hottest functions, as they change
    Top(Box<top::Flags>),
    /// Search the events and metrics, and see which can be counted here
    List(list::Flags),
    /// Show the attributes and register values that events stand for
    Encode(encode::Flags),
    /// Show how events would be grouped, and which counter each would get
    Plan(plan::Flags),
    /// Manage the event tables of CPU models
    #[command(subcommand)]
    Catalog(catalog::Job),
    /// Capture this machine's description
    #[command(subcommand)]
    Machine(machine::Job),
    /// Show what this machine and this user can count, and how to get the rest
    Doctor(doctor::Flags),
    /// Write the manual pages into a folder
    Manual(manual::Pages),
    /// Print the script that completes pmuon's subcommands and flags in a shell
    Completions(manual::Completions),
}

fn main() -> ExitCode {
    // Only after a failure, so that a workload's own arguments stay as they are.
    let again = |error| record::with_level_set_apart().map_or(Err(error), Cli::try_parse_from);
    let job = match Cli::try_parse().or_else(again) {
        Ok(cli) => cli.job,
        Err(error) => {
            let _ = error.print();
            // A script must be able to tell this from a workload that exits with 2.
            let has_workload = error.use_stderr()
                && std::env::args_os().nth(1).is_some_and(|job| job == "stat" || job == "record");
            return ExitCode::from(if has_workload { supervisor::FAILED } else { error.exit_code() as u8 });
        }
    };
    if matches!(job, Job::Report(_) | Job::Script(_) | Job::Merge(_)) {
        pmuon::FileMap::exit_on_failure(BINARY_SHRANK, 1);
    }
    let done = match job {
        Job::Stat(flags) => return finish(stat::run(*flags), supervisor::status_for),
        Job::Record(flags) => return finish(record::run(*flags), supervisor::status_for),
        Job::Compare(flags) => return finish(compare::run(*flags), status_for),
        Job::Report(flags) => report::run(*flags),
        Job::Script(flags) => script::run(*flags),
        Job::Serve(flags) => serve::run(*flags),
        Job::Merge(flags) => merge::run(*flags),
        Job::Top(flags) => top::run(*flags),
        Job::List(flags) => list::run(flags),
        Job::Encode(flags) => encode::run(flags),
        Job::Plan(flags) => plan::run(flags),
        Job::Catalog(job) => catalog::run(job),
        Job::Machine(job) => machine::run(job),
        Job::Doctor(flags) => doctor::run(&flags),
        Job::Manual(pages) => manual::write_pages(pages),
        Job::Completions(completions) => manual::print_completions(completions),
    };
    finish(done.map(|()| 0), status_for)
}

fn status_for(failure: &Failure) -> u8 {
    if matches!(failure, Failure::Usage(_)) { 2 } else { 1 }
}

fn finish(status: failure::Result<u8>, status_for: fn(&Failure) -> u8) -> ExitCode {
    ExitCode::from(status.unwrap_or_else(|failure| {
        failure.print();
        status_for(&failure)
    }))
}
