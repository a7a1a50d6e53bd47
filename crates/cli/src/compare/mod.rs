//! `pmuon compare`.

mod commands;
mod flags;
mod gate;
mod outcome;
mod pace;
mod plan;
mod remarks;
mod render;
mod runner;
mod saved;
mod series;
mod statistics;
mod tolerance;

pub use flags::Flags;
use pmuon::table::quoted;
use pmuon::{Interrupts, Machine, Status};

use self::gate::Outcome;
use self::outcome::{Comparison, Evidence, Setting, Subject};
use self::pace::{Pace, Stop};
use self::plan::Plan;
use self::runner::Runner;
use self::saved::Saved;
use self::series::{Reading, Series, explain};
use self::statistics::{FINAL_RISK, LEAST_RUNS};
use crate::failure::{Failure, Result};
use crate::output::{Output, Stream};
use crate::supervisor::INTERRUPTED;
use crate::text::{DOUBTFUL, say};

/// Gives the exit status.
pub fn run(flags: Flags) -> Result<u8> {
    check_combination(&flags)?;
    let (commands, shell) = commands::from_flags(&flags)?;
    let machine = Machine::host();
    pmuon::raise_descriptor_limit();
    let plan = Plan::new(&flags, &machine)?;
    let open_saved = |path| Saved::open(path, flags.output.as_deref(), &commands, &plan);
    let saved = flags.baseline.as_deref().map(open_saved).transpose()?;
    let mut output = Output::open_whole(flags.output.as_deref(), Stream::Out)?;
    let interrupts = Interrupts::catch()?;
    let mut runner = Runner::new(&flags, &interrupts, plan.passes.len(), shell.is_some())?;
    let mut evidence = Evidence {
        plan: &plan,
        commands: &commands,
        saved: saved.as_ref(),
        series: vec![vec![Series::default(); plan.quantities.len()]; commands.len()],
        precision: flags.precision,
    };
    let ended = gather_evidence(&flags, &mut runner, &mut evidence);
    let (by_ctrl_c, has_unread_input) = (runner.by_ctrl_c, runner.has_unread_input());
    runner.close();
    let (rounds, stop, risk) = ended?;

    let mut verdict = Ok(());
    if rounds == 0 {
        Failure::Refused("interrupted before the first round was measured".into()).print();
    } else {
        let (subjects, setting) = (evidence.judge(risk), Setting::new(&machine, shell));
        let mut comparison = Comparison {
            subjects,
            setting,
            rounds,
            stop,
            precision: flags.precision,
            notes: plan.notes.clone(),
        };
        let mut notes = remarks::on_rows(&comparison);
        notes.extend(saved.iter().flat_map(|saved| remarks::on_saved(saved, &comparison.setting)));
        notes.extend(has_unread_input.then(|| {
            "standard input is a pipe, which no command was given; a file is given to every run".into()
        }));
        comparison.notes.extend(notes);
        output.write(&render::render(&comparison, &flags, output.palette()));
        verdict = enforce(&comparison.subjects, flags.strict);
    }
    output.finish()?;
    if by_ctrl_c {
        interrupts.die_of_ctrl_c();
    }
    if stop == Stop::Interrupted { Ok(INTERRUPTED) } else { verdict.map(|()| 0) }
}

fn check_combination(flags: &Flags) -> Result<()> {
    let has_gates = !flags.fail_above.is_empty() || !flags.fail_below.is_empty();
    if has_gates && flags.commands.len() == 1 && flags.baseline.is_none() {
        let fix = "give a second command, or --baseline FILE";
        return Err(Failure::Usage(format!("a gate needs something to compare with\n  fix: {fix}")));
    }
    if has_gates && flags.repeat.is_some_and(|rounds| rounds < LEAST_RUNS) {
        return Err(Failure::Usage(format!("a gate needs an interval, which takes -r {LEAST_RUNS} or more")));
    }
    Ok(())
}

/// Gives the number of rounds, why they ended, and the risk that this leaves for the intervals.
fn gather_evidence(
    flags: &Flags,
    runner: &mut Runner<'_>,
    evidence: &mut Evidence<'_>,
) -> Result<(u64, Stop, f64)> {
    let mut pace = Pace::new(flags, evidence.commands.len());
    for _ in 0..flags.warmup {
        if round(runner, evidence, &mut pace)?.is_none() {
            return Ok((0, Stop::Interrupted, FINAL_RISK));
        }
    }
    pace.end_warm_up();
    while let Some(readings) = round(runner, evidence, &mut pace)? {
        for (series, reading) in evidence.series.iter_mut().flatten().zip(readings.into_iter().flatten()) {
            series.add(reading);
        }
        pace.rounds += 1;
        if let Some(stop) = pace.limit_reached() {
            return Ok((pace.rounds, stop, FINAL_RISK));
        }
        if let Some(risk) = pace.look().filter(|&risk| evidence.is_settled(&evidence.judge(risk), risk)) {
            return Ok((pace.rounds, Stop::Settled, risk));
        }
    }
    Ok((pace.rounds, Stop::Interrupted, FINAL_RISK))
}

/// Runs every command once for each pass. `None` if interrupted.
fn round(
    runner: &mut Runner<'_>,
    evidence: &Evidence<'_>,
    pace: &mut Pace,
) -> Result<Option<Vec<Vec<Reading>>>> {
    let Evidence { plan, commands, .. } = evidence;
    let mut runs = Vec::from_iter(commands.iter().map(|_| Vec::new()));
    let order = pace.next_order();
    for index in 0..plan.passes.len().max(1) {
        let pass = plan.passes.get(index).map(|(events, _)| (index, events));
        for &command in &order {
            let Some(run) = runner.measure(&commands[command], pass, &mut || pace.show())? else {
                return Ok(None);
            };
            runs[command].push(run);
        }
    }
    let readings = Vec::from_iter(runs.iter().map(|runs| series::read(plan, runs)));
    // More rounds would not help a gate whose event is refused.
    for (quantity, reading) in readings.iter().flat_map(|readings| plan.quantities.iter().zip(readings)) {
        if !quantity.gates.is_empty() && matches!(reading.status, Status::Unsupported | Status::Denied) {
            let why = explain(reading.reason.as_deref(), reading.fix.as_deref());
            return Err(Failure::Refused(format!("cannot gate `{}`: {why}", quantity.name)));
        }
    }
    Ok(Some(readings))
}

/// Fails if a gate did. One that is undecided is reported here too, as the result may be in a file.
fn enforce(subjects: &[Subject], is_strict: bool) -> Result<()> {
    let mut failures = remarks::on_gates(subjects, &[Outcome::Failed, Outcome::Unmeasured]);
    let undecided = remarks::on_gates(subjects, &[Outcome::Undecided]);
    if is_strict {
        failures.extend(undecided);
        let rows = subjects.iter().filter(|subject| !subject.is_saved).flat_map(|subject| &subject.rows);
        let mut missing = Vec::from_iter(
            rows.filter(|row| row.figures.summary.runs == 0).map(|row| &row.figures.event[..]),
        );
        missing.sort_unstable();
        failures.extend((!missing.is_empty()).then(|| format!("there is no value for {}", quoted(missing))));
    } else {
        undecided.iter().for_each(|warning| say(DOUBTFUL, "warning:", warning));
    }
    if failures.is_empty() { Ok(()) } else { Err(Failure::Refused(failures.join("\nerror: "))) }
}
