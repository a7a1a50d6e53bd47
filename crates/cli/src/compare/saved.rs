//! A saved result, as a baseline.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::path::Path;

use pmuon::table::quoted;
use serde::Deserialize;

use super::commands::Command;
use super::outcome::{Figures, Setting};
use super::plan::Plan;
use super::statistics::LEAST_RUNS;
use crate::failure::{Failure, Result};
use crate::output::is_same_file;
use crate::text::printable;

const MOST_BYTES: u64 = 64 << 20;
const HOW_TO_SAVE: &str = "save one with `pmuon compare --json -o FILE COMMAND`";

/// What any release writes, whatever else it does.
#[derive(Deserialize)]
struct Heading {
    schema: u64,
}

#[derive(Deserialize)]
struct Document {
    results: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    command: String,
    name: Option<String>,
    index: usize,
    /// Whether it came from a baseline in its turn.
    saved: bool,
    #[serde(flatten)]
    figures: Figures,
}

pub struct SavedCommand {
    pub text: String,
    pub name: Option<String>,
    rows: Vec<Figures>,
}

pub struct Saved {
    /// The file's name, in quotes.
    pub place: String,
    pub setting: Setting,
    /// Those that are a baseline here.
    pub commands: Vec<SavedCommand>,
    /// Which of them each of today's commands is compared with.
    pub baselines: Vec<usize>,
}

impl Saved {
    /// `output` is where today's result will go.
    pub fn open(path: &Path, output: Option<&Path>, commands: &[Command], plan: &Plan) -> Result<Self> {
        let place = format!("`{}`", printable(&path.to_string_lossy()));
        let refusal =
            |problem: String| Failure::Refused(format!("cannot use {place} as a baseline: {problem}"));
        let file = File::open(path).map_err(|error| refusal(error.to_string()))?;
        // A result that failed its gate would be the next run's baseline, and that run would pass.
        if output.is_some_and(|output| output.is_file() && is_same_file(output, file.as_fd())) {
            return Err(Failure::Usage(format!(
                "-o would overwrite the baseline, {place}\n  \
                 fix: write to another file, and move it there if the comparison passes"
            )));
        }
        let (setting, results) = read(file).map_err(refusal)?;
        let mut entries: Vec<Entry> = results.into_iter().filter(|entry| !entry.saved).collect();
        entries.sort_by_key(|entry| entry.index);
        let all: Vec<&[Entry]> = entries.chunk_by(|a, b| a.index == b.index).collect();
        let (mut used, mut baselines) = (Vec::new(), Vec::new());
        for command in commands {
            let found = namesake(&all, command).map_err(refusal)?;
            baselines.push(used.iter().position(|&known| known == found).unwrap_or_else(|| {
                used.push(found);
                used.len() - 1
            }));
        }
        let command = |entries: &[Entry]| SavedCommand {
            text: entries[0].command.clone(),
            name: entries[0].name.clone(),
            rows: entries.iter().map(|entry| entry.figures.clone()).collect(),
        };
        let commands: Vec<SavedCommand> = used.into_iter().map(|index| command(all[index])).collect();
        commands.iter().try_for_each(|command| command.check_gated_rows(plan)).map_err(refusal)?;
        Ok(Self { place, setting, commands, baselines })
    }
}

impl SavedCommand {
    pub fn row(&self, name: &str) -> Option<&Figures> {
        self.rows.get(pmuon::events::position_of_name(name, self.rows.iter().map(|row| &row.event[..]))?)
    }

    fn check_gated_rows(&self, plan: &Plan) -> Result<(), String> {
        for name in
            plan.quantities.iter().filter(|quantity| !quantity.gates.is_empty()).map(|gated| &gated.name)
        {
            let valued = self.rows.iter().filter(|row| row.summary.mean.is_some()).map(|row| &row.event[..]);
            match self.row(name).map(|row| row.summary).filter(|summary| summary.mean.is_some()) {
                None => {
                    return Err(format!(
                        "it has no value for `{name}`, only for {}\n  fix: save it again, with -e or -M naming that row",
                        printable(&quoted(valued))
                    ));
                }
                Some(summary) if summary.runs < LEAST_RUNS => {
                    return Err(format!(
                        "it has fewer than {LEAST_RUNS} runs of `{name}`\n  fix: save it again, with -r 10"
                    ));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}

fn read(file: File) -> Result<(Setting, Vec<Entry>), String> {
    let mut bytes = Vec::new();
    let read = file.take(MOST_BYTES + 1).read_to_end(&mut bytes);
    if read.map_err(|error| error.to_string())? as u64 > MOST_BYTES {
        return Err(format!("it is larger than {} MiB", MOST_BYTES >> 20));
    }
    let foreign =
        |problem: String| format!("it is not a result of `pmuon compare` ({problem})\n  fix: {HOW_TO_SAVE}");
    let unreadable = |error: serde_json::Error| foreign(printable(&error.to_string()).into_owned());
    let text = std::str::from_utf8(pmuon::events::without_byte_order_mark(&bytes))
        .map_err(|_| foreign("it is not UTF-8 text".into()))?;
    if let schema @ 2.. = serde_json::from_str::<Heading>(text).map_err(unreadable)?.schema {
        return Err(format!("it has schema {schema}, and this release reads 1\n  fix: use a later pmuon"));
    }
    let Document { results } = serde_json::from_str(text).map_err(unreadable)?;
    for Figures { event, summary, .. } in results.iter().map(|entry| &entry.figures) {
        // A spread that was left out would pass for none.
        if summary.runs > 1 && summary.stddev.is_none_or(|stddev| stddev < 0.0) {
            return Err(foreign(format!("`{}` has no `stddev` of 0 or more", printable(event))));
        }
    }
    Ok((serde_json::from_str(text).map_err(unreadable)?, results))
}

/// The saved command with the name or else the text of `command`, or the only one.
fn namesake(all: &[&[Entry]], command: &Command) -> Result<usize, String> {
    let label = |entries: &&[Entry]| entries[0].name.clone().unwrap_or_else(|| entries[0].command.clone());
    let labels: Vec<String> = all.iter().map(label).collect();
    let by_label = labels.iter().position(|label| label == command.label());
    let by_text = || all.iter().position(|entries| entries[0].command == command.text);
    by_label.or_else(by_text).or((all.len() == 1).then_some(0)).ok_or_else(|| match labels.len() {
        0 => format!("it has no results\n  fix: {HOW_TO_SAVE}"),
        _ => format!(
            "it has several commands, and none is `{}`\n  fix: choose among {} with --name",
            printable(command.label()),
            printable(&quoted(labels.iter().map(String::as_str)))
        ),
    })
}
