//! No formula panics, or gives a value that is not a number.
#![no_main]

use serde_json::{Value, json};

mod events;

// `;` parts the formulas of M0, M1 and M2.
libfuzzer_sys::fuzz_target!(|input: &str| {
    let events = (0..2).map(|code| json!({"EventName": format!("E{code}"), "EventCode": code + 1}));
    let metric = |(index, text)| json!({"MetricName": format!("M{index}"), "MetricExpr": text});
    let objects: Value = events.chain(input.splitn(3, ';').enumerate().map(metric)).collect();
    events::check_added(objects.to_string().as_bytes(), None);
});
