//! Runs each case of `faults.c`.

use pmuon_testkit::{attempts, output_of, require};

use crate::LIBRARY;

macro_rules! cases {
    ($($case:ident [$($need:ident),*] $usual:literal $soak:literal;)*) => {$(
        #[test]
        fn $case() {
            require!(Counting $(, $need)*);
            // The sanitizer hides the allocator's accounts, and can deadlock in the child of a threaded program.
            let flags = ["-fno-sanitize=address"];
            let Some(program) = LIBRARY.program_with("tests/control/faults.c", &flags) else { return };
            let mut command = program.command();
            command.arg(stringify!($case)).env("ATTEMPTS", attempts($usual, $soak).to_string());
            command.env("LIBPFM_FORCE_PMU", "itanium2").env("PMUON_EVENT_MAP", " CPU_Cycles = Page-Faults,\r\n");
            print!("{}", output_of(&mut command));
        }
    )*};
}

cases! {
    closing_every_descriptor [] 1 1;
    closing_all_but_its_own_descriptor [] 1 1;
    flat [] 100 1_000_000;
    few_descriptors [] 1 1;
    no_locked_memory [Root, Paranoid2] 1 1;
    fork_among_threads [] 20 1000;
    vanishing_task [] 40 2000;
}
