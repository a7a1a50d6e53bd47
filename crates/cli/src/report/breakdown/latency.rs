//! How an event's latencies are spread. Each list has the latencies from the least, with their samples.

use pmuon_profile::aggregate::Cost;
use serde_json::{Value, json};

use super::label::Label;
use super::{Figure, Row, Sheet, column, ratio};

/// As a line of text and as JSON, if there are any.
pub fn summary(latencies: &[(u64, u64)], total: Cost) -> Option<(String, Value)> {
    let mean = ratio(total.latency, total.timed)?;
    let [least, median, p90, p99, most] =
        [0, 50, 90, 99, 100].map(|percent| percentile(latencies, total.timed, percent));
    let text = format!(
        "latency in cycles: mean {mean:.1}, median {median}, 90% within {p90}, 99% within {p99}, most {most}"
    );
    let json = json!({"samples": total.timed, "total": total.latency, "mean": mean,
        "min": least, "median": median, "p90": p90, "p99": p99, "max": most});
    Some((text, json))
}

/// The least latency that at least `percent` of the samples do not exceed.
fn percentile(latencies: &[(u64, u64)], samples: u64, percent: u64) -> u64 {
    let mut seen = 0;
    let is_reached = |&&(_, count): &&(u64, u64)| {
        seen += count;
        100 * seen >= percent * samples
    };
    latencies.iter().find(is_reached).map_or(0, |&(latency, _)| latency)
}

/// A row for each power of two.
pub fn distribution(latencies: &[(u64, u64)], samples: u64) -> Sheet {
    let figures =
        [column("Share", "share"), column("Samples", "samples"), column("Cumulative", "cumulative_share")];
    let mut sheet = Sheet::new("latencies", "Latency", &figures, &[column("Cycles", "")]);
    let mut seen = 0;
    for bucket in latencies.chunk_by(|a, b| a.0.ilog2() == b.0.ilog2()) {
        let (least, count) = (1 << bucket[0].0.ilog2(), bucket.iter().map(|&(_, count)| count).sum());
        seen += count;
        sheet.rows.push(Row {
            figures: [
                Figure::Share(ratio(count, samples)),
                Figure::Count(Some(count)),
                Figure::Share(ratio(seen, samples)),
            ]
            .into(),
            labels: vec![Label::Range(least, least | (least - 1))],
        });
    }
    sheet
}
