//! The command line of `pmuon stat`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};

use crate::control::ControlFlags;
use crate::target::{TargetFlags, positive_time};

const EXAMPLES: &str = "\
Examples:
  pmuon stat -- make -j8
  pmuon stat -e '{cycles,instructions}:u,page-faults' -r 10 -- ./bench
  pmuon stat -M topdown,cache --exact -- ./bench
  pmuon stat --in parse -e instructions -- ./compiler big.c
  pmuon stat -p 1234 -I 1000 --json
  pmuon stat -a -A -e 'sched:sched_*' --timeout 5000

Exit status: the command's own; 128+N if signal N killed it; 126 or 127 if it could not be started; \
125 if pmuon failed.";

#[derive(Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Flags {
    /// Events to count, such as cycles,page-faults or '{cycles,instructions}:u' (repeatable)
    #[arg(short, long = "event", value_name = "LIST")]
    pub events: Vec<String>,
    /// Metrics to work out, such as ipc,branches,cache,tlb,flops,memory,energy,topdown (repeatable)
    #[arg(short = 'M', long, value_name = "LIST")]
    pub metrics: Vec<String>,
    /// Run the command once for each set of events that fits, in place of sharing the counters
    #[arg(long, conflicts_with = "interval", requires = "command")]
    pub exact: bool,
    /// Add data cache events; twice, instruction cache and TLB events too
    #[arg(short, long, action = ArgAction::Count)]
    pub detailed: u8,
    /// Fail if any event cannot be counted
    #[arg(long)]
    pub strict: bool,

    #[command(flatten)]
    pub target: TargetFlags,
    /// Count each thread only while it runs this function, such as parse, 'Parser::next(int)' or libm:exp
    #[arg(long = "in", value_name = "FUNCTION", conflicts_with_all = ["cpus", "per_thread"], help_heading = "Target")]
    pub function: Option<String>,
    /// With --in, do not stop at recursive calls to number them. Their events still count
    #[arg(long, requires = "function", help_heading = "Target")]
    pub outermost: bool,

    /// Print the counts of each interval of MS milliseconds
    #[arg(short = 'I', long = "interval-print", value_name = "MS", value_parser = positive_time, help_heading = "Timing")]
    pub interval: Option<Duration>,
    /// Stop after N intervals, and end the command
    #[arg(long, value_name = "N", requires = "interval", value_parser = positive_number, help_heading = "Timing")]
    pub interval_count: Option<u64>,
    #[command(flatten)]
    pub control: ControlFlags,
    /// Stop after MS milliseconds of counting, and end the command
    #[arg(long, value_name = "MS", value_parser = positive_time, help_heading = "Timing")]
    pub timeout: Option<Duration>,
    /// Run N times and give the mean and spread; 0 runs until Ctrl-C
    #[arg(short, long, value_name = "N", conflicts_with = "interval", value_parser = number, help_heading = "Timing")]
    pub repeat: Option<u64>,

    /// Give each CPU its own row
    #[arg(short = 'A', long, help_heading = "Output")]
    pub no_aggr: bool,
    /// Give each thread its own row
    #[arg(long, help_heading = "Output")]
    pub per_thread: bool,
    /// Print perf's CSV columns, with SEP between them
    #[arg(short = 'x', long, value_name = "SEP", value_parser = separator, help_heading = "Output")]
    pub field_separator: Option<String>,
    /// Print JSON, which is the default if the FILE of -o ends in .json
    #[arg(short, long, alias = "json-output", conflicts_with = "field_separator", help_heading = "Output")]
    pub json: bool,
    /// Leave the commas out of the table's numbers
    #[arg(long, help_heading = "Output")]
    pub no_big_num: bool,
    /// perf's flag for the commas, which are the default
    #[arg(short = 'B', long, hide = true, overrides_with = "no_big_num")]
    big_num: bool,
    /// Write to FILE in place of standard error; - is standard output. %r, %h and %p are the rank, host and pid, and each rank of a parallel job gets its own file
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Option<PathBuf>,
    /// Add to the end of FILE
    #[arg(long, help_heading = "Output")]
    pub append: bool,

    /// The command to count. With a target, the target is counted while the command runs
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

fn number(text: &str) -> Result<u64, &'static str> {
    text.trim().parse().map_err(|_| "expected a whole number")
}

fn positive_number(text: &str) -> Result<u64, &'static str> {
    Some(number(text)?).filter(|&number| number > 0).ok_or("the least is 1")
}

fn separator(text: &str) -> Result<String, String> {
    match text {
        "\\t" => Ok("\t".into()),
        _ if text.is_empty() || text.contains(['"', '\n', '\r']) => {
            Err("a separator cannot be empty, or hold a quote or a line break".into())
        }
        // `-x ./prog` and `-x sleep 1` have lost their separator, and would run something else.
        _ if text.contains(|c: char| c.is_alphanumeric()) => {
            Err("a separator cannot hold letters or digits; write -x, for commas".into())
        }
        _ => Ok(text.into()),
    }
}
