//! Chooses what to count, and opens it.

use std::process::Command;

use pmuon_events::{CpuSet, EventList, Machine, PmuKind};

use super::accounts::{Accounts, Whose};
use super::counters::Counters;
use super::hotplug::Hotplug;
use super::layout::Layout;
use super::site::{Place, Site};
use crate::open::attr::Mode;
use crate::open::opener::Opener;
use crate::open::passes::confirmed_passes;
use crate::open::resolve::resolve_here;
#[cfg(feature = "step")]
use crate::step::calls::{Function, Traced};
use crate::target::{Scope, attach};
use crate::{Error, Follow, Refusal, Result, Target, Workload};

/// Descriptors beyond the counters: for listing threads, launching and waiting.
const SPARE_DESCRIPTORS: usize = 12;

type OpenOn<'a, T> = Box<dyn FnOnce(u32) -> Result<(Counters, T)> + Send + 'a>;

/// Settings for [`Counters`]. One builder can open any number of them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    events: String,
    machine: Machine,
    follow: Option<Follow>,
    stopped: bool,
    strict: bool,
    /// The part of the list that a pass counts.
    part: Option<Vec<usize>>,
    #[cfg(feature = "step")]
    function: Option<Function>,
}

impl Builder {
    pub(crate) fn new(events: String) -> Self {
        Self {
            events,
            machine: Machine::host(),
            follow: None,
            stopped: false,
            strict: false,
            part: None,
            #[cfg(feature = "step")]
            function: None,
        }
    }

    /// Chooses which new threads and processes are counted too. Each [`Target`] names its default.
    pub fn follow(self, follow: Follow) -> Self {
        Self { follow: Some(follow), ..self }
    }

    /// Leaves the counters stopped until [`Counters::start`].
    pub fn stopped(self) -> Self {
        Self { stopped: true, ..self }
    }

    /// Fails if any event cannot be counted. Otherwise that takes all of them.
    pub fn strict(self) -> Self {
        Self { strict: true, ..self }
    }

    /// Counts each thread only while it runs `function`. It takes the Cargo feature `step`.
    #[cfg(feature = "step")]
    pub fn inside(self, function: Function) -> Self {
        Self { function: Some(function), ..self }
    }

    /// Uses a description of the running system that the caller already has.
    pub fn machine(self, machine: Machine) -> Self {
        Self { machine, ..self }
    }

    /// Splits the events into the fewest sets that can be counted with no multiplexing, for work that
    /// can be repeated. Each comes with its events' positions in the whole list.
    ///
    /// ```
    /// for (builder, _) in pmuon::Counters::builder("task-clock,page-faults").passes()? {
    ///     let (mut counters, mut workload) = builder.spawn(std::process::Command::new("true"))?;
    ///     workload.wait()?;
    ///     println!("{}", counters.read()?);
    /// }
    /// # Ok::<(), pmuon::Error>(())
    /// ```
    pub fn passes(&self) -> Result<Vec<(Self, Vec<usize>)>> {
        let passes =
            confirmed_passes(&resolve_here(&self.events, &self.machine)?, &self.machine, self.strict)?;
        // A list that is not split fails as a whole list does.
        let is_split = passes.len() > 1;
        Ok(passes
            .into_iter()
            .map(|pass| (Self { part: is_split.then(|| pass.clone()), ..self.clone() }, pass))
            .collect())
    }

    /// Opens the counters on `target` and starts them.
    pub fn open(&self, target: Target) -> Result<Counters> {
        let list = self.resolve()?;
        let follow = self.follow.unwrap_or(target.default_follow());
        #[cfg(feature = "step")]
        if let Some(function) = &self.function {
            let orders = Traced::orders_for(&target, &self.machine)?;
            let mut counters = self.start_tracer(function, list, follow)?;
            counters.traced().attach(orders)?;
            return if self.stopped { Ok(counters) } else { counters.start().map(|()| counters) };
        }
        let scope = target.scope(&self.machine)?;
        let follow = if matches!(scope, Scope::Cpus(..)) { Follow::Nothing } else { follow };
        let mut opener = Opener::new(&list, &self.machine, Mode { follow, start_on_exec: false });
        let wanted = descriptors_wanted(&opener, &scope)?;
        let accounts = match (&target, follow, &scope) {
            (Target::ThisThread, Follow::Nothing, _) => Accounts::of_this(Whose::Thread),
            (Target::ThisProcess, Follow::Threads, _) => Accounts::of_this(Whose::Process),
            (Target::ThisThread | Target::ThisProcess, ..) | (.., Scope::Cpus(..)) => Accounts::None,
            (.., Scope::Threads(ids) | Scope::Processes(ids)) => {
                Accounts::of_running(ids).map_err(|errno| {
                    Error::while_trying_to("open a counter")(errno).needing_descriptors(wanted)
                })?
            }
        };
        let sites = open_sites(&mut opener, &scope).map_err(|error| error.needing_descriptors(wanted))?;
        let mut counters = self.assemble(&opener, sites, accounts)?;
        if matches!(target, Target::ThisThread | Target::ThisProcess) && follow == Follow::Nothing {
            counters.keep_from_forks();
        }
        if !self.stopped {
            counters.start()?;
        }
        Ok(counters)
    }

    /// Starts `command` and counts it from its `exec`, with its children unless told otherwise.
    /// If the counters cannot be opened, the command does not run.
    ///
    /// ```
    /// let (mut counters, mut workload) = pmuon::Counters::builder("page-faults").spawn(std::process::Command::new("true"))?;
    /// workload.wait()?;
    /// assert!(counters.read()?.value("page-faults") > Some(0));
    /// # Ok::<(), pmuon::Error>(())
    /// ```
    pub fn spawn(&self, command: Command) -> Result<(Counters, Workload)> {
        self.spawn_with(command, |_, _| Ok(())).map(|((counters, ()), workload)| (counters, workload))
    }

    /// The same, and calls `prepare` with the counters and the command's id while the command is held
    /// short of its `exec`. It runs on another thread. If it fails, the command does not run.
    pub fn spawn_with<T: Send>(
        &self,
        command: Command,
        prepare: impl FnOnce(&Counters, u32) -> Result<T> + Send,
    ) -> Result<((Counters, T), Workload)> {
        #[cfg(feature = "step")]
        if let Some(function) = &self.function {
            let mut counters =
                self.start_tracer(function, self.resolve()?, self.follow.unwrap_or(Follow::Children))?;
            if !self.stopped {
                counters.start()?;
            }
            let mut command = command;
            counters.traced().admit(&mut command);
            return Workload::spawn_gated(command, |pid| {
                counters.traced().adopt_command(pid)?;
                prepare(&counters, pid).map(|prepared| (counters, prepared))
            });
        }
        self.count_launch(|open_on| Workload::spawn_gated(command, open_on), prepare)
    }

    /// Has `launch` start a command, and call its argument with the id while the command is held.
    pub(crate) fn count_launch<T: Send>(
        &self,
        launch: impl FnOnce(OpenOn<'_, T>) -> Result<((Counters, T), Workload)>,
        prepare: impl FnOnce(&Counters, u32) -> Result<T> + Send,
    ) -> Result<((Counters, T), Workload)> {
        let list = self.resolve()?;
        let follow = self.follow.unwrap_or(Follow::Children);
        let covers_all = follow == Follow::Children && !self.stopped;
        // Inherited counters run even while they are stopped.
        let start_on_exec = !self.stopped || follow != Follow::Nothing;
        let mut opener = Opener::new(&list, &self.machine, Mode { follow, start_on_exec });
        let wanted = descriptors_wanted(&opener, &Scope::Threads(vec![0]))?;
        let open_on = |pid| {
            let sites = open_sites(&mut opener, &Scope::Threads(vec![pid]))?;
            let accounts = match Accounts::of_command(pid, &opener, covers_all) {
                Ok(accounts) => accounts,
                Err(rustix::io::Errno::SRCH) => return Err(Error::NoSuchTask(pid)),
                // Whatever forbids this has forbidden the events too, and they will say why.
                Err(_) if sites.iter().all(|site| site.groups.is_empty()) => Accounts::None,
                Err(errno) => return Err(Error::while_trying_to("open a counter")(errno)),
            };
            let mut counters = self.assemble(&opener, sites, accounts)?;
            let prepared = prepare(&counters, pid)?;
            if !self.stopped {
                counters.start_at_exec()?;
            }
            Ok((counters, prepared))
        };
        let ((mut counters, prepared), workload) =
            launch(Box::new(open_on)).map_err(|error| error.needing_descriptors(wanted))?;
        if covers_all {
            counters.audit_by(workload.ending());
        }
        Ok(((counters, prepared), workload))
    }

    #[cfg(feature = "step")]
    fn start_tracer(&self, function: &Function, list: EventList, follow: Follow) -> Result<Counters> {
        Traced::start(function, list, &self.machine, follow, |layout| self.check(layout))
    }

    fn resolve(&self) -> Result<EventList> {
        let list = resolve_here(&self.events, &self.machine)?;
        Ok(match &self.part {
            Some(part) => list.subset(part),
            None => list,
        })
    }

    fn assemble(
        &self,
        opener: &Opener<'_>,
        mut sites: Vec<Site>,
        mut accounts: Accounts,
    ) -> Result<Counters> {
        sites.sort_unstable_by_key(|site| site.place);
        let layout = Layout::new(opener, &sites, accounts.stand_in());
        self.check(&layout)?;
        if !matches!(accounts, Accounts::Others { .. })
            && !layout.events.iter().any(|event| layout.uses_stand_in(event))
        {
            accounts = Accounts::None;
        }
        Ok(Counters::new(layout, sites, accounts, opener.mode().follow != Follow::Nothing))
    }

    /// Fails if too much was refused.
    fn check(&self, layout: &Layout) -> Result<()> {
        let refused = layout.events.iter().filter(|event| !layout.uses_stand_in(event));
        let refusals: Vec<Refusal> = refused
            .filter_map(|event| {
                Some(Refusal { cause: event.refusal.clone()?, event: event.event.name.clone() })
            })
            .collect();
        let is_hopeless = refusals.len() == layout.events.len() && self.part.is_none();
        if is_hopeless || (self.strict && !refusals.is_empty()) {
            return Err(Error::CannotCount(refusals));
        }
        Ok(())
    }
}

pub(crate) fn open_sites(opener: &mut Opener<'_>, scope: &Scope) -> Result<Vec<Site>> {
    let mut sites = match scope {
        Scope::Threads(tids) => tids
            .iter()
            .map(|&tid| opener.open_thread(tid)?.ok_or(Error::NoSuchTask(tid)))
            .collect::<Result<_>>()?,
        Scope::Processes(pids) => attach(opener, pids)?,
        Scope::Cpus(cpus, cgroup) => {
            cpus.iter().map(|cpu| Hotplug::open_site(opener, cpu, cgroup.as_ref())).collect::<Result<_>>()?
        }
    };
    for cpu in package_cpus(opener, scope).iter() {
        sites.push(opener.open_cpu(Place::Package(cpu), None)?);
    }
    Ok(sites)
}

/// The CPUs through which the list's uncore events are read.
fn package_cpus(opener: &Opener<'_>, scope: &Scope) -> CpuSet {
    let uncore = opener
        .blueprints
        .iter()
        .map(|blueprint| &blueprint.group)
        .filter(|group| group.kind == PmuKind::Uncore);
    let cpus = uncore.filter_map(|group| group.pmu.as_ref()?.cpus()).flat_map(CpuSet::iter);
    cpus.filter(|&cpu| !matches!(scope, Scope::Cpus(chosen, _) if !chosen.contains(cpu))).collect()
}

/// How many descriptors opening will take. It also makes room for them in one step, because a
/// threaded process waits milliseconds each time that its descriptor table grows.
pub(crate) fn descriptors_wanted(opener: &Opener<'_>, scope: &Scope) -> Result<usize> {
    let on = |place| opener.descriptors_per_site(place);
    let on_target = match scope {
        Scope::Cpus(cpus, cgroup) => {
            let extra = Hotplug::DESCRIPTORS + usize::from(cgroup.is_some() && opener.times_cgroups());
            cpus.iter().map(|cpu| on(Place::Cpu(cpu)) + extra).sum()
        }
        Scope::Threads(tids) => tids.len() * on(Place::Thread(0)),
        Scope::Processes(pids) => pids.len() + crate::target::count_threads(pids)? * on(Place::Thread(0)),
    };
    let wanted = SPARE_DESCRIPTORS
        + on_target
        + package_cpus(opener, scope).iter().map(|cpu| on(Place::Package(cpu))).sum::<usize>();
    if wanted > 48 {
        let _ = rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), wanted.try_into().unwrap_or(i32::MAX));
    }
    Ok(wanted)
}
