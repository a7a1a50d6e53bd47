//! Address spaces and the ordering queue, against the simplest models of them.

use pmuon::record::{Task, Thread};
use pmuon_profile::maps::{AddressSpace, AddressSpaces, Mapping};
use pmuon_profile::order::Queue;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::made_up::seeded;

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_address_means_what_was_last_mapped_there(changes in vec((0..40_u64, 0..40_u64, any::<bool>()), 0..12)) {
        let (mut space, mut model) = (AddressSpace::default(), [None; 41]);
        for (content, &(start, end, maps)) in changes.iter().enumerate() {
            if maps { space.map(Mapping { start, end, offset: 100, content }) } else { space.unmap(start, end) }
            (start..end).for_each(|address| model[address as usize] = maps.then_some((content, 100 + address - start)));
        }
        for (address, expected) in (0..).zip(model) {
            prop_assert_eq!(space.find(address).map(|found| (found.content, found.offset_of(address))), expected);
            let mut gap = space.gap(address).take_while(|&other| other < 41);
            prop_assert!(expected.is_some() || gap.clone().any(|other| other == address) && gap.all(|other| model[other as usize].is_none()));
        }
    }

    #[test]
    fn rounds_that_overlap_their_neighbours_come_out_sorted(rounds in vec(vec(0..60_u64, 0..6), 0..8), is_held: bool) {
        let (mut queue, mut pushed, mut popped) = (Queue::default(), Vec::new(), Vec::new());
        for (round, times) in (0..).zip(rounds.iter().map(Some).chain([None])) {
            for time in times.into_iter().flatten().map(|time| 10 * round + if is_held { *time } else { time % 20 }) {
                queue.push(time, &vec![time as u8; pushed.len() % 5], (time, pushed.len()));
                pushed.push((time, pushed.len()));
            }
            if times.is_some() { queue.end_round() } else { queue.end() }
            queue.hold_after(if is_held { 10 * round + 19 } else { u64::MAX });
            while let Some((bytes, (time, index))) = queue.pop() {
                prop_assert_eq!(bytes, vec![time as u8; index % 5]);
                popped.push((time, index));
            }
        }
        pushed.sort_unstable();
        prop_assert_eq!(popped, pushed);
    }
}

#[test]
fn a_process_is_forgotten_long_after_its_last_thread() {
    let mut spaces = AddressSpaces::default();
    let born = |pid, tid, parent| Task {
        thread: Thread { pid, tid },
        parent: Thread { pid: parent, tid: parent },
        time: 0,
        already_running: false,
    };
    spaces.map(1, Mapping { start: 0, end: 8, offset: 0, content: () });
    spaces.fork(&born(1, 2, 1));
    spaces.exit(Thread { pid: 1, tid: 1 });
    for pid in 10..2000 {
        spaces.fork(&born(pid, pid, 1));
        spaces.exit(Thread { pid, tid: pid });
    }
    assert_eq!([1, 10, 1999].map(|pid| spaces.find(pid, 4).is_some()), [true, false, true]);
    spaces.exec(1);
    assert!(spaces.find(1, 4).is_none() && spaces.find(1999, 4).is_some());
}
