//! The arithmetic of merged counts.

use pmuon_testkit::{Script, require};
use serde_json::{Value, json};

use super::{Job, assert_line, count, document, fields, spread};
use crate::support::Run;

#[test]
fn real_runs_add_up_exactly_with_intervals_and_repeats() {
    require!(Breakpoints);
    let (job, script) = (Job::new(), Script::new(""));
    for (rank, (flags, writes)) in (0..).zip([("", 20), ("-I 1", 60), ("-r 2", 10)]) {
        let words = format!("stat --json -o out.json -e {}:u {flags} --", script.breakpoint());
        let steps = script.with_steps(format!("write {0} sleep 5000 write {0}", writes / 2));
        assert_eq!(job.in_rank(rank, 3, &words).args(steps.argv()).run().status, Some(0));
    }
    let merged = job.merged("out.%r.json", 0);
    let figures = fields(&merged["counts"][0], "sum min min_rank mean max max_rank imbalance_percent");
    let figures = Vec::from_iter(figures.as_array().unwrap().iter().map(|figure| figure.as_f64().unwrap()));
    assert_eq!(figures, [90.0, 10.0, 2.0, 30.0, 60.0, 1.0, 100.0]);
    assert_eq!(
        fields(&merged, "complete ranks notes"),
        json!([true, 3, ["rank 2: the figures are means of 2 runs"]])
    );
}

#[test]
fn estimates_stay_marked_and_a_missing_count_is_not_zero() {
    let large = (1_u64 << 62) + 1;
    let mut denied = count("c", Value::Null, "denied");
    denied["reason"] = "not for you".into();
    let mut narrowed = count("e", 1, "exact");
    narrowed["levels"] = json!(["user"]);
    let job = Job::with_counts([
        json!([
            count("a", large, "exact"),
            count("b", 1000, "estimated"),
            denied,
            count("d", 5, "exact"),
            narrowed,
            count("a", 7, "exact")
        ]),
        json!([
            count("a", large + 1, "exact"),
            count("b", 3000, "exact"),
            count("c", 8, "exact"),
            count("e", 9, "exact"),
            count("a", 7, "exact")
        ]),
    ]);
    let counts = &job.merged(".", 0)["counts"];
    assert_eq!(spread(&counts[0]), json!([2 * large + 1, large, 0, large + 1, 1]));
    let rows = counts.as_array().unwrap()[1..]
        .iter()
        .map(|row| fields(row, "event sum partial_sum min status ranks_without"));
    assert_eq!(
        Value::from_iter(rows),
        json!([
            ["b", 4000, null, 1000, "estimated", []],
            ["c", null, 8, 8, "denied", [0]],
            ["d", null, 5, 5, "absent", [1]],
            ["e", null, 9, 9, "absent", [0]],
            ["a", 14, null, 7, "exact", []],
        ])
    );
    let table = job.merge(". --per-rank").stdout;
    assert_line(&table, "~4,000 ~1,000 0 ~2,000 ~3,000 1 50.0% b");
    assert_line(&table, "≥8 8 1 8 8 1 0.0% c");
    assert_line(&table, "<denied> rank 0 on node");
    assert_line(&table, "note: no value for `c` in rank 0: not for you");
    job.merge(". -e f").assert_fails(1, &["no rank has the event `f`"]);
}

#[test]
fn a_ratio_is_that_of_the_sums_and_a_formula_is_never_added() {
    let lap = |rank, time: Option<u64>, instructions: u64, cycles: u64| {
        let ipc = json!({"name": "ipc", "event": "instructions", "value": instructions as f64 / cycles as f64, "divisor": cycles, "status": "exact"});
        let formula = json!({"name": "retiring", "value": 50.0, "status": "exact"});
        document(
            rank,
            2,
            json!({"time_ns": time, "function": {"name": "f", "outermost_calls": 2}, "counts": [count("instructions", instructions, "exact")], "metrics": [ipc, formula]}),
        )
    };
    let job = Job::new();
    // Ranks that share a stream take turns in it.
    let laps = [
        lap(0, Some(1000), 400, 100),
        lap(1, None, 100, 400),
        lap(0, Some(2000), 0, 0),
        lap(0, Some(3000), 300, 300),
    ];
    job.write("all", laps.map(|lap| lap.to_string()).join("\n"));
    let merged = job.merged("all", 0);
    assert_eq!(spread(&merged["counts"][0]), json!([800, 100, 1, 700, 0]));
    assert_eq!(spread(&merged["counts"][1]), json!([8, 2, 1, 6, 0]));
    assert_eq!(spread(&merged["times"][0]), json!([4000, 1000, 1, 3000, 0]));
    assert_eq!(fields(&merged["metrics"][0], "overall sum min max"), json!([1.0, null, 0.25, 1.75]));
    assert_eq!(
        fields(&merged["metrics"][1], "overall sum partial_sum max ranks_without"),
        json!([null, null, null, 50.0, [0]])
    );
}

#[test]
fn an_interval_that_never_had_a_counter_is_filled_in_at_the_mean_rate() {
    let job = Job::new();
    let lap = |time, values: [(Option<u64>, u64); 3]| {
        let counts = values.map(|(value, enabled)| {
            let status = if value.is_some() { "exact" } else { "not-scheduled" };
            json!({"event": "cycles", "value": value, "status": status, "enabled_ns": enabled})
        });
        document(0, 1, json!({"time_ns": time, "counts": counts})).to_string()
    };
    // The second slept through its only other interval, and the third lost its CPU.
    let first = lap(1000, [(None, 250), (None, 250), (None, 0)]);
    job.write("all", first + &lap(2000, [(Some(80), 1000), (Some(0), 0), (Some(80), 1000)]));
    let rows = job.merged("all", 0)["counts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| fields(row, "sum status"))
        .collect::<Value>();
    assert_eq!(rows, json!([[100, "estimated"], [null, "not-scheduled"], [null, "not-scheduled"]]));
}

#[test]
fn an_interval_in_which_the_event_was_disabled_adds_nothing() {
    let job = Job::new();
    let lap = |time, values: [Option<u64>; 2]| {
        let reason = pmuon::Cause::Disabled.to_string();
        let disabled = json!({"event": "cycles", "value": null, "status": "not-scheduled", "reason": reason});
        let counts =
            values.map(|value| value.map_or(disabled.clone(), |value| count("cycles", value, "exact")));
        document(0, 1, json!({"time_ns": time, "counts": counts})).to_string()
    };
    job.write("all", lap(1000, [None; 2]) + &lap(2000, [Some(80), None]) + &lap(3000, [None; 2]));
    let merged = job.merged("all", 0);
    let rows =
        Value::from_iter(merged["counts"].as_array().unwrap().iter().map(|row| fields(row, "sum status")));
    assert_eq!(rows, json!([[80, "exact"], [null, "not-scheduled"]]));
}

#[test]
fn an_event_is_chosen_by_the_case_of_its_modifier() {
    let job = Job::new();
    let counts = [count("cycles:p", 1, "exact"), count("cycles:P", 2, "exact")];
    job.write("all", document(0, 1, json!({"counts": counts})));
    let sums = |event| {
        let merged = job.merged(&format!("-e {event} all"), 0);
        Value::from_iter(merged["counts"].as_array().unwrap().iter().map(|row| row["sum"].clone()))
    };
    assert_eq!([sums("cycles:p"), sums("cycles:P"), sums("CYCLES")], [json!([1]), json!([2]), json!([1, 2])]);
}

#[test]
fn cpus_add_up_unless_ranks_counted_the_same_ones() {
    let merged = |places: [(&str, &str); 2], is_package_wide: bool| {
        let job = Job::new();
        for (rank, (host, cpus)) in places.into_iter().enumerate() {
            let on = |cpu| json!({"event": "cycles", "value": 10, "status": "exact", "cpu": cpu, "package_wide": is_package_wide});
            let busy = |cpu| json!({"name": "cpus_used", "value": 0.5, "divisor": 1000, "status": "exact", "cpu": cpu});
            let more =
                json!({"host": host, "cpus": cpus, "counts": [on(0), on(1)], "metrics": [busy(0), busy(1)]});
            job.write(&rank.to_string(), document(rank, 2, more));
        }
        let merged = job.merged(".", 0);
        assert_eq!(merged["metrics"][0]["max"], 1.0);
        fields(&merged["counts"][0], "sum max")
    };
    assert_eq!(merged([("a", "all"), ("b", "all")], true), json!([40, 20]));
    assert_eq!(merged([("a", "0-1"), ("a", "2-3")], false), json!([40, 20]));
    assert_eq!(merged([("a", "0-1"), ("a", "2-3")], true), json!([null, 20]));
    assert_eq!(merged([("a", "0-1"), ("a", "1-2")], false), json!([null, 20]));
    assert_eq!(merged([("a", "all"), ("a", "1-2")], false), json!([null, 20]));
}
