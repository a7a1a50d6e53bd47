//! Tests perfmon 1.x's `perfmonctl` through C programs: our own, and the `main` functions of two of others'.

use pmuon_testkit::{Binding, CProgram, original_text, output_of, require};

const LIBRARY: Binding = Binding {
    package: env!("CARGO_MANIFEST_DIR"),
    library: "pmuon_perfmon1",
    soname: "libpfm.so.2",
    include: &["include", "tests/control"],
};
const ITANIUM: (&str, &str) = ("LIBPFM_FORCE_PMU", "itanium2");
const FAULTS: (&str, &str) =
    ("PMUON_EVENT_MAP", "cpu_cycles=page-faults,ia64_inst_retired=page-faults,branch_event=page-faults");

macro_rules! cases {
    ($($case:ident($need:ident);)*) => {$(
        #[test]
        fn $case() {
            require!($need);
            let Some(program) = LIBRARY.program("tests/control/contexts.c") else { return };
            output_of(program.command().arg(stringify!($case)).envs([ITANIUM, FAULTS]));
        }
    )*};
}

cases! {
    counting_and_destroying(Counting);
    a_signal_for_each_period(Counting);
    a_buffer_that_notifies(Counting);
    a_buffer_that_empties_itself(Counting);
    another_task_with_blocking(Counting);
    contexts_of_reaped_tasks_are_freed(Counting);
    closing_every_descriptor(Counting);
    one_cpu(WholeCpus);
    bad_calls(Counting);
}

/// The `main` of an original, after our header for it. `tests/for-lab.sh` does the same.
fn original(prefix: &str, name: &str) -> Option<CProgram> {
    LIBRARY.program_from(&format!("{name}.c"), &["-w"], || {
        let text = original_text(prefix)?;
        Some(format!("#include \"before_{name}.h\"\n{}", &text[text.find("int\nmain(").unwrap()..]))
    })
}

fn counts(printed: &str) -> Vec<u64> {
    printed.lines().map(|line| line.split_whitespace().nth(1).unwrap().parse().unwrap()).collect()
}

#[test]
fn the_self_counting_program_counts_mapped_events() {
    require!(Counting);
    let Some(program) = original("001", "self") else { return };
    for pmu in ["", "itanium2"] {
        let counts = counts(&output_of(program.command().envs([(ITANIUM.0, pmu), FAULTS])));
        assert!(counts.len() == 2 && counts.iter().all(|count| (1000..1040).contains(count)), "{counts:?}");
    }
}

#[test]
fn lab_the_self_counting_program_counts_its_loop() {
    require!(ExactLab);
    let Some(program) = original("001", "self") else { return };
    let [cycles, instructions] = counts(&program.run(&[]))[..] else { panic!("it has two events") };
    println!("{instructions} instructions");
    assert!((20_000_000..20_020_000).contains(&instructions) && cycles == 4 * instructions);
}

#[test]
fn the_branch_sampler_runs_on_a_mapped_event_with_an_empty_btb() {
    require!(Counting);
    let Some(program) = original("003", "btb") else { return };
    let output = program.command().envs([ITANIUM, FAULTS]).output().unwrap();
    let [printed, said] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(
        output.status.success() && printed.ends_with("\n50 samples, 3 notifications, 0 branches\n"),
        "{printed}{said}"
    );
    assert!(said.lines().count() == 1 && said.contains("the BTB stays empty"), "{said}");
}

#[test]
fn the_branch_sampler_is_told_why_it_cannot_run() {
    require!(NoPmu);
    let Some(program) = original("003", "btb") else { return };
    let output = program.command().envs([ITANIUM]).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(said.starts_with("perfmon: cannot load BRANCH_EVENT: cannot record branches"), "{said}");
    assert!(said.lines().count() == 2 && said.ends_with(&format!("errno {}\n", libc::EOPNOTSUPP)), "{said}");
}

#[test]
fn the_example_counts() {
    require!(Counting);
    let Some(program) = LIBRARY.program("examples/count.c") else { return };
    let printed = output_of(program.command().envs([FAULTS]));
    assert!(printed.trim().strip_suffix(" cycles").unwrap().parse::<u64>().unwrap() > 0, "{printed}");
}
