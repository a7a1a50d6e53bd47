//! What samples add up to.

use pmuon::record::ByteOrder::Little;
use pmuon::record::{Fields, Stack};
use pmuon_profile::aggregate::{Aggregate, Columns, Direction, tabulate};
use pmuon_profile::replay::Truncation;
use pmuon_profile::unwind::Cut;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::made_up::{A, B, C, MadeUp, module, rows, seeded, sum, with_modules};

/// Each tally's thread, modules from the outermost, and samples, sorted.
fn stacks(summed: &Aggregate) -> Vec<String> {
    let profile = &summed.profile;
    let mut lines = Vec::from_iter(profile.tallies.iter().map(|tally| {
        let stacks = std::iter::successors(Some(tally.stack), |&stack| profile.stacks[stack as usize].caller);
        let mut names = Vec::from_iter(
            stacks
                .map(|stack| module(summed, &profile.frames[profile.stacks[stack as usize].frame as usize])),
        );
        names.reverse();
        format!("{} {} {}", profile.threads[tally.thread as usize].name, names.join(";"), tally.samples)
    }));
    lines.sort();
    lines
}

#[test]
fn a_sample_sees_the_mappings_and_name_of_its_own_time() {
    let mut made = with_modules(Little);
    // One CPU's ring is emptied a round before the other's, which has what happened earlier.
    made.sample(10, 7, &[A, B]).sample(30, 7, &[A, B]).sample(50, 8, &[A, B]).sample(70, 8, &[A, B]).round();
    made.mmap(20, 7, B - 8, 16, "/no/such/new").fork(40, 7, 8).mmap(45, 7, 0, 1 << 20, "/no/such/later");
    made.comm(60, 8, "eight").sample(80, 9, &[A]).round();
    let expected = [":9 ? 1", "eight new;a 1", "seven b;a 1", "seven new;a 2"];
    assert_eq!(stacks(&sum(&made.file()).unwrap()), expected);
}

#[test]
fn a_groups_counts_become_each_members_periods() {
    let mut made = MadeUp { more: Fields::READ, ..with_modules(Little) };
    for (time, address, first, second) in [(1, A, 100, 7), (2, B, 250, 7), (3, B, 300, 10)] {
        made.sample_of(1, 1, time, 7, &[2, first, 1, second, 2], &[address]);
    }
    let summed = sum(&made.file()).unwrap();
    assert_eq!(rows(&summed), ["first b 2 200", "first a 1 100", "second a 1 7", "second b 1 3"]);
    assert_eq!(summed.totals.samples, 3);
}

#[test]
fn a_groups_periods_do_not_depend_on_when_user_frames_come() {
    let mut made = MadeUp { more: Fields::READ, ..with_modules(Little) };
    made.sample_of(1, 1, 1, 7, &[1, 100, 1], &[A, Stack::DEFERRED, 50]).sample_of(
        1,
        1,
        2,
        7,
        &[1, 130, 1],
        &[B],
    );
    let summed = sum(&made.sideband(22, 3, 7, &[&made.words(&[50, 1, A])]).file()).unwrap();
    assert_eq!(rows(&summed), ["first a 1 100", "first b 1 30"]);
}

#[test]
fn losses_are_counted_once() {
    let mut made = with_modules(Little);
    let (ring, summary, hardware) = (made.words(&[1, 5]), made.words(&[5]), made.words(&[2]));
    made.sideband(2, 1, 7, &[&ring]).sideband(13, 2, 7, &[&hardware]).sideband(13, 0, 7, &[&summary]);
    made.sample(3, 7, &[A]).sample(4, 7, &[A]).sample_of(99, 1, 5, 7, &[], &[A]);
    let summed = sum(&made.file()).unwrap();
    assert_eq!((summed.totals.lost(), summed.totals.samples, summed.totals.of_unknown_events), (7, 3, 1));
    assert_eq!(summed.profile.notes[0], "7 of 10 (70.0%) samples were lost while recording");
}

#[test]
fn cut_off_stacks_share_a_root_and_give_their_causes() {
    let mut made = with_modules(Little);
    made.sample(1, 7, &[A, B]).sample(2, 7, &[A, B, Cut::TooDeep.mark()]).sample(3, 7, &[A, 0x7777, 0x8888]);
    let summed = sum(&made.sample(4, 7, &[C; 127]).sample(5, 7, &[C; 126]).file()).unwrap();
    assert_eq!(stacks(&summed)[2..4], ["seven cut;?;a 1", "seven cut;b;a 1"]);
    let causes = [Truncation::Unwinding(Cut::TooDeep), Truncation::KernelLimit, Truncation::BadFramePointer];
    assert_eq!(summed.totals.truncations, causes.map(|cause| (cause, 1)).into());
    assert!(summed.totals.truncation_note().unwrap().starts_with("3 of 5 (60.0%) stacks are cut off"));
}

#[test]
fn deferred_user_frames_are_joined_to_their_samples() {
    let mut made = with_modules(Little);
    for (time, cookie) in [(1, 50), (2, 50), (3, 51)] {
        made.sample(time, 7, &[A, Stack::DEFERRED, cookie]);
    }
    let summed = sum(&made.sideband(22, 4, 7, &[&made.words(&[50, 3, A, B, C])]).file()).unwrap();
    assert_eq!(stacks(&summed), ["seven c;b;a 2", "seven cut;a 1"]);
}

#[test]
fn a_branch_stack_of_calls_gives_the_user_frames() {
    let mut made = MadeUp { more: Fields::BRANCH_STACK, ..with_modules(Little) };
    let (chain, calls) = ([2, Stack::USER, A], [2, B, A - 8, 0, C, B - 8, 0]);
    made.record(
        9,
        2,
        &[
            &made.words(&[1, A]),
            &made.thread(7),
            &made.words(&[1, 10]),
            &made.words(&chain),
            &made.words(&calls),
        ],
    );
    assert_eq!(stacks(&sum(&made.file()).unwrap()), ["seven c;b;a 1"]);
}

#[test]
fn graphs_follow_callers_or_callees_above_the_limit() {
    let mut made = with_modules(Little);
    for (stack, period) in [(&[A, B, C][..], 60), (&[A, C], 30), (&[A, A, C], 1), (&[B, C], 9)] {
        made.sample_of(1, period, 1, 7, &[], stack);
    }
    let summed = sum(&made.file()).unwrap();
    let first_graph = |children, direction| {
        let columns =
            Columns { module: true, children, graph: Some((direction, 0.05)), ..Columns::default() };
        Vec::from_iter(tabulate(&summed, columns)[0].rows[0].graph.iter().map(|branch| {
            format!(
                "{} {} {}",
                branch.depth,
                module(&summed, &summed.profile.frames[branch.frame as usize]),
                branch.sum.weight
            )
        }))
    };
    assert_eq!(first_graph(false, Direction::Callers), ["0 a 91", "1 b 60", "2 c 60", "1 c 30"]);
    assert_eq!(first_graph(true, Direction::Callees), ["0 c 100", "1 b 69", "2 a 60", "1 a 31"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn children_count_each_sample_once_however_it_recurses(samples in vec((vec(select(&[A, A + 1, B, C][..]), 1..7), 1..100_u64), 1..30)) {
        let mut made = with_modules(Little);
        samples.iter().for_each(|(stack, period)| _ = made.sample_of(1, *period, 1, 7, &[], stack));
        let summed = sum(&made.file()).unwrap();
        for row in &tabulate(&summed, Columns { module: true, children: true, ..Columns::default() })[0].rows {
            let is_here = |address: &u64| ["a", "b", "c"][(address >> 12) as usize - 1] == module(&summed, &row.frame);
            let weigh = |depth| samples.iter().filter(|(stack, _)| stack.iter().take(depth).any(is_here)).map(|sample| sample.1).sum();
            prop_assert_eq!((row.own.weight, row.with_children.weight), (weigh(1), weigh(usize::MAX)));
        }
    }
}
