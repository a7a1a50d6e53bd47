//! One thread's way into the function and out of it.

use rustix::io::{Errno, Result};

use super::EntryKind;
use super::job::Context;
use super::process::Process;
use crate::count::layout::Layout;
use crate::count::site::Site;
use crate::step::breakpoints::{Breakpoints, EVENT_CODES, SURE_SIGNAL};
use crate::step::cpu::{Registers, STEPS_PAST_BREAKPOINTS};
use crate::step::restart::Restarts;
use crate::sys::ptrace::{Run, Stop, Tracee};

pub(super) struct Thread {
    tracee: Tracee,
    pub pid: u32,
    breakpoints: Breakpoints,
    restarts: Restarts,
    /// They are opened at its first call, and run only during calls.
    counters: Option<Site>,
    call: Option<Call>,
    /// Its parent's call and stack pointer, until its first stop.
    legacy: Option<(Call, u64)>,
    /// An IFUNC's resolver that it is running, and where that returns to.
    resolving: Option<(u64, u64)>,
    /// Whether the dynamic linker had no breakpoint, so that a library may have come unseen.
    is_behind: bool,
    is_fit: bool,
    passes_breakpoint: bool,
    pub last_run: Run,
}

/// An outermost call.
#[derive(Clone, Copy)]
pub(super) struct Call {
    entry: u64,
    returns_to: u64,
    /// The stack pointer after the return. Code that runs with this or a higher one is outside the call.
    stack: u64,
    /// Where an exception is about to land.
    landing: Option<u64>,
    /// Whether a loop in the function leads back to its first instruction, and would stop at every turn.
    loops: bool,
    watches_nested: bool,
    /// Whether it began in the process that this one was forked from.
    is_inherited: bool,
}

pub(super) struct Outcome {
    /// The program's own signal that is to be delivered, or 0.
    pub signal: i32,
    /// Whether the process must be searched again.
    pub has_news: bool,
}

impl Thread {
    pub fn new(tid: u32, pid: u32, is_fit: bool) -> Self {
        let tracee = Tracee(tid);
        Self {
            tracee,
            pid,
            breakpoints: Breakpoints::new(tracee),
            restarts: Restarts::new(tracee),
            counters: None,
            call: None,
            legacy: None,
            resolving: None,
            is_behind: false,
            is_fit,
            passes_breakpoint: false,
            last_run: Run::Freely,
        }
    }

    /// What it passes on to a child that it is starting.
    pub fn legacy(&self) -> Option<(Call, u64)> {
        Some((self.call?, Registers::of(self.tracee)?.stack_pointer()))
    }

    pub fn inherit(&mut self, legacy: Option<(Call, u64)>) {
        self.legacy = legacy;
    }

    /// Accounts for a stop.
    pub fn take(&mut self, stop: Stop, process: &mut Process, context: &mut Context<'_>) -> Outcome {
        let code = || self.tracee.signal_code().unwrap_or(0);
        let signal = match stop {
            Stop::Signal(SURE_SIGNAL) if EVENT_CODES.contains(&code()) => 0,
            Stop::Signal(libc::SIGTRAP) if self.last_run == Run::OneStep && code() == libc::TRAP_TRACE => 0,
            Stop::Signal(signal) => signal,
            _ => 0,
        };
        let mut outcome = Outcome { signal, has_news: false };
        // This waits until the thread has left its CPU, so that its counters have seen the whole stop.
        let Some(mut registers) = Registers::of(self.tracee) else {
            if self.tracee.blocked_signals().is_ok() {
                context.outbox.report.narrow_programs += u64::from(self.is_fit);
                self.retire(context);
            }
            return outcome;
        };
        // Job control would have stopped it without a tracer too.
        context.calls.stops += u64::from(self.call.is_some() && stop != Stop::JobControl);
        let hits = Vec::from_iter(self.breakpoints.take_hits_by_address());
        if !hits.is_empty()
            || stop == Stop::Signal(SURE_SIGNAL) && signal == 0
            || self.last_run == Run::OneStep
        {
            self.passes_breakpoint = registers.passes_breakpoint();
        }
        if matches!(stop, Stop::Signal(_) | Stop::Trap) {
            // On arm64 this does nothing, as only a stop at every system call would keep its argument.
            self.restarts.mend(&mut registers, signal);
        }
        match self.legacy.take() {
            // After `fork` it has the same frames, and will return from the call too.
            Some((call, stack)) if stack == registers.stack_pointer() => {
                self.begin(Call { is_inherited: true, ..call }, context);
            }
            Some(_) => context.calls.offspring += 1,
            None => {}
        }
        for (address, count) in hits {
            // The signal came late, and the thread ran on.
            context.calls.missed += count - u64::from(address == registers.pc());
            if address == registers.pc() {
                outcome.has_news |= self.arrive(&registers, process, context);
            } else if self.call.is_some_and(|call| address == call.returns_to) {
                self.finish(context);
            }
        }
        outcome.has_news |= self.call.is_none() && self.is_behind;
        outcome
    }

    /// Acts on a hit. One address may mean several things. Says whether the process has changed.
    fn arrive(&mut self, registers: &Registers, process: &mut Process, context: &mut Context<'_>) -> bool {
        let (pc, stack) = (registers.pc(), registers.stack_pointer());
        if let Some(call) = &mut self.call {
            let has_landed = call.landing.take_if(|landing| *landing == pc).is_some();
            if (has_landed || pc == call.returns_to) && stack >= call.stack {
                context.calls.missed += u64::from(!has_landed && stack > call.stack);
                self.finish(context);
            }
        }
        let resolved = self.resolving.take_if(|(_, returns_to)| *returns_to == pc);
        process.resolved.extend(resolved.map(|(resolver, _)| (resolver, registers.result())));
        if let Some(entry) = process.entries.iter().find(|entry| entry.address == pc) {
            match (&entry.kind, registers.caller(self.tracee)) {
                (_, None) => context.calls.missed += 1,
                (EntryKind::Resolver(_), Some((returns_to, _))) => self.resolving = Some((pc, returns_to)),
                (kind, Some(caller)) => self.enter(pc, caller, *kind == EntryKind::Part, context),
            }
        }
        if let Some(call) = &mut self.call {
            let [first, second] = registers.arguments();
            if process.survey.unwinders.contains(&pc) {
                call.landing = Some(second);
            } else if process.survey.long_jumps.contains(&pc) {
                match process.stack_after_jump(self.tracee, first) {
                    Some(stack) if stack >= call.stack => self.finish(context),
                    Some(_) => {}
                    None => context.calls.missed += 1,
                }
            }
        }
        let has_started = process.start.take_if(|start| *start == pc).is_some();
        has_started || resolved.is_some() || process.survey.loaders.contains(&pc)
    }

    fn enter(
        &mut self,
        entry: u64,
        (returns_to, stack): (u64, u64),
        is_part: bool,
        context: &mut Context<'_>,
    ) {
        match &mut self.call {
            Some(call) if (entry, returns_to, stack) == (call.entry, call.returns_to, call.stack) => {
                call.loops = true
            }
            // With the same stack and caller, it is a tail call.
            Some(call) if stack < call.stack || (returns_to, stack) == (call.returns_to, call.stack) => {
                context.calls.nested += u64::from(!is_part);
            }
            earlier => {
                // It has left that call by some way that was not watched.
                context.calls.missed += u64::from(earlier.is_some());
                context.calls.outermost += 1;
                let (landing, loops, watches_nested, is_inherited) = (None, false, true, false);
                self.begin(
                    Call { entry, returns_to, stack, landing, loops, watches_nested, is_inherited },
                    context,
                );
            }
        }
    }

    fn begin(&mut self, call: Call, context: &mut Context<'_>) {
        if self.counters.is_none() && self.is_fit {
            match context.opener.open_thread(self.tracee.0) {
                Ok(site) => self.counters = site,
                Err(crate::Error::System { source, .. }) => {
                    return self.fail(Errno::from_io_error(&source).unwrap_or(Errno::IO), context);
                }
                Err(_) => return self.fail(Errno::ACCESS, context),
            }
        }
        match self.counters.as_mut().map(|counters| counters.set_enabled(true)) {
            Some(Ok(())) => self.call = Some(call),
            Some(Err(errno)) => self.fail(errno, context),
            None => {}
        }
    }

    fn finish(&mut self, context: &mut Context<'_>) {
        self.call = None;
        if let Some(Err(errno)) = self.counters.as_mut().map(|counters| counters.set_enabled(false)) {
            self.fail(errno, context);
        }
    }

    /// Sets the breakpoints for what can happen next. If there are too few, those that counts depend on come first.
    pub fn arm(&mut self, process: &Process, context: &mut Context<'_>) {
        if !self.is_fit {
            return;
        }
        let (survey, resolving) = (&process.survey, self.resolving);
        let entries = process.entries.iter().map(|entry| match resolving {
            Some((resolver, returns_to)) if resolver == entry.address => returns_to,
            _ => entry.address,
        });
        let mut wanted = Vec::with_capacity(context.breakpoints);
        match &mut self.call {
            None => wanted.extend(entries.chain(process.start)),
            Some(call) => {
                wanted.push(call.returns_to);
                wanted.extend(call.landing.as_ref().map_or(&survey.unwinders[..], std::slice::from_ref));
                wanted.extend(&survey.long_jumps);
                let entries = entries.filter(|&entry| !(call.loops && entry == call.entry));
                let fits = wanted.len() + entries.clone().count() <= context.breakpoints;
                if call.watches_nested && !(fits && context.watches_nested) {
                    call.watches_nested = false;
                    context.calls.unwatched += 1;
                }
                wanted.extend(entries.filter(|_| call.watches_nested));
            }
        }
        wanted.extend(&survey.loaders);
        let loses_loader = wanted.len() > context.breakpoints && !survey.loaders.is_empty();
        self.is_behind = loses_loader || self.is_behind && self.call.is_some();
        wanted.truncate(context.breakpoints);
        // No code is at 0, or in the kernel's half, where it takes no breakpoint.
        wanted.retain(|&address| address as i64 > 0);
        if let Err(errno) = self.breakpoints.rearrange(&wanted) {
            self.fail(errno, context);
        }
    }

    pub fn resume(&mut self, stop: Stop, signal: i32) {
        self.last_run = match stop {
            Stop::JobControl => Run::WhenContinued,
            _ if STEPS_PAST_BREAKPOINTS && self.passes_breakpoint => Run::OneStep,
            _ => Run::Freely,
        };
        // It fails only if the thread has been killed, of which we hear next.
        let _ = self.tracee.resume(self.last_run, signal);
    }

    pub fn is_in_call(&self) -> bool {
        self.call.is_some()
    }

    /// Adds what it has counted to `sum`.
    pub fn add_counts(&mut self, layout: &Layout, sum: &mut [u64]) -> Result<()> {
        let Some(counters) = &mut self.counters else { return Ok(()) };
        let mut own = vec![0; sum.len()];
        counters.read(&layout.core_pmus, &mut own)?;
        // A group's first word is 0 if it has been evicted, and then that of the sum must be.
        for cell in layout.events.iter().flat_map(|event| &event.cells) {
            if own[cell.header] == 0 || sum[cell.header] == 0 {
                (own[cell.header], sum[cell.header]) = (0, 0);
            }
        }
        sum.iter_mut().zip(own).for_each(|(sum, own)| *sum += own);
        Ok(())
    }

    /// It has exited, or begun another program.
    pub fn end(&mut self, context: &mut Context<'_>) {
        context.calls.unfinished += u64::from(self.call.is_some_and(|call| !call.is_inherited));
        self.retire(context);
    }

    /// Closes its events. Signals that they have sent may still arrive.
    pub fn retire(&mut self, context: &mut Context<'_>) {
        context.calls.missed += u64::from(self.add_counts(context.layout, &mut context.closed).is_err());
        if STEPS_PAST_BREAKPOINTS && self.breakpoints.take_hits() > 0 {
            // The kernel has begun a step of its own.
            self.last_run = Run::OneStep;
        }
        self.breakpoints = Breakpoints::new(self.tracee);
        (self.counters, self.call, self.is_fit, self.is_behind) = (None, None, false, false);
    }

    fn fail(&mut self, errno: Errno, context: &mut Context<'_>) {
        if errno != Errno::SRCH {
            self.retire(context);
            context.calls.missed += 1;
            context.outbox.report.failed_threads += 1;
            context.outbox.report.failure = errno.raw_os_error() as u64;
        }
    }
}
