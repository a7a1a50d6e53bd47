//! The cache lines that threads share, and who touches which part of each.

use std::cmp::Reverse;
use std::ops::AddAssign;

use foldhash::HashSet;
use pmuon::record::{Access, Snoop};
use pmuon_profile::aggregate::{AccessSums, Touch};

use super::label::{Label, Labeller, column_of};
use super::{Column, Figure, Limits, Row, Section, Sheet, column, counted, group, ratio};
use crate::report::keys::Key;

/// In the order that makes a line worse.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Traffic {
    modified: u64,
    from_peers: u64,
    stores: u64,
    samples: u64,
    loads: u64,
    /// The samples that say what kind of access they were.
    known: u64,
}

impl Traffic {
    fn of(touch: &Touch) -> Self {
        let count = |is_counted: bool| if is_counted { touch.samples } else { 0 };
        Self {
            modified: count(touch.source.snoop() == Some(Snoop::HitModified)),
            from_peers: count(touch.source.snoop() == Some(Snoop::Peer)),
            stores: count(touch.source.access() == Some(Access::Store)),
            samples: touch.samples,
            loads: count(touch.source.access() == Some(Access::Load)),
            known: count(touch.source.access().is_some()),
        }
    }
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.modified += other.modified;
        self.from_peers += other.from_peers;
        self.stores += other.stores;
        self.samples += other.samples;
        self.loads += other.loads;
        self.known += other.known;
    }
}

/// The shared lines of all events, and the accesses to those that are shown.
pub fn section(sums: &AccessSums, labeller: &mut Labeller<'_>, limits: Limits) -> Section {
    let mut lines = Vec::from_iter(sums.shared_lines.iter().map(|line| {
        let mut traffic = Traffic::default();
        line.touches.iter().for_each(|touch| traffic += Traffic::of(touch));
        (traffic, line)
    }));
    let sources = HashSet::from_iter(sums.accesses.iter().map(|(access, _)| access.source));
    let [has_loads, has_stores] =
        [Access::Load, Access::Store].map(|kind| sources.iter().any(|source| source.access() == Some(kind)));
    let [has_hitm, has_peers] = [Snoop::HitModified, Snoop::Peer]
        .map(|kind| sources.iter().any(|source| source.snoop() == Some(kind)));
    // Most of Arm's CPUs tell that a peer had the line, and not whether it had changed it.
    let has_snoops = sources.iter().any(|source| source.snoop().is_some());
    let is_arm =
        labeller.namer.header.arch.as_deref().is_some_and(|arch| ["aarch64", "arm64"].contains(&arch));
    let (has_hitm, has_peers) = (has_hitm || has_snoops && !is_arm, has_peers || has_snoops && is_arm);
    let samples = sums.accesses.iter().map(|(_, cost)| cost.samples).sum();
    let headline = match lines.len() {
        0 => "no sampled cache line is shared between threads".into(),
        count => {
            format!("{} shared between threads", counted(count as u64, "cache line is", "cache lines are"))
        }
    };
    lines.retain(|(traffic, _)| ratio(traffic.samples, samples) >= Some(limits.least_share));
    lines.sort_by_key(|(traffic, _)| Reverse(*traffic));
    let most_lines = limits.most_rows.div_ceil(2);

    let counts = [
        column("Samples", "samples"),
        column("Loads", "loads"),
        column("Stores", "stores"),
        column("HITM", "hitm"),
        column(if has_peers { "From peers" } else { "" }, "from_peers"),
    ];
    let figures = |first: &[u64], traffic: Traffic| {
        let Traffic { modified, from_peers, stores, samples, loads, known } = traffic;
        let counts = [
            (true, samples),
            (known > 0 && has_loads, loads),
            (known > 0 && has_stores, stores),
            (has_hitm, modified),
            (has_peers, from_peers),
        ];
        let counts = counts.map(|(is_known, count)| is_known.then_some(count));
        Vec::from_iter(first.iter().copied().map(Some).chain(counts).map(Figure::Count))
    };
    let with_counts = |first: [Column; 2]| [&first[..], &counts].concat();
    let mut summary = Sheet::new(
        "shared_lines",
        "",
        &with_counts([column("Line", "id"), column("Threads", "threads")]),
        &[
            column("Address", "cacheline"),
            column("In process", "pid"),
            column("Variable", ""),
            column("Mapping", ""),
        ],
    );
    let mut details = Sheet::new(
        "shared_accesses",
        "Accesses to those lines",
        &with_counts([column("Line", "id"), column("Offset", "offset")]),
        &[column_of(Key::Thread), column("Variable", ""), column("Instruction", "")],
    );
    summary.left_out = lines.len().saturating_sub(most_lines);
    let context = |touch: &Touch| &sums.contexts[touch.context as usize];
    let within_line = sums.sizes.line - 1;
    for (id, &(traffic, line)) in (1..).zip(lines.iter().take(most_lines)) {
        let first =
            line.touches.iter().min_by_key(|touch| touch.address & within_line).expect("it was touched");
        let threads = HashSet::from_iter(line.touches.iter().map(|touch| context(touch).tid));
        summary.rows.push(Row {
            figures: figures(&[id, threads.len() as u64], traffic).into(),
            labels: vec![
                Label::Address(Some(first.address & !within_line)),
                labeller.common(Key::Process, context(first), first.spot),
                labeller.variable(Some(first.datum), None),
                labeller.mapping(Some(first.datum)),
            ],
        });
        let mut accesses = group(line.touches.iter().map(|touch| {
            let labels = vec![
                Label::Number(Some(touch.address & within_line)),
                labeller.common(Key::Thread, context(touch), touch.spot),
                labeller.variable(Some(touch.datum), Some(touch.within)),
                labeller.instruction(touch.spot),
            ];
            (labels, Traffic::of(touch))
        }));
        accesses.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        details.left_out += accesses.len().saturating_sub(most_lines);
        accesses.truncate(most_lines);
        accesses.sort_by(|a, b| a.0[0].cmp(&b.0[0]));
        for (mut labels, traffic) in accesses {
            let Label::Number(Some(offset)) = labels.remove(0) else {
                unreachable!("the offset comes first")
            };
            details.rows.push(Row { figures: figures(&[id, offset], traffic).into(), labels });
        }
    }
    Section { event: None, headline, facts: Vec::new(), sheets: vec![summary, details] }
}
