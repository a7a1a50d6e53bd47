//! Takes samples from contenders in turn, so that a change in the machine's load hits all alike.

use std::fmt;

use anyhow::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Pmuon,
    Perf,
    Samply,
    Papi,
    PerfEvent2,
    Libpfm,
    Floor,
}

impl Tool {
    pub const ALL: [Self; 7] =
        [Self::Pmuon, Self::Perf, Self::Samply, Self::Papi, Self::PerfEvent2, Self::Libpfm, Self::Floor];
    pub const PEERS: [Self; 5] = [Self::Perf, Self::Samply, Self::Papi, Self::PerfEvent2, Self::Libpfm];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pmuon => "pmuon",
            Self::Perf => "perf",
            Self::Samply => "samply",
            Self::Papi => "PAPI",
            Self::PerfEvent2 => "perf-event2",
            Self::Libpfm => "libpfm4",
            Self::Floor => "floor",
        }
    }
}

/// An error that is the machine's lack, such as of a peer or a privilege. Any other fails the run.
#[derive(Debug)]
pub struct Skipped(String);

impl Skipped {
    pub fn because(reason: impl fmt::Display) -> anyhow::Error {
        anyhow::Error::msg(Self(format!("{reason:#}")))
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Each contender's figures, one for each of `M` lines of the table.
pub type Figures<const M: usize> = Vec<(Tool, Result<[f64; M]>)>;

/// The lower quartile of each figure, since other work on the machine can only add to a cost.
/// A contender drops out at its first error.
pub fn interleave<const M: usize>(
    rounds: usize,
    contenders: &[Tool],
    mut sample: impl FnMut(Tool) -> Result<[f64; M]>,
) -> Figures<M> {
    let mut samples: Vec<(Tool, Result<Vec<[f64; M]>>)> =
        contenders.iter().map(|&tool| (tool, Ok(Vec::new()))).collect();
    for _ in 0..rounds {
        for (tool, outcome) in &mut samples {
            if let Ok(taken) = outcome
                && let Err(error) = sample(*tool).map(|figures| taken.push(figures))
            {
                *outcome = Err(error);
            }
        }
        samples.rotate_left(1);
    }
    samples.into_iter().map(|(tool, outcome)| (tool, outcome.map(lower_quartiles))).collect()
}

fn lower_quartiles<const M: usize>(mut samples: Vec<[f64; M]>) -> [f64; M] {
    let rank = samples.len() / 4;
    std::array::from_fn(|line| {
        samples.select_nth_unstable_by(rank, |a, b| a[line].total_cmp(&b[line])).1[line]
    })
}
