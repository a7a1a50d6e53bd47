//! `pmuon list`.

use std::fmt::{self, Write};
use std::sync::Arc;

use clap::Args;
use pmuon::query::{self, Item, Listing};

use crate::answer::{Answer, Destination};
use crate::failure::Result;
use crate::text::{DOUBTFUL, FAINT, PLAIN, Palette, STRONG, printable};
use crate::which_machine::WhichMachine;

/// Longer names push their descriptions aside, and not everyone else's.
const WIDEST_NAME: usize = 44;

#[derive(Args)]
pub struct Flags {
    /// Show the events whose name, description, kind or PMU has all of these. `*` and `?` match within names
    words: Vec<String>,
    /// Also show what cannot be counted here, libpfm's names, and tracepoints
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    machine: WhichMachine,
    #[command(flatten)]
    destination: Destination,
}

pub fn run(flags: Flags) -> Result<()> {
    flags.destination.deliver(&query::list(&flags.words, flags.all, &flags.machine.subject())?)
}

impl Answer for Listing {
    fn render(&self, palette: Palette, text: &mut String) -> fmt::Result {
        let mut hidden: Vec<(&str, usize)> = Vec::new();
        for section in [&self.events, &self.metrics]
            .into_iter()
            .flat_map(|items| items.chunk_by(|a, b| (a.kind, &a.pmu) == (b.kind, &b.pmu)))
        {
            let mut shown: Vec<&Item> = Vec::with_capacity(section.len());
            for item in section {
                match item.reason.as_deref().filter(|_| !self.is_wide) {
                    None => shown.push(item),
                    Some(reason) => match hidden.iter_mut().find(|(known, _)| *known == reason) {
                        Some((_, count)) => *count += 1,
                        None => hidden.push((reason, 1)),
                    },
                }
            }
            render_section(&shown, palette, text)?;
        }
        let note = palette.paint(DOUBTFUL, "note:");
        for (reason, count) in &hidden {
            writeln!(text, "{note} {count} more cannot be counted here: {}", printable(reason))?;
        }
        self.notes.iter().try_for_each(|remark| writeln!(text, "{note} {}", printable(remark)))
    }
}

fn render_section(items: &[&Item], palette: Palette, text: &mut String) -> fmt::Result {
    let Some(first) = items.first() else { return Ok(()) };
    let title = match (first.kind, &first.pmu) {
        ("metric", _) => "Metrics, for -M".to_owned(),
        ("tracepoint", _) => "Tracepoints".to_owned(),
        ("vendor", Some(pmu)) => format!("The vendor's events on {pmu}"),
        ("libpfm", Some(pmu)) => format!("libpfm's names on {pmu}"),
        (_, Some(pmu)) => format!("The kernel's names on {pmu}"),
        (kind, None) => format!("{}{} events", kind[..1].to_uppercase(), &kind[1..]),
    };
    let shared_reason =
        first.reason.as_ref().filter(|_| items.iter().all(|item| item.reason == first.reason));
    let excuse = |reason: &Arc<str>| palette.paint(DOUBTFUL, format!(" (not here: {})", printable(reason)));
    write!(text, "{}", palette.paint(STRONG, printable(&title)))?;
    shared_reason.iter().try_for_each(|reason| write!(text, "{}", excuse(reason)))?;
    writeln!(text)?;
    let width =
        items.iter().map(|item| item.name.len()).filter(|&length| length <= WIDEST_NAME).max().unwrap_or(0);
    for item in items {
        let (name, description) = (printable(&item.name), printable(&item.description));
        let gap = if description.is_empty() { 0 } else { 2 + width.saturating_sub(name.len()) };
        let style = if item.deprecated || item.reason.is_some() { FAINT } else { PLAIN };
        write!(
            text,
            "  {}{:gap$}{}{}",
            palette.paint(style, name),
            "",
            palette.paint(FAINT, description),
            if item.deprecated { " (deprecated)" } else { "" }
        )?;
        item.reason
            .iter()
            .filter(|_| shared_reason.is_none())
            .try_for_each(|reason| write!(text, "{}", excuse(reason)))?;
        writeln!(text)?;
    }
    writeln!(text)
}
