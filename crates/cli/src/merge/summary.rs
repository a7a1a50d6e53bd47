//! One row across the ranks.

use std::cmp::Ordering;
use std::sync::Arc;

use pmuon::Status;
use serde::Serialize;

use super::notes::in_words;
use super::sheet::Figure;
use crate::stat::Amount;

/// Users store it, so fields are only ever added.
#[derive(Serialize)]
pub struct Summary {
    /// `None` unless every rank has a value, and the values may be added.
    pub sum: Option<Amount>,
    /// That of the ranks that have a value, if only some have.
    pub partial_sum: Option<Amount>,
    pub min: Option<Amount>,
    pub min_rank: Option<u32>,
    pub mean: Option<f64>,
    pub max: Option<Amount>,
    pub max_rank: Option<u32>,
    /// How far the maximum is above the mean.
    pub imbalance_percent: Option<f64>,
    /// That of the first rank with no value, or else the least certain.
    pub status: &'static str,
    pub reason: Option<Arc<str>>,
    /// How many have a value.
    pub ranks: usize,
    pub ranks_without: Vec<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub per_rank: Vec<Own>,
    #[serde(skip)]
    pub is_estimate: bool,
}

#[derive(Serialize)]
pub struct Own {
    pub rank: u32,
    pub value: Option<Amount>,
    pub status: &'static str,
}

impl Summary {
    /// `usual` has every rank, with the figure that stands if `row` has none. Both are in order.
    pub fn of<'a>(row: &'a [(u32, Figure)], usual: &'a [(u32, Figure)], keeps_each: bool) -> Self {
        let mut own = row.iter().peekable();
        let figures =
            Vec::from_iter(usual.iter().map(|usual| own.next_if(|own| own.0 == usual.0).unwrap_or(usual)));
        let values = || figures.iter().filter_map(|(rank, figure)| Some((*rank, figure.amount?)));
        let mut gaps = figures.iter().filter(|(_, figure)| figure.amount.is_none()).peekable();
        let gap = gaps.peek().map(|(_, figure)| figure);

        let (ranks, sum) = (values().count(), values().map(|(_, value)| value).reduce(Amount::plus));
        let furthest = |way| {
            values().reduce(|best, next| if order(next.1, best.1) == way { next } else { best }).unzip()
        };
        let ((min_rank, min), (max_rank, max)) = (furthest(Ordering::Less), furthest(Ordering::Greater));
        let mean = sum.map(|sum| sum.as_f64() / ranks as f64);
        let excess = |(max, mean): (Amount, f64)| (100.0 * (max.as_f64() - mean) / mean).max(0.0);
        let is_estimate =
            figures.iter().any(|(_, figure)| figure.amount.is_some() && figure.status != Some(Status::Exact));
        let name = |figure: &Figure| figure.status.map_or("absent", Status::name);
        let each = figures.iter().filter(|_| keeps_each);
        Self {
            sum: sum.filter(|_| gap.is_none()),
            partial_sum: gap.and(sum),
            min,
            min_rank,
            mean,
            max,
            max_rank,
            imbalance_percent: max.zip(mean.filter(|&mean| mean > 0.0)).map(excess),
            status: gap.map_or(if is_estimate { Status::Estimated } else { Status::Exact }.name(), name),
            reason: gap.and_then(|figure| figure.reason.clone()),
            ranks,
            ranks_without: gaps.map(|(rank, _)| *rank).collect(),
            per_rank: each
                .map(|(rank, figure)| Own { rank: *rank, value: figure.amount, status: name(figure) })
                .collect(),
            is_estimate,
        }
    }

    /// For values that mean nothing when added.
    pub fn without_sum(self) -> Self {
        Self { sum: None, partial_sum: None, ..self }
    }
}

fn order(a: Amount, b: Amount) -> Ordering {
    match (a, b) {
        (Amount::Whole(a), Amount::Whole(b)) => a.cmp(&b),
        _ => a.as_f64().total_cmp(&b.as_f64()),
    }
}

/// A sentence for each reason that rows lack values, with the rows' names.
pub fn explain_gaps<'a>(rows: impl Iterator<Item = (&'a str, &'a Summary)>) -> Vec<String> {
    let gaps =
        rows.filter_map(|(name, row)| Some(((&row.ranks_without, row.ranks, row.reason.as_ref()?), name)));
    let sentence = |((without, with, reason), names): ((&Vec<u32>, usize, &Arc<str>), String)| match (
        &without[..],
        with,
    ) {
        ([], _) => format!("no sum for {names}: {reason}"),
        (_, 0) => format!("no value for {names}: {reason}"),
        _ => format!("no value for {names} in {}: {reason}", in_words(without)),
    };
    pmuon::table::gather(gaps).into_iter().map(sentence).collect()
}
