//! What would be asked of machines that are only described, and what they refuse.
//! `tools/compare` checks the usual requests against perf.

use std::fs;

use pmuon::record::{Attributes, Fields};
use pmuon::sample::{Accesses, BranchFilter, Rate, Role, SamplerBuilder, Sieve, Trace};
use pmuon::{Counters, Follow, Levels, Machine, Sampler, Target};
use pmuon_testkit::{Script, require};
use tempfile::TempDir;

use crate::common::assert_says;
use crate::support::*;

const X86: &str = "cpu/type 4; cpu/format/event config:0-7; cpu/format/umask config:8-15";
const IBS: &str = "ibs_op/type 11; ibs_op/format/swfilt config2:0; ibs_fetch/type 12";
const SPE: &str = "arm_spe_0/type 9; arm_spe_0/cpumask 0; arm_spe_0/caps/min_interval 256
    arm_spe_0/format/ts_enable config:0; arm_spe_0/format/pa_enable config:1
    arm_spe_0/format/load_filter config:33; arm_spe_0/format/store_filter config:34
    arm_spe_0/format/min_latency config2:0-11";

struct Described(TempDir);

impl Described {
    /// Each of `files` is a path under the PMUs' directory and its content. A later one replaces an earlier.
    fn new(cpu_id: &str, files: &[&str]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, content: &str| {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), content).unwrap();
        };
        write("cpu-id", cpu_id);
        for file in ["software/type 1"].iter().chain(files).flat_map(|files| files.split([';', '\n'])) {
            let (path, content) = file.trim().split_once(' ').unwrap();
            write(&format!("sys/bus/event_source/devices/{path}"), content);
        }
        Self(root)
    }

    fn intel(driver: &str) -> Self {
        let caps = format!("cpu/caps/pmu_name {driver}; cpu/caps/branches 16; cpu/caps/max_precise 2");
        let loads = "cpu/format/ldlat config1:0-15; cpu/events/mem-loads event=0xcd,umask=1,ldlat=3";
        Self::new("GenuineIntel-6-2A-7", &[X86, &caps, loads, "intel_bts/type 8; intel_pt/type 9"])
    }

    fn zen3() -> Self {
        Self::new(
            "AuthenticAMD-25-1-1",
            &[X86, IBS, "cpu/caps/branches 16; cpu/events/branch-brs event=0xc4"],
        )
    }

    fn zen5() -> Self {
        let threshold = "ibs_op/caps/ldlat 1; ibs_op/format/ldlat config1:0-11";
        Self::new("AuthenticAMD-26-2-1", &[X86, IBS, threshold, "cpu/caps/branches 16"])
    }

    fn arm(more: &[&str]) -> Self {
        Self::new("0x00000000410fd840", &[&["armv8_pmuv3_0/type 8; armv8_pmuv3_0/cpus 0"], more].concat())
    }

    fn power(generation: u32) -> Self {
        let name = format!("cpu/type 4; cpu/format/event config:0-49; cpu/caps/pmu_name POWER{generation}");
        let events = match generation {
            8 => "cpu/events/mem_access event=0x10401e0",
            _ => "cpu/events/mem-loads event=0x34340401e0; cpu/events/mem-stores event=0x343c0401e0",
        };
        Self::new("0x004e1202", &[&name, events])
    }

    fn with(&self, builder: SamplerBuilder) -> SamplerBuilder {
        builder.machine(Machine::from_root(self.0.path()))
    }

    /// The first event's attributes and sieve, and the notes.
    #[track_caller]
    fn first(&self, builder: SamplerBuilder) -> (Attributes, Option<Sieve>, String) {
        let preview = self.with(builder).preview().unwrap();
        (*preview.events[0].format.attributes(), preview.events[0].sieve, preview.notes.join("\n"))
    }

    #[track_caller]
    fn refuses(&self, builder: SamplerBuilder, why: &str) {
        assert_says(self.with(builder).preview().unwrap_err(), &[why, "fix: "]);
    }
}

fn branches(events: &str, filter: &str) -> SamplerBuilder {
    Sampler::builder(events).branches(filter.parse().unwrap())
}

#[test]
fn each_kind_of_branch_hardware_explains_its_limits() {
    let (haswell, zen3, zen5) = (Described::intel("haswell"), Described::zen3(), Described::zen5());
    let (brbe, power9, power10) =
        (Described::arm(&["armv8_pmuv3_0/caps/branches 32"]), Described::power(9), Described::power(10));
    for (machine, events, filter, why) in [
        (&haswell, "cycles,page-faults", "any", "not to `page-faults`"),
        (&haswell, "cycles", "stack,cond", "either a call stack or the last branches"),
        (&haswell, "cycles", "mispred,no_flags", "that `no_flags` lacks"),
        (&haswell, "cycles", "counter", "lacks the filter `counter`"),
        (&Described::intel("sandybridge"), "cycles", "stack", "from Haswell on"),
        (&Described::intel("core2"), "cycles", "pred", "no prediction data"),
        (&Described::new("GenuineIntel-6-8F-8", &[X86]), "cycles", "any", "--branch-source step"),
        (&zen3, "cycles", "any", "sample `branch-brs`"),
        (&zen3, "branch-brs", "cond", "AMD BRS lacks the filter `cond`"),
        (&zen3, "branch-brs", "mispred", "AMD BRS has no prediction data"),
        (&zen3, "branch-brs/freq=99/", "any", "needs a fixed period"),
        (&zen5, "cycles", "in_tx", "AMD LBR lacks the filter `in_tx`"),
        (&zen5, "cycles", "stack", "record -g"),
        (&zen5, "ibs_op//", "any", "not to `ibs_op//`"),
        (&Described::arm(&[]), "cycles", "any", "no BRBE"),
        (&brbe, "cycles", "abort_tx", "Arm BRBE lacks"),
        (&brbe, "cycles:G", "any", "nothing in guests"),
        (&Described::power(7), "cycles", "any", "no BHRB"),
        (&power9, "cycles", "cond", "choose among any,any_call,u"),
        (&power10, "cycles", "cond,any_call", "one kind of branch at a time"),
        (&power10, "cycles:k", "any,u", "privilege levels of its event"),
        (&haswell, "intel_bts//", "any", "none of the events"),
    ] {
        machine.refuses(branches(events, filter), why);
    }
    for (machine, events, filter) in [
        (&haswell, "cycles,page-faults/branch_type=no/", "any,mispred"),
        (&zen5, "instructions", "cond,pred"),
        (&brbe, "cycles", "ind_jmp,call,mispred"),
        (&power10, "cycles:u", "cond,u,mispred"),
    ] {
        assert_eq!(
            machine.first(branches(events, filter)).0.branch_filter,
            filter.parse::<BranchFilter>().unwrap().bits()
        );
    }
    assert!(power10.first(branches("cycles", "u")).0.excluded.kernel);
    let (attributes, _, notes) = zen3.first(branches("branch-brs", "any").period(16));
    assert!(attributes.rate == 17 && notes.contains("not at period 16"), "{notes}");
}

#[test]
fn a_filter_by_transaction_gets_what_intels_driver_needs_to_apply_it() {
    let haswell = Described::intel("haswell");
    for (asked, given) in [
        ("in_tx", "any,in_tx,save_type"),
        ("any,no_tx", "any,no_tx,save_type"),
        ("in_tx,no_tx", "any,in_tx,no_tx"),
        ("cond,no_tx", "cond,no_tx"),
    ] {
        let filter = haswell.first(branches("cycles", asked)).0.branch_filter;
        assert_eq!(BranchFilter::from_bits(filter).to_string(), given);
    }
}

#[test]
fn branch_counters_belong_to_the_whole_group() {
    let files = "cpu/caps/pmu_name sierraforest; cpu/caps/branches 32; cpu/caps/branch_counter_nr 4";
    let machine = Described::new("GenuineIntel-6-AF-3", &[X86, files]);
    for (events, filter, given) in [
        ("{branches,branch-misses,page-faults}:S", "counter", ["any,counter", "counter", ""]),
        (
            "{cycles,branches/branch_type=counter/},instructions",
            "cond",
            ["cond,counter", "any,counter", "cond"],
        ),
    ] {
        let events = machine.with(branches(events, filter)).preview().unwrap().events;
        let filters = events.iter().map(|it| BranchFilter::from_bits(it.format.attributes().branch_filter));
        assert_eq!(Vec::from_iter(filters.map(|filter| filter.to_string())), given);
    }
}

#[test]
fn the_largest_stack_copy_leaves_room_for_the_interrupt_registers() {
    let (machine, builder) = (Described::intel("haswell"), Sampler::builder("cycles").stack_copy(65_528));
    assert_eq!(machine.first(builder.clone()).0.stack_copy, 65_528);
    let (attributes, _, notes) = machine.first(builder.interrupt_registers(0xff));
    assert!(attributes.stack_copy == 53_248 && notes.contains("cut at 53248"), "{notes}");
}

#[test]
fn a_complete_trace_takes_intels_bts() {
    let intel = Described::intel("haswell");
    for builder in [Sampler::branch_trace(), Sampler::builder("cpu/event=0xc4/").period(1)] {
        let (attributes, ..) = intel.first(builder);
        assert!(attributes.fields.contains(Fields::ADDR) && attributes.excluded.kernel);
        assert_eq!((attributes.rate, attributes.is_frequency, attributes.precision), (1, false, 0));
    }
    intel.refuses(Sampler::builder("branches:k").period(1), "at user level alone");
    Described::zen5().refuses(Sampler::branch_trace(), "--branch-source step");

    assert!(intel.first(Sampler::builder("intel_bts//")).2.contains("cannot follow new threads"));
    intel.refuses(Sampler::builder("intel_bts//").follow(Follow::Threads), "Follow::Nothing");
    intel.refuses(Sampler::builder("intel_bts//,intel_bts//u"), "one trace");
    intel.refuses(Sampler::builder("intel_pt//"), "instruction trace");
}

#[test]
fn precision_is_the_best_that_means_something() {
    let addresses = || Sampler::builder("cycles").data_addresses();
    for (machine, level) in
        [(Described::intel("haswell"), 2), (Described::zen5(), 2), (Described::arm(&[]), 0)]
    {
        for builder in [Sampler::builder("cycles:P"), addresses()] {
            let (attributes, _, notes) = machine.first(builder);
            assert_eq!((attributes.precision, notes.contains("skid")), (level, level == 0));
        }
        assert_eq!(machine.first(Sampler::builder("cycles")).0.precision, 0);
    }
}

fn sapphire_rapids() -> Described {
    let files = "cpu/caps/max_precise 3; cpu/format/ldlat config1:0-15
        cpu/events/mem-loads event=0xcd,umask=0x1,ldlat=3; cpu/events/mem-stores event=0xcd,umask=0x2
        cpu/events/mem-loads-aux event=0x03,umask=0x82
        cpu/events/slots event=0x00,umask=0x4; cpu/events/topdown-retiring event=0x00,umask=0x80";
    Described::new("GenuineIntel-6-8F-8", &[X86, files])
}

/// The driver ties level 3 to counter 0, which is also the only one for `mem-stores`.
#[test]
fn precise_events_do_not_all_ask_for_one_counter() {
    let machine = sapphire_rapids();
    let levels = |builder| {
        let events = machine.with(builder).preview().unwrap().events;
        Vec::from_iter(events.iter().map(|event| event.format.attributes().precision))
    };
    assert_eq!(levels(Sampler::memory(Accesses::DATA)), [2, 2, 2]);
    assert_eq!(levels(Sampler::builder("cycles:P,branches:P")), [2, 2]);
    assert_eq!(levels(Sampler::builder("cycles:ppp,branches:P")), [3, 2]);
    assert_eq!(levels(Sampler::builder("cycles:P,branches,page-faults:P")), [3, 0, 0]);
}

#[test]
fn what_counts_nothing_unless_it_is_sampled_is_never_counted() {
    let (intel, zen5) = (sapphire_rapids(), Described::zen5());
    let latency = "mem_trans_retired.load_latency_gt_32";
    for (machine, event) in [(&intel, "mem-loads"), (&intel, latency), (&zen5, "ibs_op//")] {
        let builder = Counters::builder(event).machine(Machine::from_root(machine.0.path()));
        assert_says(builder.open(Target::ThisThread).unwrap_err(), &["only while it is being sampled"]);
    }
    assert_eq!(intel.first(Sampler::builder(latency)).0.precision, 3);
    // On Silvermont that code is the divider's.
    let silvermont = Described::new("GenuineIntel-6-37-3", &[X86]);
    assert_eq!(silvermont.first(Sampler::builder("r1cd")).0.precision, 0);
}

#[test]
fn slots_leads_its_fractions_and_another_event_is_sampled() {
    let machine = sapphire_rapids();
    let sampled = |list: &str| {
        let events = machine.with(Sampler::builder(list)).preview().unwrap().events;
        Vec::from_iter(events.iter().map(|event| event.format.attributes().rate > 0))
    };
    assert_eq!(sampled("{slots,cycles,topdown-retiring}:S"), [false, true, false]);
    assert_eq!(sampled("{slots,cycles}:S"), [true, false]);
}

#[test]
fn what_the_hardware_cannot_select_is_left_to_a_sieve() {
    let (zen3, zen5) = (Described::zen3(), Described::zen5());
    let slow = |accesses, latency| Sampler::memory(accesses).load_latency(latency);
    for (machine, accesses, latency, in_hardware) in [
        (&zen3, Accesses::LOADS, 300, 0),
        (&zen5, Accesses::LOADS, 300, 256),
        (&zen5, Accesses::LOADS, 5000, 2048),
        (&zen5, Accesses::LOADS, 100, 0),
        (&zen5, Accesses::DATA, 300, 0),
        (&Described::power(8), Accesses::LOADS, 50, 0),
    ] {
        let (attributes, sieve, _) = machine.first(slow(accesses, latency));
        assert_eq!((attributes.more_config[0], sieve), (in_hardware, Some(Sieve { accesses, latency })));
    }
    assert_eq!(Described::power(9).first(slow(Accesses::LOADS, 50)).1.map(|sieve| sieve.latency), Some(50));
    assert_eq!(zen5.first(Sampler::memory(Accesses::DATA)).1, None);
    let (fetch, sieve, _) = zen5.first(Sampler::memory(Accesses::ICACHE_MISSES).levels(Levels::USER));
    assert!(fetch.pmu == 12 && fetch.fields.contains(Fields::RAW) && sieve.is_some());
}

#[test]
fn a_machine_without_a_way_to_sample_memory_says_so() {
    let (intel, data) = (Described::intel("nehalem"), || Sampler::memory(Accesses::DATA));
    let without_pebs = Described::new(
        "GenuineIntel-6-8F-8",
        &[X86, "cpu/caps/max_precise 0; cpu/events/mem-stores event=1"],
    );
    for machine in [
        without_pebs,
        Described::new("AuthenticAMD-25-1-1", &[X86]),
        Described::arm(&[]),
        Described::new("", &[]),
    ] {
        machine.refuses(data(), "-e page-faults -d");
    }
    assert!(intel.first(data()).2.contains("cannot sample both"));
    intel.refuses(Sampler::memory(Accesses::STORES), "does not offer Intel PEBS");
    intel.refuses(data().load_latency(70_000), "at most 65535");
    intel.refuses(Sampler::memory(Accesses::STORES).load_latency(9), "loads alone");
    intel.refuses(Sampler::memory(Accesses::ITLB_MISSES), "iTLB-load-misses");
    Described::zen3().refuses(Sampler::memory(Accesses::ICACHE_MISSES), "erratum");
    Described::arm(&[SPE]).refuses(data().hz(99), "default of 256");
    Described::arm(&[SPE]).refuses(data().load_latency(4096), "at most 4095");
}

#[test]
fn each_type_of_core_gets_its_own_instruction_side_event() {
    let core = |name: &str, number: u32| {
        let files = format!("{X86}; cpu/type {number}; cpu/cpus {number}; cpu/format/frontend config1:0-23");
        files.replace("cpu/", &format!("{name}/"))
    };
    let meteor_lake = Described::new("GenuineIntel-6-AA-4", &[&core("cpu_core", 4), &core("cpu_atom", 10)]);
    let events = meteor_lake.with(Sampler::memory(Accesses::ICACHE_MISSES)).preview().unwrap().events;
    let codes = events.iter().map(|event| (event.position, event.format.attributes()));
    let codes: Vec<_> =
        codes.map(|(position, attr)| (position, attr.pmu, attr.config, attr.more_config[0])).collect();
    assert_eq!(codes, [(0, 10, 0x20c6, 0), (0, 4, 0x3c6, 0x12)]);
}

#[test]
fn spe_brings_switch_records_and_has_no_stacks() {
    let preview =
        Described::arm(&[SPE]).with(Sampler::memory(Accesses::DATA).call_stacks()).preview().unwrap();
    let roles: Vec<_> = preview.events.iter().map(|event| (event.role, event.trace)).collect();
    assert_eq!(roles, [(Role::Sampled(Rate::Period(256)), Some(Trace::ArmSpe)), (Role::Switches, None)]);
    assert!(!preview.events[0].format.attributes().fields.contains(Fields::CALLCHAIN));
    assert!(preview.notes.iter().any(|note| note.contains("no call stacks")));
}

/// These machines give their events the codes of the kernel's page faults, which this one can open.
#[test]
fn a_plan_opens_as_it_was_previewed_and_its_sieve_is_applied() {
    require!(Counting);
    let events = "cpu/type 1; cpu/format/ldlat config1:0-15; cpu/events/mem-loads event=2; cpu/events/mem-loads-aux event=9";
    let (intel, power) =
        (Described::new("GenuineIntel-6-8F-8", &[X86, events]), Described::new("0x004e1202", &[X86, events]));
    let run = |machine: &Described| {
        let builder = Sampler::memory(Accesses::LOADS).load_latency(50).levels(Levels::USER).period(PERIOD);
        let builder = machine.with(builder.follow(Follow::Nothing).ring_bytes(64 << 10));
        let (mut sampler, mut workload) = builder.spawn(Script::new("pages 1000").command()).unwrap();
        workload.wait().unwrap();
        let previewed = builder.preview().unwrap().events;
        assert!(
            previewed
                .iter()
                .map(|event| &event.format)
                .map(|it| it.attributes().fields)
                .eq(sampler.events().iter().map(|event| event.format.attributes().fields))
        );
        let names =
            Vec::from_iter(sampler.events().iter().map(|event| (event.name().to_owned(), event.leader)));
        (names, last_faults(&mut sampler), sampler.totals().samples)
    };
    let (names, faults, _) = run(&intel);
    assert_eq!(names, [("mem-loads-aux".into(), 0), ("mem-loads".into(), 0)]);
    assert_every_hundredth(faults.iter().map(|fault| fault.address), script_pages(1000), 10);
    // A page fault is no slow load.
    let (_, faults, delivered) = run(&power);
    assert!(faults.is_empty() && delivered >= 10);
}

#[test]
fn a_pmu_without_an_aux_ring_fails_to_give_a_trace() {
    require!(Counting);
    let machine = Described::new("GenuineIntel-6-8F-8", &["intel_bts/type 1"]);
    let error = machine
        .with(modest_sampler("intel_bts/config=2/u").trace_bytes(1))
        .open(Target::ThisThread)
        .unwrap_err();
    assert_says(error, &["cannot make a ring", "not supported"]);
}
