//! `pmuon plan`.

use std::fmt::{self, Write};

use clap::{ArgGroup, Args};
use pmuon::query::{self, Placed, Plan, PmuSize};

use crate::answer::{Answer, Destination};
use crate::failure::Result;
use crate::text::{DOUBTFUL, FAINT, Palette, STRONG, printable};
use crate::which_machine::WhichMachine;

#[derive(Args)]
#[command(group(ArgGroup::new("what").args(["events", "lists", "metrics"]).multiple(true).required(true)))]
pub struct Flags {
    /// Events to plan (repeatable)
    #[arg(short, long = "event", value_name = "LIST")]
    events: Vec<String>,
    /// The same as -e
    #[arg(value_name = "LIST")]
    lists: Vec<String>,
    /// Metrics whose inputs to plan (repeatable)
    #[arg(short = 'M', long, value_name = "LIST")]
    metrics: Vec<String>,
    #[command(flatten)]
    machine: WhichMachine,
    #[command(flatten)]
    destination: Destination,
}

pub fn run(flags: Flags) -> Result<()> {
    let lists = [flags.events, flags.lists].concat();
    flags.destination.deliver(&query::plan(&lists, &flags.metrics, &flags.machine.subject())?)
}

impl Answer for Plan {
    fn render(&self, palette: Palette, text: &mut String) -> fmt::Result {
        for (index, group) in self.groups.iter().enumerate() {
            let title = format!("Group {}, on {}", index + 1, printable(&group[0].pmu));
            writeln!(text, "{}", palette.paint(STRONG, title))?;
            for Placed { event, counter, .. } in group {
                writeln!(text, "  {:8} {event}", palette.paint(FAINT, counter.as_deref().unwrap_or("-")))?;
            }
        }
        writeln!(text)?;
        for PmuSize { name, general, fixed, watchdog, guessed, .. } in &self.pmus {
            let (guess, held) = (
                if *guessed { ", at a guess" } else { "" },
                if *watchdog { "; the NMI watchdog holds one" } else { "" },
            );
            let name = printable(name);
            writeln!(text, "{name} has {general} general and {fixed} fixed counters{guess}{held}.")?;
        }
        match self.passes {
            1 => writeln!(text, "Everything is counted at once."),
            passes => writeln!(
                text,
                "The groups take turns, so counts are estimates. `stat --exact` would run {passes} times."
            ),
        }?;
        self.notes.iter().try_for_each(|note| writeln!(text, "{} {note}", palette.paint(DOUBTFUL, "note:")))
    }
}
