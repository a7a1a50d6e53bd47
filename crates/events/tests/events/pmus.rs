//! Terms and aliases of the PMUs in sysfs.

use pmuon_events::ErrorKind::{BadMachine, BadValue, UnknownName};
use pmuon_events::{Generic, Levels, Origin};

use crate::fake::{Fake, PMU_DIR};

#[test]
fn terms_go_where_their_formats_say() {
    let fake = Fake::server();
    for (text, config) in [
        ("cpu//", [0, 0, 0]),
        ("cpu/event=0xa8,umask=1,cmask=16/", [0x1000_01a8, 0, 0]),
        ("cpu/event=0xa8,edge,inv=1/", [0x84_00a8, 0, 0]),
        ("CPU/ Event = 0XA8 ,\tUMASK\t=\t010 , /", [0x0aa8, 0, 0]),
        ("cpu/event=0xb7,offcore_rsp=0xffffffffffffffff/", [0xb7, u64::MAX, 0]),
        ("cpu/config=0x1a8,config1=3,config2=4/", [0x1a8, 3, 4]),
        ("cpu/r1a8,cmask=1/", [0x100_01a8, 0, 0]),
        ("cpu/r0x1a8/", [0x1a8, 0, 0]),
    ] {
        assert_eq!(fake.config(text)[..3], config, "{text}");
    }
    assert_eq!(Fake::arm().config("arm_spe/inv_event_filter=6/"), [0, 0, 0, 6, 0]);
}

#[test]
fn a_value_is_spread_over_split_bit_ranges() {
    let fake = Fake::server();
    assert_eq!(fake.codes("uncore_qpi_0/event=0x138/"), [(14, 0x20_0038)]);
    fake.pmu("cpu", 4, "format/event config:0-7,32-35");
    assert_eq!(fake.codes("cpu/event=0x28f,umask=3/"), [(4, 0x2_0000_038f)]);
    let text = "`event=0x1000` does not fit PMU `cpu`\n  `event` takes a decimal or 0x number up to 0xfff";
    fake.assert_refused("cpu/event=0x1000/", BadValue, text);
}

#[test]
fn overlapping_terms_add_up_in_either_order() {
    let fake = Fake::server();
    assert_eq!(fake.codes("cpu/cmask=1,config=0x1a8/,cpu/config=0x1a8,cmask=1/"), [(4, 0x100_01a8); 2]);
}

#[test]
fn the_power_units_occupancy_edge_is_its_own_bit_whatever_sysfs_says() {
    assert_eq!(Fake::server().codes("pcu/thresh=1,occ_edge/"), [(15, 0x8100_0000)]);
}

#[test]
fn an_alias_can_be_written_in_each_of_perfs_ways() {
    let fake = Fake::server();
    for text in ["mem-loads", "MEM-LOADS:u", "cpu/mem-loads/", "cpu/mem-loads=1/", "cpu/event=mem-loads/"] {
        assert_eq!(fake.config(text), [0x1cd, 3, 0, 0, 0], "{text}");
    }
    assert_eq!(fake.codes("smi,smi:k,msr/smi/"), [(10, 4); 3]);
    assert_eq!(Fake::arm().codes("l1d_cache_refill,armv8_pmuv3/inst_retired/"), [(8, 3), (8, 8)]);
}

#[test]
fn a_written_term_replaces_the_aliass_wherever_it_stands() {
    for text in ["cpu/mem-loads,ldlat=28/", "cpu/ldlat=28,mem-loads/", "mem-loads/ldlat=28/"] {
        assert_eq!(Fake::server().config(text), [0x1cd, 28, 0, 0, 0], "{text}");
    }
}

#[test]
fn an_alias_brings_its_scale_and_unit() {
    let fake = Fake::server();
    for (text, scale, unit, snapshot) in [
        ("power/energy-pkg/", 0.5_f64.powi(32), "Joules", false),
        ("cas_count_read", 64.0 / 1_048_576.0, "MiB", false),
        ("topdown-total-slots", 2.0, "", false),
        ("cpu_thermal_margin", 1.0, "C", true),
        ("power/event=2/", 1.0, "", false),
    ] {
        let event = fake.event(text);
        assert_eq!((event.scale, event.unit.as_str(), event.snapshot), (scale, unit, snapshot), "{text}");
    }
}

#[test]
fn an_alias_with_open_terms_needs_their_values() {
    let fake = Fake::arm();
    assert_eq!(fake.codes("arm_cmn/NodeId=0x44,hnf_occupancy,occupid=1/"), [(9, 0x44_080f_0005)]);
    fake.assert_refused(
        "hnf_occupancy",
        BadValue,
        "`hnf_occupancy` needs a value for `occupid` and `nodeid`\n  \
         write arm_cmn_0/hnf_occupancy,occupid=N,nodeid=N/",
    );
    let text = "arm_cmn/hnf_occupancy,occupid=1/";
    fake.assert_refused(text, BadValue, &format!("`{text}` needs a value for `nodeid`"));
}

#[test]
fn a_family_or_a_glob_gives_one_event_on_each_unit_in_order() {
    let fake = Fake::server();
    for text in
        ["cas_count_read", "uncore_imc/cas_count_read/", "IMC/cas_count_read/", "uncore_imc*/cas_count_read/"]
    {
        assert_eq!(fake.codes(text), [(20, 0x304), (21, 0x304), (22, 0x304), (30, 0x304)], "{text}");
        assert_eq!(fake.names(text), [text]);
    }
    assert_eq!(fake.codes("uncore_imc_1/event=1/,imc_10/event=2/"), [(21, 1), (30, 2)]);
    assert_eq!(fake.codes("uncore_imc_[02]/event=1/"), [(20, 1), (22, 1)]);
    assert_eq!(fake.codes("imc/event=1/").len(), 4, "the free-running counters are another family");
}

#[test]
fn arm_units_with_addresses_or_inner_numbers_add_up() {
    let fake = Fake::arm();
    assert_eq!(fake.codes("smmuv3_pmcg/tlb_miss/"), [(10, 2), (11, 2)]);
    for text in ["rd_hit_cpipe", "hisi_sccl*_l3c*/rd_hit_cpipe/"] {
        assert_eq!(fake.codes(text), [(12, 0x20), (13, 0x20)], "{text}");
    }
}

#[test]
fn counts_of_unlike_pmus_are_never_added_up() {
    let fake = Fake::server();
    for text in ["c6-residency", "cstate_*/c6-residency/", "cstate_*/event=2/"] {
        let message = format!(
            "`{text}` means different things on different PMUs\n  \
             write PMU/EVENT/ with one of: cstate_core, cstate_pkg"
        );
        fake.assert_refused(text, BadValue, &message);
    }
    assert_eq!(fake.error("*/config=1/").kind(), BadValue);
    fake.pmu("uncore_imc_2", 22, "events/cas_count_read.unit GiB");
    assert_eq!(fake.error("cas_count_read").kind(), BadValue);
}

#[test]
fn a_hybrid_alias_has_each_core_types_own_code() {
    let fake = Fake::hybrid();
    assert_eq!(fake.codes("mem-stores"), [(10, 0x6d0), (4, 0x2cd)]);
    assert_eq!(fake.codes("cpu_*/mem-stores/"), [(10, 0x6d0), (4, 0x2cd)]);
    assert_eq!(fake.codes("slots"), [(4, 0x400)]);
    assert_eq!(fake.codes("cpu_*/event=0xc6,frontend=0x11/"), [(4, 0xc6)]);
}

#[test]
fn a_generic_event_can_be_tied_to_one_hybrid_core_type() {
    let fake = Fake::hybrid();
    assert_eq!(fake.codes("cpu_atom/cycles/,cpu_core/LLC-loads/"), [(10, 0x3c), (3, 0x4_0000_0002)]);
    assert_eq!(fake.event("cpu_atom/cycles/").generic(), Some(Generic::CYCLES));
    assert_eq!(fake.event("cpu_atom/cycles,cmask=1/").origin, Origin::Pmu);
    assert_eq!(Fake::server().codes("cpu/LLC-loads/"), [(3, 2)]);
}

#[test]
fn an_offline_hybrid_core_type_is_left_out_and_never_stands_for_another() {
    let fake = Fake::hybrid();
    fake.write(&format!("{PMU_DIR}/cpu_atom/cpus"), "");
    assert_eq!(fake.codes("instructions"), [(0, 1)]);
    assert_eq!(fake.codes("cpu_atom/LLC-loads/"), [(3, 0xa_0000_0002)]);
}

#[test]
fn fields_on_a_generic_event_use_its_code_from_sysfs() {
    let fake = Fake::server();
    for text in ["cpu/cycles,cmask=1/", "cycles/cmask=1/", "cpu/PERF_COUNT_HW_CPU_CYCLES,cmask=1/"] {
        assert_eq!(fake.codes(text), [(4, 0x100_003c)], "{text}");
    }
    assert_eq!(Fake::arm().config("armv8_pmuv3/cycles,long/"), [0x11, 1, 0, 0, 0]);
    assert_eq!(Fake::hybrid().codes("branches/inv/"), [(10, 0x80_00c4), (4, 0x80_00c4)]);
    fake.assert_refused(
        "cpu/LLC-loads,cmask=1/",
        BadValue,
        "the generic event `LLC-loads` has no code on `cpu` for terms to change\n  write its code as event=N",
    );
}

#[test]
fn any_event_takes_a_name_and_sampling_terms() {
    for fake in [Fake::server(), Fake::without_core()] {
        for (event, code) in [("cycles", (0, 0)), ("cs", (1, 3)), ("LLC-loads", (3, 2)), ("r1a8", (4, 0x1a8))]
        {
            let text = format!("{event}/period=1000,name=mine,call-graph=dwarf/k");
            assert_eq!((fake.codes(&text), fake.names(&text)), (vec![code], vec!["mine".to_owned()]));
            assert_eq!(fake.event(&text).modifiers.levels.unwrap().to_string(), "kernel");
            assert_eq!(fake.event(&format!("{event}//u")).modifiers.levels, Some(Levels::USER));
        }
    }
}

#[test]
fn a_name_keeps_its_case_and_may_be_quoted() {
    let list = r#"cpu/event=1,name=LSD.UOPS:c1/,cpu/name='a, b/{c}=d',event=1/,cpu/r1,NAME="it's"/"#;
    assert_eq!(Fake::server().names(list), ["LSD.UOPS:c1", "a, b/{c}=d", "it's"]);
}

#[test]
fn a_bad_value_is_refused_with_its_term() {
    let fake = Fake::server();
    for (text, message) in [
        ("cpu/event=0x100/", "`event=0x100` does not fit PMU `cpu`"),
        ("cpu/edge=2/", "`edge=2` does not fit PMU `cpu`"),
        ("cpu/umask=3c/", "`umask=3c` does not fit PMU `cpu`"),
        ("cpu/umask=-1/", "`umask=-1` does not fit PMU `cpu`"),
        ("cpu/config=0x10000000000000000/", "`config=0x10000000000000000` does not fit PMU `cpu`"),
        ("cpu/umask=1,UMASK=2/", "`UMASK` in `cpu/umask=1,UMASK=2/` is given twice"),
        ("cpu/r1,name/", "`name` in `cpu/r1,name/` needs a value"),
        ("cpu/r1,name=''/", "`name` in `cpu/r1,name=''/` needs a value"),
        ("cpu/r1,period=lots/", "`period` in `cpu/r1,period=lots/` needs a decimal or 0x number"),
        ("cpu/mem-loads=30/", "`mem-loads` in `cpu/mem-loads=30/` is an event, and takes no value"),
        ("cpu/cycles,r1/", "`cpu/cycles,r1/` names two events, `cycles` and `r1`"),
    ] {
        fake.assert_refused(text, BadValue, message);
    }
}

#[test]
fn an_unknown_term_gets_suggestions_and_the_list_of_terms() {
    let fake = Fake::server();
    fake.assert_refused(
        "imc/event=1,umsak=1/",
        UnknownName,
        "PMU `uncore_imc_0` has no event or term `umsak`\n  did you mean: umask\n  \
         its terms: event, umask, config, config1, config2, name",
    );
    assert_eq!(fake.error("cpu/mem-load/").suggestions(), ["mem-loads"]);
    fake.assert_refused("power/cycles/", UnknownName, "PMU `power` has no event or term `cycles`");
    fake.assert_refused(
        "cs/cmask=1/",
        UnknownName,
        "`cs/cmask=1/` cannot take the term `cmask`\n  without a PMU in sysfs to define more, \
         the terms are: name, period, freq, time, call-graph, stack-size, max-stack, branch_type",
    );
}

#[test]
fn an_unknown_pmu_gets_suggestions_and_the_list_of_pmus() {
    Fake::hybrid().assert_refused(
        "cpu/event=1/",
        UnknownName,
        "this machine has no PMU called `cpu`\n  did you mean: cpu_atom, cpu_core\n  \
         PMUs here: breakpoint, cpu_atom, cpu_core, software, tracepoint",
    );
    assert_eq!(Fake::server().error("uncore_imx/event=1/").suggestions()[0], "uncore_imc");
    let text = "this machine has no PMU called `cpu`\n  its sysfs lists no PMU at all";
    Fake::empty().assert_refused("cpu/event=1/", UnknownName, text);
}

#[test]
fn a_file_that_makes_no_sense_is_blamed_and_the_list_is_not() {
    for (file, content) in [
        ("type", "four"),
        ("format/umask", "config:15-8"),
        ("format/umask", "config:8-64"),
        ("format/umask", "config9:0"),
        ("format/umask", "config"),
        ("events/mem-loads", "event=="),
        ("events/mem-loads", "event=0x100"),
        ("events/mem-loads", "event=1,absent=1"),
        ("events/mem-loads.scale", "half"),
        ("events/mem-loads.scale", "0"),
        ("events/mem-loads.scale", "nan"),
    ] {
        let (fake, file) = (Fake::server(), format!("{PMU_DIR}/cpu/{file}"));
        fake.write(&file, content);
        let message = format!("cannot understand {}", fake.path(&file).display());
        fake.assert_refused("cpu/mem-loads/", BadMachine, &message);
        assert_eq!(fake.codes("msr/smi/"), [(10, 4)], "other PMUs still work");
    }
}
