//! The command line of `pmuon compare`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::gate::Limits;
use super::tolerance::Tolerance;

const EXAMPLES: &str = "\
Examples:
  pmuon compare './old input' './new input'
  pmuon compare -e instructions,cache-misses -M ipc --budget 60 ./old ./new
  pmuon compare --prepare 'make clean' -r 5 'make -j4' 'make -j8'
  pmuon compare --fail-above instructions=2,peak-memory=10 ./old ./new
  pmuon compare -o main.json ./bench
  pmuon compare --baseline main.json --fail-above instructions=2 ./bench

Exit status: 0; 1 if a command, a gate or pmuon failed; 2 for a usage error; 130 if interrupted.";

#[derive(Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Flags {
    /// Events to compare, beside wall-time and peak-memory (repeatable)
    #[arg(short, long = "event", value_name = "LIST")]
    pub events: Vec<String>,
    /// Metrics to compare, such as ipc,branches,cache (repeatable)
    #[arg(short = 'M', long, value_name = "LIST")]
    pub metrics: Vec<String>,

    /// Run each command N times, however tight or wide the intervals are
    #[arg(short, long, alias = "runs", value_name = "N", value_parser = clap::value_parser!(u64).range(1..), help_heading = "How long")]
    pub repeat: Option<u64>,
    /// Start no round after this time, such as 30, 500ms or 2m [default: 5 s, and at least 5 rounds]
    #[arg(long, value_name = "SECONDS", value_parser = budget, help_heading = "How long")]
    pub budget: Option<Duration>,
    /// Stop once changes are known to within PERCENT, and call a row that stays within it the same
    #[arg(long, value_name = "PERCENT", default_value = "1", value_parser = precision, help_heading = "How long")]
    pub precision: f64,
    /// Run each command N times before measuring
    #[arg(short, long, value_name = "N", default_value = "1", help_heading = "How long")]
    pub warmup: u64,

    /// Run this shell command, unmeasured, before every run
    #[arg(long, value_name = "COMMAND", help_heading = "Running")]
    pub prepare: Option<String>,
    /// Run the commands with `SHELL -c`, or directly for `none` [default: sh, if any of them needs a shell]
    #[arg(long, value_name = "SHELL", help_heading = "Running")]
    pub shell: Option<String>,
    /// The same as --shell none
    #[arg(short = 'N', conflicts_with = "shell", help_heading = "Running")]
    pub no_shell: bool,
    /// Accept these exit codes, or any but those of a program that could not start or was killed
    #[arg(long, value_name = "CODE,...", num_args = 0..=1, require_equals = true, default_missing_value = "", help_heading = "Running")]
    pub ignore_failure: Option<Tolerance>,
    /// Pass the commands' output on to standard error, in place of discarding it
    #[arg(long, help_heading = "Running")]
    pub show_output: bool,

    /// Fail if a row is shown to have grown by more than PERCENT, as in instructions=2 (repeatable)
    #[arg(long, value_name = "EVENT=PERCENT", help_heading = "Gates")]
    pub fail_above: Vec<Limits>,
    /// Fail if a row is shown to have fallen by more than PERCENT, as in ipc=5 (repeatable)
    #[arg(long, value_name = "EVENT=PERCENT", help_heading = "Gates")]
    pub fail_below: Vec<Limits>,
    /// Fail too if a gate is left undecided, or any row has no value
    #[arg(long, help_heading = "Gates")]
    pub strict: bool,
    /// Compare with a result that --json saved, in place of the first command
    #[arg(long, value_name = "FILE", help_heading = "Gates")]
    pub baseline: Option<PathBuf>,

    /// A name for each command in turn (repeatable)
    #[arg(short, long = "name", value_name = "NAME", help_heading = "Output")]
    pub names: Vec<String>,
    /// Print JSON
    #[arg(short, long, help_heading = "Output")]
    pub json: bool,
    /// Print Markdown
    #[arg(long, conflicts_with = "json", help_heading = "Output")]
    pub markdown: bool,
    /// Write to FILE in place of standard output; the endings .json and .md choose the format
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub output: Option<PathBuf>,

    /// The commands, each in quotes with its arguments. The first is the baseline
    #[arg(value_name = "COMMAND", required = true)]
    pub commands: Vec<String>,
}

fn budget(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "ms" => Some(1e-3),
        "" | "s" | "sec" | "seconds" => Some(1.0),
        "m" | "min" | "minutes" => Some(60.0),
        "h" => Some(3600.0),
        _ => None,
    };
    let seconds = number.trim().parse::<f64>().ok().zip(unit).map(|(number, unit)| number * unit);
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero())
        .ok_or_else(|| "expected a time above 0, such as 30, 500ms or 2m".into())
}

/// Takes `2`, `+2.5%` and `-5 %`.
pub fn percent(text: &str) -> Option<f64> {
    let text = text.trim();
    text.strip_suffix('%').unwrap_or(text).trim().parse().ok().filter(|percent: &f64| percent.is_finite())
}

fn precision(text: &str) -> Result<f64, String> {
    percent(text)
        .filter(|&percent| percent > 0.0)
        .ok_or_else(|| "expected a percentage above 0, such as 0.5".into())
}
