//! How written groups become kernel groups.

use pmuon_events::{PlannedGroup, plan};

use crate::fake::{Fake, TRACEFS};

/// Each group as `PMU: MEMBERS`, then its flags.
fn planned(fake: &Fake, list: &str) -> Vec<String> {
    let list = fake.list(list);
    let describe = |group: &PlannedGroup| {
        let pmu = group.pmu.as_ref().map_or(format!("{:?}", group.kind), |pmu| pmu.name().to_owned());
        let members = group.members.iter().map(|member| list.events[member.event].name.as_str());
        let flags = [(group.pinned, "+pinned"), (group.exclusive, "+exclusive"), (group.weak, "+weak")];
        let flags = flags.into_iter().filter_map(|(set, flag)| set.then_some(flag));
        format!("{pmu}: {}", members.chain(flags).collect::<Vec<_>>().join(" "))
    };
    plan(&list, &fake.machine()).iter().map(describe).collect()
}

#[test]
fn loose_hardware_events_share_a_group_and_braces_stay_whole() {
    assert_eq!(
        planned(&Fake::server(), "cycles,r1,{instructions,cpu/event=2/,LLC-loads},{r3,r4}"),
        ["cpu: cycles r1 +weak", "cpu: instructions cpu/event=2/ LLC-loads", "cpu: r3 r4"]
    );
}

#[test]
fn loose_kernel_events_share_a_group_that_may_be_split() {
    let fake = Fake::server().with_tracefs(TRACEFS);
    assert_eq!(
        planned(&fake, "cs,cycles,probe:up,{faults},mem:8,software/r2/,dummy:D,dummy:e,tsc"),
        [
            "Software: cs probe:up mem:8 software/r2/ +weak",
            "cpu: cycles",
            "Software: faults",
            "Software: dummy:D +pinned",
            "Software: dummy:e +exclusive",
            "msr: tsc"
        ]
    );
}

#[test]
fn shared_groups_have_a_bounded_size_and_written_ones_do_not() {
    let (fake, events) = (Fake::empty(), "cs,".repeat(130));
    let sizes = |list: &str| -> Vec<usize> {
        plan(&fake.list(list), &fake.machine()).iter().map(|group| group.members.len()).collect()
    };
    assert_eq!(sizes(&events), [64, 64, 2]);
    assert_eq!(sizes(&format!("{{{events}}}")), [130]);
}

#[test]
fn software_members_follow_a_hardware_leader() {
    assert_eq!(planned(&Fake::server(), "{cs,cycles,faults,r1}"), ["cpu: cycles r1 cs faults"]);
    assert_eq!(planned(&Fake::without_core(), "{cs,cycles}"), ["Core: cycles cs"]);
}

#[test]
fn a_hybrid_group_is_repeated_on_each_core_type_with_software_apart() {
    let fake = Fake::hybrid();
    let written = "{cycles,cs,cpu_core/r1/,instructions}";
    assert_eq!(
        planned(&fake, written),
        ["cpu_atom: cycles instructions", "cpu_core: cycles cpu_core/r1/ instructions", "Software: cs"]
    );
    let list = fake.list(written);
    let core = &plan(&list, &fake.machine())[1];
    let configs: Vec<u64> = core.members.iter().map(|&member| list.encoding(member).config[0]).collect();
    assert_eq!(configs, [4 << 32, 1, 4 << 32 | 1]);
}

#[test]
fn each_uncore_unit_gets_a_group_of_its_own() {
    assert_eq!(
        planned(&Fake::server(), "{cycles,imc_[01]/r1/,energy-pkg,imc_1/r2/}"),
        [
            "cpu: cycles",
            "uncore_imc_0: imc_[01]/r1/",
            "uncore_imc_1: imc_[01]/r1/ imc_1/r2/",
            "power: energy-pkg"
        ]
    );
}

#[test]
fn a_flag_on_the_group_or_any_member_holds_for_the_whole_group() {
    assert_eq!(
        planned(&Fake::server(), "{r1,r2:D},{r1,r2}:e,{r1,r2}:W"),
        ["cpu: r1 r2:D +pinned", "cpu: r1 r2 +exclusive", "cpu: r1 r2 +weak"]
    );
    assert_eq!(planned(&Fake::hybrid(), "{r1}:D"), ["cpu_atom: r1 +pinned", "cpu_core: r1 +pinned"]);
}

#[test]
fn slots_leads_the_topdown_events() {
    let fake = Fake::hybrid();
    assert_eq!(
        planned(&fake, "{cpu_core/r1/,topdown-heavy-ops,slots}"),
        ["cpu_core: slots cpu_core/r1/ topdown-heavy-ops"]
    );
    assert_eq!(
        planned(&fake, "topdown-retiring,cpu_core/r1/,slots,topdown-heavy-ops"),
        [
            "cpu_atom: topdown-retiring",
            "cpu_core: slots topdown-retiring topdown-heavy-ops cpu_core/r1/ +weak"
        ]
    );
    assert_eq!(planned(&Fake::server(), "r8000,r400"), ["cpu: r8000 r400 +weak"], "this PMU has no slots");
}

#[test]
fn a_hidden_tracepoint_is_in_no_group() {
    assert_eq!(planned(&Fake::empty(), "{sched:*},{sched:*,cs}"), ["Software: cs"]);
}

#[test]
fn a_weak_group_stays_whole_if_it_fits_and_is_split_if_not() {
    let fake = Fake::server();
    assert_eq!(planned(&fake, "r1,r2,{r3,r4,cs,r5}:W,r6"), ["cpu: r3 r4 r5 cs r1 +weak", "cpu: r2 r6 +weak"]);
    assert_eq!(planned(&fake, "{r1,r2,r3,r4,r5,cs}:W,r6"), ["cpu: r1 cs r2 r3 r4 +weak", "cpu: r5 r6 +weak"]);
    assert_eq!(planned(&fake, "{r1,r2,r3,r4,r5}"), ["cpu: r1 r2 r3 r4 r5"]);
}

#[test]
fn pinned_events_and_the_watchdog_leave_fewer_counters() {
    let fake = Fake::server();
    assert_eq!(
        planned(&fake, "r1,r2,r3,{r4,r5}:D"),
        ["cpu: r1 r2 +weak", "cpu: r3 +weak", "cpu: r4 r5 +pinned"]
    );
    assert_eq!(planned(&fake, "r1,r2,r3,r4,cycles").len(), 1);
    fake.write("proc/sys/kernel/nmi_watchdog", "1");
    assert_eq!(planned(&fake, "r1,r2,r3,r4,cycles").len(), 2);
}

#[test]
fn events_stay_apart_where_counters_are_absent_or_an_uncore_guess() {
    assert_eq!(planned(&Fake::without_core(), "cycles,r1"), ["Core: cycles", "Core: r1"]);
    assert_eq!(planned(&Fake::server(), "imc_0/r1/,imc_0/r2/").len(), 2);
}

#[test]
fn an_uncore_unit_has_the_counters_that_its_driver_allows() {
    use pmuon_events::{Machine, assign, plan, resolve};
    for (model, text, first_counter, passes) in [
        ("broadwellx", "unc_p_power_state_occupancy.cores_c0", "gp1", 1),
        ("haswellx", "uncore_cbox/event=9/,uncore_cbox/event=0x11/", "gp0", 2),
        ("icelake", "uncore_arb/event=0x81/,uncore_arb/event=0x84/", "gp0", 2),
        ("skylakex", "uncore_iio/event=0x95/", "gp2", 1),
    ] {
        let machine = Machine::model(model).unwrap();
        let list = resolve(text, &machine).unwrap();
        let counters = assign::assign(&list, &plan(&list, &machine)[0].members, &machine).unwrap();
        assert_eq!(counters[0].unwrap().to_string(), first_counter, "{text}");
        assert_eq!(assign::passes(&list, &machine).len(), passes, "{text}");
    }
}

#[test]
fn repeated_units_are_planned_alike_until_one_has_an_event_of_its_own() {
    use pmuon_events::{assign, plan, resolve};
    let fake = Fake::server();
    let machine = fake.write("cpu-id", "GenuineIntel-6-4F-1").machine();
    let sizes = |text: &str| {
        let list = resolve(text, &machine).unwrap();
        let groups = plan(&list, &machine);
        let on = |name| groups.iter().filter(|group| group.pmu.as_ref().unwrap().name() == name).count();
        (["uncore_imc_0", "uncore_imc_1", "uncore_imc_2"].map(on), assign::passes(&list, &machine).len())
    };
    let four = "imc/event=1/,".repeat(4);
    assert_eq!(sizes(&four), ([1, 1, 1], 1));
    assert_eq!(sizes(&format!("{four}imc_1/event=2/")), ([1, 2, 1], 2));
}
