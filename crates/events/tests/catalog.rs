//! The vendors' names: finding a model, encoding, and what goes wrong.

use std::fs;

use pmuon_events::{Absence, CpuId, ErrorKind, Event, Levels, Machine, Model, Vendor, resolve};
use proptest::prelude::*;
use tempfile::TempDir;

fn event(machine: &Machine, text: &str) -> Event {
    resolve(text, machine).unwrap_or_else(|error| panic!("{text}: {error}")).events.remove(0)
}

fn on(model: &str, text: &str) -> Event {
    event(&Machine::model(model).unwrap(), text)
}

/// The PMU, `config` and `config1` of each encoding.
fn codes(event: &Event) -> Vec<(String, u64, u64)> {
    event.encodings.iter().map(|own| (own.pmu_name().to_owned(), own.config[0], own.config[1])).collect()
}

fn refusal(model: &str, text: &str) -> (ErrorKind, String) {
    let error = resolve(text, &Machine::model(model).unwrap()).expect_err(text);
    (error.kind(), error.to_string())
}

/// A machine with these files, whose paths may start with `pmu/` for the directory of PMUs.
fn machine_with(files: &[(&str, &str)]) -> (TempDir, Machine) {
    let dir = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = dir.path().join(path.replacen("pmu/", "sys/bus/event_source/devices/", 1));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{content}\n")).unwrap();
    }
    let machine = Machine::from_root(dir.path()).with_catalogs(dir.path().join("none"));
    (dir, machine)
}

const SKYLAKE: (&str, &str) =
    ("proc/cpuinfo", "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 94\nstepping\t: 3");
const PLAIN_CORE: [(&str, &str); 3] =
    [("pmu/cpu/type", "4"), ("pmu/cpu/format/event", "config:0-7"), ("pmu/cpu/format/umask", "config:8-15")];

#[test]
fn a_model_is_found_by_any_of_its_names_or_ids() {
    for (name, spellings) in [
        (
            "sapphirerapids",
            &["spr", "SapphireRapids", "sapphire-rapids", "GenuineIntel-6-8F-8", " genuineintel-6-8f "][..],
        ),
        ("skylakex", &["skx", "GenuineIntel-6-55-4"]),
        ("cascadelakex", &["clx", "GenuineIntel-6-55-5", "GenuineIntel-6-55-B"]),
        ("amdzen3", &["zen3", "amd64_fam19h_zen3", "AuthenticAMD-25-21-0"]),
        ("amdzen4", &["AuthenticAMD-25-11-1", "AuthenticAMD-25-61"]),
        ("neoverse-n1", &["arm/neoverse-n1", "arm_n1", "0x00000000413fd0c1", "410fd0c0"]),
        ("neoverse-n2-v2", &["neoverse-v2", "0x410fd4f1"]),
        ("neoverse-v3", &["0x410fd840"]),
        ("power10", &["0x00800200"]),
        ("cf_z16", &["z16", "s390-3931"]),
        ("p550", &["0x489-0x8000000000000008-0x6220425"]),
        ("itanium2", &["Itanium2"]),
    ] {
        for spelling in spellings {
            assert_eq!(Model::named(spelling).unwrap().name(), name, "{spelling}");
        }
    }
    assert_eq!(Model::named("skylak").unwrap_err().suggestions()[0], "skylake");
    assert!(Model::named("GenuineIntel-6-FE-1").unwrap_err().to_string().contains("pmuon catalog add"));
}

#[test]
fn the_cpu_is_read_from_each_architectures_cpuinfo() {
    for (cpuinfo, name) in [
        (SKYLAKE.1, "skylake"),
        (
            "vendor_id : GenuineIntel\ncpu family : 6\nmodel : 85\nmodel name : Xeon\nstepping : 7",
            "cascadelakex",
        ),
        ("CPU implementer : 0x41\nCPU architecture: 8\nCPU variant : 0x1\nCPU part : 0xd40", "neoverse-v1"),
        ("cpu : POWER9, altivec supported\nrevision : 2.2 (pvr 004e 1202)", "power9"),
        (
            "vendor_id : IBM/S390\nprocessor 0: version = FF,  identification = 0A1B2C,  machine = 8561",
            "cf_z15",
        ),
        ("mvendorid : 0x489\nmarchid : 0x8000000000000007\nmimpid : 0x4210427", "bullet"),
    ] {
        let (_dir, machine) = machine_with(&[("proc/cpuinfo", cpuinfo)]);
        assert_eq!(machine.core_types().unwrap()[0].model.as_ref().unwrap().name(), name);
    }
}

#[test]
fn the_instruction_and_procfs_agree_on_this_cpu() {
    let (_dir, copy) = machine_with(&[("proc/cpuinfo", &fs::read_to_string("/proc/cpuinfo").unwrap())]);
    let id = |machine: &Machine| machine.core_types().unwrap()[0].id.clone();
    assert!(id(&copy).is_some());
    assert_eq!(id(&Machine::host()), id(&copy));
}

#[test]
fn names_give_the_manuals_codes() {
    for (model, name, pmu, config, config1) in [
        ("skylake", "inst_retired.any", "cpu", 0xc0, 0),
        ("skylake", "CPU_CLK_UNHALTED.THREAD_ANY", "cpu", 0x20_003c, 0),
        ("skylake", "cpu_clk_unhalted.ref_tsc", "cpu", 0x300, 0),
        ("skylake", "uops_retired.stall_cycles", "cpu", 0x180_02c2, 0),
        ("skylake", "skl::INST_RETIRED:ANY_P:u:c=1", "cpu", 0x100_00c0, 0),
        ("skylake", "inst_retired.any_p:c=2:inv:edge", "cpu", 0x284_00c0, 0),
        ("skylake", "cpu/uops_retired.stall_cycles,cmask=2,inv=0/", "cpu", 0x200_02c2, 0),
        ("skylake", "uops_issued.any/cmask=1/", "cpu", 0x100_010e, 0),
        ("skylake", "mem_trans_retired.load_latency_gt_4:ldlat=30", "cpu", 0x1cd, 30),
        ("skylake", "frontend_retired.dsb_miss", "cpu", 0x1c6, 0x11),
        ("skylake", "FP_ARITH_INST_RETIRED:SCALAR_SINGLE:SCALAR_DOUBLE", "cpu", 0x3c7, 0),
        ("sapphirerapids", "ocr.demand_data_rd.any_response", "cpu", 0x12a, 0x10001),
        ("sapphirerapids", "spr::TOPDOWN:BACKEND_BOUND_SLOTS", "cpu", 0x2a4, 0),
        ("sapphirerapids", "unc_m_cas_count.rd", "uncore_imc", 0xcf05, 0),
        ("broadwellx", "unc_c_tor_inserts.miss_opcode:filter_opc=0x182", "uncore_cbox", 0x335, 0x182 << 52),
        ("alderlake", "cpu_atom/topdown_retiring.all/", "cpu_atom", 0xc2, 0),
        ("amdzen4", "ex_ret_msprd_brnch_instr_dir_msmtch", "cpu", 0x1_0000_00c7, 0),
        ("amdzen6", "ls_dmnd_fills_from_sys:local_l2:local_ccx", "cpu", 0x343, 0),
        ("neoverse-n1", "L1D_CACHE_REFILL", "cpu", 3, 0),
        ("power9", "pm_run_inst_cmpl", "cpu", 0x400fa, 0),
        ("cf_z16", "L1D_DIR_WRITES", "cpum_cf", 4, 0),
    ] {
        assert_eq!(codes(&on(model, name)), [(pmu.to_owned(), config, config1)], "{name}");
    }
}

#[test]
fn skylake_servers_request_filter_passes_everything_unless_one_is_written() {
    let filter = |text| on("skylakex", text).encodings[0].config[1] >> 32;
    assert_eq!(filter("unc_cha_tor_inserts.ia_miss"), 0x3b);
    assert_eq!(filter("uncore_cha/unc_cha_tor_inserts.ia_miss,filter_loc=1,filter_opc0=0x202/"), 0x40402);
    assert_eq!(filter("unc_cha_tor_inserts.ia_miss_drd"), 0x40433);
    assert_eq!(on("sapphirerapids", "unc_cha_tor_inserts.ia_miss").encodings[0].config[1], 0);
    let model = Model::named("skylakex").unwrap();
    assert_eq!(model.encode("unc_cha_tor_inserts.ia_miss").unwrap().config[1], 0x3b << 32);
}

#[test]
fn a_thread_filter_is_switched_on() {
    for (model, text, config, filter) in [
        ("skylakex", "unc_cha_clockticks:filter_tid=3", 1 << 19, 3),
        ("skylakex", "uncore_cha/unc_cha_clockticks,filter_tid=3/", 1 << 19, 3),
        ("sapphirerapids", "unc_cha_clockticks:filter_tid=3", 1 << 16 | 1, 3),
        ("broadwellx", "llc_references.pcie_write", 1 << 19 | 0x135, 0x1c8 << 52 | 0x3e),
        ("broadwellx", "llc_references.pcie_read", 0x135, 0x19e << 52),
    ] {
        assert_eq!(on(model, text).encodings[0].config[..2], [config, filter], "{text}");
    }
}

#[test]
fn intels_architected_names_count_on_each_of_its_cores_and_on_no_others() {
    let event = on("alderlake", "ix86arch::LLC_MISSES:u");
    assert_eq!(codes(&event), [("cpu_core".into(), 0x412e, 0), ("cpu_atom".into(), 0x412e, 0)]);
    assert_eq!((event.absence, event.modifiers.levels), (None, Some(pmuon_events::Levels::USER)));
    assert_eq!(on("amdzen4", "ix86arch::LLC_MISSES").absence, Some(Absence::OtherModel("ix86arch")));
    assert!(refusal("skylake", "PAPI_TOT_INS").1.contains("no PAPI presets"));
}

#[test]
fn a_name_that_libpfm_has_for_one_core_type_counts_on_each_that_has_the_event() {
    let (short, whole) = (on("alderlake", "UOPS_ISSUED:u"), on("alderlake", "uops_issued.any:u"));
    assert_eq!((codes(&short), short.modifiers, short.encodings.len()), (codes(&whole), whole.modifiers, 2));
}

#[test]
fn any_after_a_dotted_name_is_any_thread() {
    for name in ["inst_retired.any", "inst_retired.any_p", "uops_retired.stall_cycles"] {
        let config = |suffix| on("skylake", &format!("{name}{suffix}")).encodings[0].config[0];
        assert_eq!(config(":any"), config("") | 1 << 21, "{name}");
    }
}

#[test]
fn a_word_is_not_read_as_modifier_letters() {
    assert_eq!(on("skylake", "uops_issued.any:SUP").modifiers, on("skylake", "uops_issued.any:k").modifiers);
    assert_eq!(on("skylake", "cycles:USER").modifiers, on("skylake", "cycles:u").modifiers);
    for text in ["uops_issued.any:wide", "cycles:skip", "cycles:PUSH"] {
        assert!(refusal("skylake", text).1.contains(text.split(':').nth(1).unwrap()));
    }
}

#[test]
fn what_would_open_and_count_something_else_is_refused() {
    assert!(refusal("skylake", "offcore_response").1.contains("would count 0"));
    assert_eq!(on("skylake", "offcore_response:offcore_rsp=0x10001").encodings[0].config[1], 0x10001);
    assert!(refusal("skylake", "cpu_clk_unhalted.ref_tsc:c=1").1.contains("fixed counter"));
    assert!(refusal("sapphirerapids", "{slots:u,topdown-retiring:k}").1.contains("privilege levels"));
    assert!(refusal("sapphirerapids", "slots,topdown-retiring:k").1.contains("privilege levels"));
    let apart = "{slots,topdown-retiring}:u,{slots,topdown-retiring}:k";
    assert_eq!(resolve(apart, &Machine::model("sapphirerapids").unwrap()).unwrap().events.len(), 4);
}

#[test]
fn a_models_own_name_wins_over_a_lax_spelling_of_a_cache_event() {
    assert_eq!(codes(&on("skylake", "DTLB_LOAD_MISSES:WALK_COMPLETED"))[0].1, 0xe08);
    assert!(on("skylake", "dTLB-load-misses").generic().is_some());
    assert!(on("neoverse-n1", "dtlb_load_misses").generic().is_some());
}

#[test]
fn a_hybrid_cpu_counts_a_name_on_each_core_type_with_its_own_code() {
    let both = codes(&on("alderlake", "baclears.any"));
    assert_eq!(both, [("cpu_core".to_owned(), 0x160, 0), ("cpu_atom".to_owned(), 0x1e6, 0)]);
    assert_eq!(codes(&on("alderlake", "adl_grt::BACLEARS:ANY")), both[1..]);
    assert_eq!(codes(&on("alderlake", "cpu_core/baclears.any/u")), both[..1]);
}

#[test]
fn modifiers_are_the_same_in_both_syntaxes() {
    let qualified = "skl::INST_RETIRED:ANY_P:e=0:i=0:c=0:t=0:intx=0:intxcp=0:u=1:k=0:period=0:freq=0:precise=2:excl=0:mg=0:mh=0:pinned=1";
    let (long, short) = (on("skylake", qualified), on("skylake", "inst_retired.any_p:uppD"));
    assert_eq!((codes(&long), long.modifiers), (codes(&short), short.modifiers));
    assert_eq!((short.modifiers.levels, short.modifiers.precise), (Some(Levels::USER), 2));
    assert_eq!(long.canonical_name(), "skylake::INST_RETIRED.ANY_P:u:pinned:precise=2");
    assert_eq!(on("skylake", "perf::PERF_COUNT_SW_PAGE_FAULTS:u=1").canonical_name(), "page-faults:u");
}

#[test]
fn registers_hold_what_a_driver_would_write() {
    for (model, vendor, name, expected) in [
        ("skylake", Vendor::Intel, "INST_RETIRED:ANY_P:u:c=1", &[("IA32_PERFEVTSEL", 0x151_00c0)][..]),
        (
            "sapphirerapids",
            Vendor::Intel,
            "ocr.demand_data_rd.any_response",
            &[("IA32_PERFEVTSEL", 0x53_012a), ("MSR_OFFCORE_RSP_0", 0x10001)],
        ),
        ("skylake", Vendor::Intel, "cpu_clk_unhalted.ref_tsc:u", &[("IA32_FIXED_CTR_CTRL", 0xa00)]),
        ("amdzen4", Vendor::Amd, "ex_ret_instr:kH", &[("PERF_CTL", 0x200_0052_00c0)]),
        ("neoverse-n1", Vendor::Arm, "INST_RETIRED:u", &[("PMEVTYPER", 0x8000_0008)]),
        ("itanium2", Vendor::Itanium, "itanium2::CPU_CYCLES:u", &[("PMC", 0x1228)]),
        ("netburst", Vendor::Intel, "instr_retired:NBOGUSNTAG", &[("event code", 0x4c00_0200_0003_9000)]),
        ("skylake", Vendor::Intel, "cycles", &[]),
    ] {
        let event = on(model, name);
        let registers = event.encodings[0].registers(vendor, event.modifiers);
        assert_eq!(
            registers.iter().map(|register| (register.name, register.value)).collect::<Vec<_>>(),
            expected,
            "{name}"
        );
    }
}

#[test]
fn a_mistake_is_marked_and_the_choices_are_given() {
    for (text, kind, phrases) in [
        ("inst_retird.any", ErrorKind::UnknownName, &["did you mean: INST_RETIRED.ANY"][..]),
        (
            "l2_rqsts.mis",
            ErrorKind::Attribute,
            &["\n  l2_rqsts.mis\n           ^^^\n", "did you mean: MISS", "DEMAND_DATA_RD_HIT"],
        ),
        ("MEM_LOAD_RETIRED:u", ErrorKind::UnitMask, &["unit mask", "L3_HIT"]),
        ("inst_retired.any_p:c=256", ErrorKind::BadValue, &["from 0 to 255", "\n                       ^^^"]),
        ("inst_retired.any_p:c=1:c=2", ErrorKind::BadValue, &["two values"]),
        ("inst_retired.any_p:ldlat=3", ErrorKind::Attribute, &["`ldlat`", "cmask"]),
        ("inst_retired.any_p:e", ErrorKind::Syntax, &["`edge` or `excl`"]),
        ("inst_retired.any_p:k=0", ErrorKind::Combination, &["no privilege level"]),
        ("INST_RETIRED:ANY_P:PREC_DIST", ErrorKind::Combination, &["PREC_DIST"]),
        ("sky::INST_RETIRED", ErrorKind::UnknownName, &["unknown model or PMU `sky`", "skl"]),
        ("cpu/l2_rqsts.mis/", ErrorKind::Attribute, &["did you mean: MISS"]),
        ("cycles:edge", ErrorKind::Syntax, &["`edge`"]),
    ] {
        let (found, message) = refusal("skylake", text);
        assert_eq!(found, kind, "{message}");
        phrases.iter().for_each(|phrase| assert!(message.contains(phrase), "no {phrase:?} in:\n{message}"));
    }
}

#[test]
fn a_known_event_that_the_machine_lacks_says_why() {
    let (_dir, machine) = machine_with(&[&[SKYLAKE][..], &PLAIN_CORE].concat());
    let absence = |text| event(&machine, text).absence;
    assert_eq!(absence("baclears.any"), None);
    assert_eq!(absence("frontend_retired.dsb_miss"), Some(Absence::NoTerm("frontend")));
    assert_eq!(absence("unc_arb_trk_requests.all"), Some(Absence::NoPmu("uncore_arb")));
    assert_eq!(absence("spr::INST_RETIRED:ANY_P"), Some(Absence::OtherModel("sapphirerapids")));
    let list = resolve("spr::INST_RETIRED:ANY_P,baclears.any", &machine).unwrap();
    assert_eq!(pmuon_events::plan(&list, &machine).iter().map(|group| group.members.len()).sum::<usize>(), 1);
}

#[test]
fn an_unknown_cpu_keeps_the_kernels_events_and_is_told_how_to_add_its_own() {
    let cpuinfo = ("proc/cpuinfo", "vendor_id : GenuineIntel\ncpu family : 21\nmodel : 1\nstepping : 0");
    let (_dir, machine) =
        machine_with(&[&[cpuinfo, ("pmu/cpu/events/slots", "event=0,umask=4")][..], &PLAIN_CORE].concat());
    assert_eq!(resolve("cycles,page-faults,slots,cpu/event=1/", &machine).unwrap().events.len(), 4);
    let message = resolve("inst_retired.any", &machine).unwrap_err().to_string();
    assert!(
        message.contains("GenuineIntel-21-1-0") && message.contains("pmuon catalog add DIR"),
        "{message}"
    );
}

#[test]
fn each_arm_core_type_has_its_own_model_and_only_the_events_that_it_implements() {
    let (_dir, machine) = machine_with(&[
        ("sys/devices/system/cpu/cpu0/regs/identification/midr_el1", "0x00000000412fd050"),
        ("sys/devices/system/cpu/cpu1/regs/identification/midr_el1", "0x00000000414fd0b0"),
        ("pmu/armv8_cortex_a55/type", "8"),
        ("pmu/armv8_cortex_a55/cpus", "0"),
        ("pmu/armv8_cortex_a55/format/event", "config:0-15"),
        ("pmu/armv8_cortex_a55/events/inst_retired", "event=0x0008"),
        ("pmu/armv8_cortex_a76/type", "9"),
        ("pmu/armv8_cortex_a76/cpus", "1"),
        ("pmu/armv8_cortex_a76/format/event", "config:0-15"),
        ("pmu/armv8_cortex_a76/events/inst_retired", "event=0x0008"),
        ("pmu/armv8_cortex_a76/events/l3d_cache", "event=0x002b"),
    ]);
    let models =
        machine.core_types().unwrap().iter().map(|core_type| core_type.model.as_ref().unwrap().name());
    assert_eq!(models.collect::<Vec<_>>(), ["cortex-a55", "cortex-a76"]);
    let types =
        |text| event(&machine, text).encodings.iter().map(|encoding| encoding.attr_type).collect::<Vec<_>>();
    assert_eq!((types("INST_RETIRED:u"), types("L3D_CACHE")), (vec![8, 9], vec![9]));
    assert_eq!(event(&machine, "L2D_CACHE").absence, Some(Absence::NotImplemented));
}

#[test]
fn a_chips_events_go_by_the_id_of_its_pmu() {
    let with_id = |id| {
        let midr = ("sys/devices/system/cpu/cpu0/regs/identification/midr_el1", "0x410fd034");
        let pmu = [
            ("pmu/imx8_ddr0/type", "12"),
            ("pmu/imx8_ddr0/cpumask", "0"),
            ("pmu/imx8_ddr0/format/event", "config:0-7"),
        ];
        let (_dir, machine) = machine_with(&[&[midr, ("pmu/imx8_ddr0/identifier", id)][..], &pmu].concat());
        resolve("imx8mm_ddr.read_cycles", &machine).ok().map(|list| codes(&list.events[0]))
    };
    assert_eq!(with_id("i.MX8MM"), Some(vec![("imx8_ddr0".to_owned(), 0x2a, 0)]));
    assert_eq!(with_id("i.MX8MQ"), None);
}

#[test]
fn a_saved_machine_encodes_as_the_original_did() {
    let cbox = [
        ("pmu/uncore_cbox_0/type", "15"),
        ("pmu/uncore_cbox_0/cpumask", "0"),
        ("pmu/uncore_cbox_0/format/event", "config:0-7"),
        ("pmu/uncore_cbox_0/format/umask", "config:8-15"),
    ];
    let (dir, original) =
        machine_with(&[&[SKYLAKE, ("proc/sys/kernel/nmi_watchdog", "1")][..], &PLAIN_CORE, &cbox].concat());
    let copy = dir.path().join("copy");
    original.save(&copy).unwrap();
    let saved = Machine::saved(&copy).unwrap();
    assert_eq!(saved.core_types().unwrap()[0].id, CpuId::parse("GenuineIntel-6-5E-3"));
    assert_eq!(saved.kernel_setting("nmi_watchdog"), Some(1));
    let encoding = event(&saved, "unc_cbo_cache_lookup.any_i").encodings.remove(0);
    assert_eq!((encoding.attr_type, encoding.config[0]), (15, 0x8834));
    assert!(original.save(&copy).unwrap_err().to_string().contains("not empty"));
    fs::write(copy.join("pmuon-machine"), "format 2\n").unwrap();
    assert!(Machine::saved(&copy).unwrap_err().to_string().contains("later release"));
}

/// Whatever resolves must resolve again, from its canonical name, to the same event.
/// These files are as users have stored them. They must never be changed to suit a release.
#[test]
fn a_machine_and_a_catalog_in_format_1_open_whole() {
    let catalog = "# Added by `pmuon catalog add` from x86
@format 1
@model futurelake cpu=GenuineIntel-21-1 vendor=intel
@table cpu general=2 fixed=3
WARP.JUMPS event=0x77 umask=2 counters=2 precise\tJumps to warp
@table uncore_imc general=4 fixed=0
UNC_M_LINES event=5 counters=0xf scale=64 unit=Bytes\tLines read
@metrics cpu
jump_share scale=1e2 unit=% sets=Warp\tJumps in a cycle\tWARP.JUMPS / cycles";
    let files = [
        ("pmuon-machine", "format 1"),
        ("cpu-id", "GenuineIntel-21-1-0"),
        ("catalogs/futurelake.txt", catalog),
        ("proc/sys/kernel/nmi_watchdog", "1"),
        ("sys/devices/system/cpu/online", "0-3"),
        ("sys/kernel/tracing/events/sched/sched_switch/id", "316"),
        ("pmu/tracepoint/type", "2"),
        ("pmu/uncore_imc_0/type", "19"),
        ("pmu/uncore_imc_0/cpumask", "0"),
        ("pmu/uncore_imc_0/format/event", "config:0-7"),
    ];
    let (dir, _) = machine_with(&[&files[..], &PLAIN_CORE].concat());
    let saved = Machine::saved(dir.path()).unwrap();
    let [jumps, lines, switches] =
        ["warp.jumps", "unc_m_lines", "sched:sched_switch"].map(|name| event(&saved, name));
    let code = |event: &Event| (event.encodings[0].attr_type, event.encodings[0].config[0]);
    assert_eq!([code(&jumps), code(&lines), code(&switches)], [(4, 0x277), (19, 5), (2, 316)]);
    assert_eq!((jumps.encodings[0].counters, lines.scale, &lines.unit[..]), (Some(2), 64.0, "Bytes"));
    assert_eq!(pmuon_events::describe::event(&jumps, &saved).unwrap(), "Jumps to warp");
    let share = &pmuon_events::metric::select("warp", &saved).unwrap()[0];
    assert_eq!(share.evaluate(&[Some(1.0), Some(4.0)], 1.0), Some(25.0));
    assert_eq!(saved.kernel_setting("nmi_watchdog"), Some(1));
}

fn assert_round_trip(text: &str, machine: &Machine) {
    for first in resolve(text, machine).into_iter().flat_map(|list| list.events) {
        let again = event(machine, &first.canonical_name());
        assert_eq!(
            (codes(&again), again.modifiers, again.canonical_name()),
            (codes(&first), first.modifiers, first.canonical_name()),
            "{text}"
        );
    }
}

#[test]
fn every_vendor_name_of_every_model_encodes_and_round_trips() {
    let (mut names, mut seen) = (0, Vec::new());
    for name in Model::names().unwrap() {
        let (model, machine) = (Model::named(name).unwrap(), Machine::model(name).unwrap());
        if !seen.contains(&model.name()) {
            seen.push(model.name());
            for named in model.units().iter().flat_map(|unit| unit.vendor_events()) {
                let text = format!("{}::{}", model.name(), named.name);
                assert_eq!(model.encode(&text).unwrap().entry().name(), named.name);
                let value = if named.name == "OFFCORE_RESPONSE" { ":offcore_rsp=1" } else { "" };
                assert_round_trip(&format!("{text}{value}"), &machine);
                names += 1;
            }
        }
    }
    assert!(names > 55_000, "{names}");
}

#[test]
fn a_canonical_name_keeps_the_rate() {
    let machine = Machine::model("skylake").unwrap();
    for text in ["cycles/period=100/u", "cpu/event=1,freq=99/", "INST_RETIRED:ANY_P:period=7"] {
        let event = resolve(text, &machine).unwrap().events.remove(0);
        let again = resolve(&event.canonical_name(), &machine).unwrap().events.remove(0);
        assert!(again.modifiers.period + again.modifiers.frequency > 0, "{text}");
        assert_eq!(again.modifiers, event.modifiers, "{text}");
    }
}

#[test]
fn a_canonical_name_keeps_the_terms_for_samples() {
    let machine = Machine::model("skylake").unwrap();
    for (text, canonical) in [
        ("cpu-cycles/Call-Graph=FP/u", "cycles/call-graph=fp/u"),
        ("cycles/branch_type='user,cond',period=9/", "cycles/branch_type=cond+u/period=9"),
        ("cpu/max-stack=0x10,event=1,time=0/k", "cpu/event=1,time=0,max-stack=16/k"),
        ("cpu/branch_type=no/", "cpu/branch_type=no/"),
        ("r1a8/call-graph='dwarf,1024'/", "r1a8/call-graph='dwarf,1024'/"),
        (
            "inst_retired.any_p:c=1/stack-size=64/pp",
            "skylake::INST_RETIRED.ANY_P:cmask=1/stack-size=64/precise=2",
        ),
        ("l1-misses/branch_type=mispred/", "l1-misses/branch_type=any+mispred/"),
        ("mem:0x1000/8:w/call-graph=fp/", "mem:0x1000/8:w/call-graph=fp/"),
    ] {
        let (first, again) = (event(&machine, text), event(&machine, canonical));
        assert_eq!([first.canonical_name(), again.canonical_name()], [canonical; 2]);
        assert_eq!((codes(&again), again.modifiers), (codes(&first), first.modifiers), "{text}");
    }
}

fn written_events() -> impl Strategy<Value = (&'static str, String)> {
    let parts = [
        ":u", ":k", ":uk", ":pp", ":D", ":W", ":I", ":H", ":c=1", ":c=0x10", ":i", ":e=1", ":edge", ":t",
        ":ldlat=9", ":ANY", ":ALL", ":MISS", ":0x3", ":excl",
    ];
    let models = ["skylakex", "alderlake", "amdzen4", "neoverse-n1", "power10", "itanium2"];
    let choices = (
        prop::sample::select(models.to_vec()),
        any::<prop::sample::Index>(),
        0..6,
        prop::sample::subsequence(parts.to_vec(), 0..4).prop_shuffle(),
    );
    choices.prop_map(|(name, index, form, parts)| {
        let model = Model::named(name).unwrap();
        let unit = &model.units()[0];
        let names: Vec<_> = unit.vendor_events().chain(unit.libpfm_events()).collect();
        let (event, parts) = (&index.get(&names).name, parts.concat());
        let text = match form {
            0 => format!("{name}::{}{parts}", event.replace('.', ":")),
            1 => format!("{}{parts}", event.split(['.', ':']).next().unwrap()),
            2 => format!("{}/{},event=7/{parts}", unit.name(), event.replace(':', ".")),
            3 => format!("{{{}}}:k", event.to_lowercase()),
            _ => format!("{event}{parts}"),
        };
        (name, text)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn canonical_names_parse_back_to_the_same_event((model, text) in written_events()) {
        assert_round_trip(&text, &Machine::model(model).unwrap());
    }

    #[test]
    fn no_text_panics_the_encoder((model, text) in written_events(), at in any::<prop::sample::Index>(), junk in "[ -~é]{0,6}") {
        let (before, after) = text.split_at(at.index(text.len() + 1));
        let (text, model) = (format!("{before}{junk}{after}"), Machine::model(model).unwrap());
        let _ = model.core_types().unwrap()[0].model.as_ref().unwrap().encode(&text);
        assert_round_trip(&text, &model);
    }
}
