//! Lists of events, and settings that cannot work.

use std::time::{Duration, Instant};

use pmuon::region::{self, Config};
use pmuon::{Error, Source, Status};
use pmuon_testkit::{as_ordinary_user, in_own_process, require, touch_pages};

use super::{measured, values};
use crate::support::{assert_says, exact, repeated};

#[test]
fn regions_take_any_number_of_events_in_the_order_written() {
    require!(Counting);
    in_own_process(|| {
        for size in (1..=8).chain([17]) {
            let report =
                measured(&format!(" dummy, Duration_Time ,{},", repeated("page-faults", size)), || {
                    pmuon::region!("work");
                    touch_pages(5);
                });
            let values = values(&report.regions[0].inclusive);
            assert_eq!((values[0], &values[2..]), (0, &vec![5; size][..]));
            assert_eq!(report.event("duration_time"), Some(1));
        }
    });
}

#[test]
fn regions_measure_wall_time() {
    require!(Counting);
    in_own_process(|| {
        let start = Instant::now();
        let report = measured("duration_time", || {
            pmuon::region!("sleep");
            std::thread::sleep(Duration::from_millis(20));
        });
        let wall_time = Duration::from_nanos(exact(report.regions[0].inclusive[0]));
        assert!((Duration::from_millis(20)..start.elapsed()).contains(&wall_time), "{report}");
    });
}

#[test]
fn regions_give_the_cause_for_an_event_that_cannot_be_counted() {
    require!(NoPmu);
    in_own_process(|| {
        let report = measured("{cycles,page-faults},instructions", || {
            pmuon::region!("work");
            touch_pages(5);
        });
        let counts = &report.regions[0].inclusive;
        assert_eq!(Vec::from_iter(counts.iter().map(|count| count.value())), [None, Some(5), None]);
        assert_eq!((counts[0].status(), report.events[0].overhead), (Status::Unsupported, None));
        assert_says(report, &["cannot count `cycles`, `instructions`: this machine exposes no hardware PMU"]);
        assert!(matches!(Config::new().events("cycles").start(), Err(Error::CannotCount(_))));
    });
}

#[test]
fn regions_of_an_ordinary_user_say_what_they_cover() {
    require!(Paranoid2);
    as_ordinary_user(|| {
        let report = measured("page-faults,context-switches,cpu-migrations", || {
            pmuon::region!("work");
            (0..3).for_each(|_| std::thread::sleep(Duration::from_millis(2)));
        });
        let [_, switches, migrations] = report.regions[0].inclusive[..] else { panic!("{report}") };
        assert!(exact(switches) > 0, "{report}");
        assert_eq!((switches.source(), migrations.status()), (Source::Rusage, Status::Denied));
        assert_says(report, &["page-faults:u", "cannot count `cpu-migrations`"]);
    });
}

#[test]
fn regions_refuse_bad_settings_and_leave_the_file_alone() {
    require!(Counting);
    in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("regions.txt");
        std::fs::write(&file, "earlier").unwrap();
        let config = Config::new().events("page-faults").output(&file);
        for (bad, cause) in [
            (config.clone().events("page-fautls"), "page-faults"),
            (config.clone().events("{duration_time,page-faults}"), "outside braces"),
            (config.clone().events(" , "), "the event list is empty"),
            (config.clone().events(repeated("page-faults", 257)), "up to 256 events"),
            (config.clone().output(folder.path()), "Is a directory"),
            (config.clone().output(folder.path().join("absent/regions.txt")), "in a folder that exists"),
        ] {
            assert_says(bad.start().unwrap_err(), &[cause]);
            assert!(!region::is_enabled());
        }
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "earlier");

        config.clone().start().unwrap();
        assert_says(config.start().unwrap_err(), &["started already"]);
        drop(region::enter("tab\there \x1b[2J"));
        let report = region::finish().unwrap();
        assert_eq!(std::fs::read_to_string(&file).unwrap(), format!("{report}\n"));
        assert_says(report, &["\ntab\\there \\u{1b}[2J  "]);
    });
}
