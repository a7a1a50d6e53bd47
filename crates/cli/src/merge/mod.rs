//! `pmuon merge`: the results of a parallel job's ranks, as one.

mod answer;
mod counts;
mod files;
mod flags;
mod in_order;
mod intake;
mod load;
mod notes;
mod origin;
mod recordings;
mod regions;
mod roll;
mod sheet;
mod summary;
mod table;

use pmuon::table::quoted;
use pmuon_profile::replay::Filter;

use self::answer::{Body, Merged, attendance};
pub use self::flags::Flags;
use self::flags::Kind;
use self::intake::Intake;
use self::load::Content;
pub use self::origin::Origin;
use self::roll::Roll;
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::report::{self, Form, Key, Plan};
use crate::text::printable;

pub fn run(flags: Flags) -> Result<()> {
    let (Plan::Samples(form), detail) = flags.report.settle()? else {
        return Err(Failure::Usage(
            "branches and memory are reported for one rank, by `pmuon report`".into(),
        ));
    };
    let Intake { kind, parts, damaged } = intake::read(&flags)?;
    check(&flags, &form, kind)?;
    let output = flags.report.recording.open_output()?;
    form.check(&output)?;
    let (mut roll, parts) = Roll::call(parts, damaged, flags.ranks);
    let (mut runs, mut regions) = (Vec::new(), Vec::new());
    for (rank, part) in parts {
        match part.content {
            Content::Counts(run) => runs.push((rank, run)),
            Content::Regions(run) => regions.push((rank, run)),
            Content::Recording => {}
        }
    }
    if roll.members.is_empty() {
        return verdict(&mut roll);
    }
    let delivery = Delivery { flags: &flags, kind, is_json: matches!(form, Form::Json(_)), output };
    match (kind, &form) {
        (Kind::Counts, _) => delivery.send(counts::merge(runs, &mut roll, &flags)?, &mut roll),
        (Kind::Regions, _) => delivery.send(regions::merge(regions, &roll, &flags)?, &mut roll),
        (_, Form::Text(rows) | Form::Json(rows)) if !flags.combined && rows.columns.graph.is_none() => {
            delivery.send(recordings::merge(&mut roll, &flags, rows, detail)?, &mut roll)
        }
        _ => {
            let mut whole = recordings::combine(&mut roll, &flags, detail)?;
            let profile = &mut whole.profile;
            profile.title = format!("{}, {}", profile.title, attendance(&roll));
            profile.notes = [roll.complaints(), notes::abridge(std::mem::take(&mut profile.notes))].concat();
            report::write_samples(&flags.report, detail, form, whole, delivery.output)
        }
    }?;
    verdict(&mut roll)
}

fn check(flags: &Flags, form: &Form, kind: Kind) -> Result<()> {
    let keys = if let Form::Text(rows) | Form::Json(rows) = form { &rows.keys[..] } else { &[] };
    let needs_samples = flags.combined || flags.report.needs_samples() || matches!(form, Form::Export(_));
    let problem = if needs_samples && kind != Kind::Recordings {
        format!(
            "these are {}, which take only text or JSON, and no flag that --help lists under Recordings",
            kind.name()
        )
    } else if flags.own && kind != Kind::Regions {
        format!("--self is for regions, and these are {}", kind.name())
    } else if keys.iter().any(|key| matches!(key, Key::Thread | Key::Process | Key::Cpu)) {
        "threads, processes and CPUs do not match across ranks\n  fix: use --per-rank, or `pmuon report -i` on one rank".into()
    } else {
        return Ok(());
    };
    Err(Failure::Usage(problem))
}

struct Delivery<'a> {
    flags: &'a Flags,
    kind: Kind,
    is_json: bool,
    output: Output,
}

impl Delivery<'_> {
    fn send(mut self, mut merged: Merged<impl Body>, roll: &mut Roll) -> Result<()> {
        merged.notes.splice(..0, roll.note.map(str::to_owned));
        let complaints = roll.complaints();
        // A terminal gets them as the error.
        let saved = if self.output.is_terminal() { &[] } else { &complaints[..] };
        let text = match self.is_json {
            true => merged.json(self.kind, roll),
            false => merged.text(self.kind, roll, saved, self.flags, self.output.palette()),
        };
        self.output.write(&text);
        self.output.finish()
    }
}

fn verdict(roll: &mut Roll) -> Result<()> {
    match roll.complaints() {
        complaints if complaints.is_empty() => Ok(()),
        complaints => Err(Failure::Refused(complaints.join("\n  "))),
    }
}

/// Tells whether `-e` takes an event. It fails if `-e` names one that no rank has.
fn wanted_events(flags: &Flags, mut known: Vec<&str>) -> Result<impl Fn(&str) -> bool + use<>> {
    let wanted = flags.report.recording.options().filter.events;
    if let Some(absent) = wanted.iter().find(|wanted| !known.iter().any(|name| Filter::picks(wanted, name))) {
        known.sort_unstable();
        let known = quoted(known);
        return Err(Failure::Refused(format!(
            "no rank has the event `{absent}`\n  they have: {}",
            printable(&known)
        )));
    }
    // Case tells some modifiers apart, so a name that is known as it was typed picks no other case.
    let wanted = Vec::from_iter(wanted.into_iter().map(|wanted| (known.contains(&&wanted[..]), wanted)));
    Ok(move |name: &str| {
        let picks = |(is_known, wanted): &(bool, String)| {
            Filter::picks(wanted, name) && (!is_known || name.starts_with(wanted))
        };
        wanted.is_empty() || wanted.iter().any(picks)
    })
}
