//! Support for pmuon's tests. It does not use pmuon, so a fault there cannot make a test skip.
//!
//! | For | Use |
//! |---|---|
//! | a program with known counts | [`Script`], [`instruction_loop`] |
//! | programs for a tracer to follow | [`branching`], [`habits`] |
//! | functions with known counts | [`calls`], [`plugin`], [`panics`] |
//! | a program with a known profile | [`Split`], [`arrays`] |
//! | a recording of hardware that the machine lacks | [`PerfData`] |
//! | known counts in the test's own thread | [`touch_pages`], [`FreshPages`], [`Watched`], [`make_calls`], [`spin`] |
//! | C programs that use a binding | [`Binding`], [`original_program`] |
//! | skipping aloud | [`require!`] with a [`Need`], or [`skip!`] |
//! | other privileges | [`as_ordinary_user`], [`ordinary_user_command`], [`block_perf_events`] |
//! | races, kills and leaks | [`attempts`], [`moment`] |
//! | isolation | [`in_own_process`], [`ScratchCgroup`], [`lock_breakpoints`] |
//!
//! Everything here panics on failure.
#![allow(unsafe_code)]

mod binding;
mod calls;
mod chance;
mod installed;
mod isolation;
mod needs;
mod perf_data;
mod programs;
mod script;
mod split;
mod stepped;
mod traces;
mod work;

pub use binding::{Binding, CProgram, has_tools, original_program, original_text, output_of, source_tree};
pub use calls::{CALLS_WATCHPOINT, calls, panics, plugin};
pub use chance::{attempts, moment};
pub use isolation::{
    BreakpointLock, ORDINARY_USER, Offline, ScratchCgroup, as_ordinary_user, block_perf_events,
    block_system_call, in_own_process, lock_breakpoints, ordinary_user_command,
};
pub use needs::{Lab, Need, is_root, lab, paranoid, report_skip};
pub use perf_data::{MadeUpEvent, PerfData};
pub use programs::{LOOP_INSTRUCTIONS, arrays, instruction_loop};
pub use script::{Running, Script};
pub use split::Split;
pub use stepped::{Logged, branching, habits};
pub use traces::spe_packet;
pub use work::{
    FreshPages, TRACEPOINT, Watched, allowed_cpus, make_calls, move_to_cpu, spin, spin_addresses, touch_pages,
};
