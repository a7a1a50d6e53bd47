use pmuon_testkit::{lab, skip};

use super::*;

const COUNTS: Standard = Standard { risk: 0.01, step: 1.0 };

fn some(values: &[f64]) -> Vec<Option<f64>> {
    values.iter().copied().map(Some).collect()
}

fn paired(base: &[f64], other: &[f64]) -> Change {
    Change::paired(&some(base), &some(other), COUNTS).unwrap()
}

#[test]
fn values_that_vary_and_agree_by_chance_prove_no_limit() {
    let values = [47.0, 49.0, 47.0].map(Some);
    let change = Change::paired(&values, &values, Standard { risk: 0.02, step: 1.0 }).unwrap();
    assert_eq!(change.versus(1.0), None);
}

#[test]
fn a_steady_baseline_gives_the_textbook_interval() {
    // The differences have the mean 100 and the standard error 7.071, and t is 2.776.
    let other = some(&[1080.0, 1090.0, 1100.0, 1110.0, 1120.0]);
    let change = Change::paired(&some(&[1000.0; 5]), &other, Standard { risk: 0.05, step: 0.0 }).unwrap();
    let [low, high] = change.interval().unwrap();
    assert_eq!(change.percent(), Some(10.0));
    assert!((low - 8.037).abs() < 0.001 && (high - 11.963).abs() < 0.001, "{low} {high}");
}

#[test]
fn gates_and_verdicts_agree_with_the_interval() {
    let (base, other) = ([90.0, 100.0, 104.0, 111.0, 95.0], [130.0, 128.0, 150.0, 141.0, 139.0]);
    let negated = |values: [f64; 5]| values.map(|value| -value);
    let apart = Change::unpaired(&Summary::of(&some(&base)), &Summary::of(&some(&other)), COUNTS).unwrap();
    for change in [paired(&base, &other), paired(&negated(other), &negated(base)), apart] {
        let [low, high] = change.interval().unwrap();
        let sides = [low - 1e-6, low + 1e-6, high - 1e-6, high + 1e-6].map(|percent| change.versus(percent));
        assert_eq!(sides, [Some(Ordering::Greater), None, None, Some(Ordering::Less)]);
        assert_eq!(change.verdict(1.0), Verdict::More);
    }
}

#[test]
fn counts_that_never_vary_need_some_runs_to_differ_by_one() {
    let verdict = |runs| paired(&vec![100.0; runs], &vec![101.0; runs]).verdict(1.0);
    assert_eq!(
        [verdict(2), verdict(3), verdict(10)],
        [Verdict::Inconclusive, Verdict::Inconclusive, Verdict::More]
    );
    assert_eq!(paired(&[1e15; 10], &[1e15 - 1.0; 10]).interval().map(|[low, high]| low < high), Some(true));
    assert_eq!(paired(&[1e11; 10], &[1e11 - 1.0; 10]).verdict(1.0), Verdict::Less);
}

#[test]
fn a_baseline_of_zero_has_a_verdict_but_no_percentage() {
    let (still, grown) = (paired(&[0.0; 5], &[0.0; 5]), paired(&[0.0; 5], &[40.0; 5]));
    assert_eq!(
        (still.percent(), still.interval(), still.verdict(1.0)),
        (Some(0.0), Some([0.0; 2]), Verdict::Same)
    );
    assert_eq!((grown.percent(), grown.interval(), grown.verdict(1.0)), (None, None, Verdict::More));
    assert_eq!([still.versus(2.0), grown.versus(1000.0)], [Some(Ordering::Equal), Some(Ordering::Greater)]);
}

#[test]
fn a_baseline_too_noisy_to_tell_from_zero_leaves_the_interval_open_above() {
    let change = paired(&[1.0, 9.0, 1.0, 2.0, 1.0], &[100.0, 101.0, 99.0, 100.0, 102.0]);
    let [low, high] = change.interval().unwrap();
    assert_eq!([change.versus(low - 1e-6), change.versus(low + 1e-6)], [Some(Ordering::Greater), None]);
    assert_eq!((high, change.verdict(1.0), change.is_settled(1.0)), (f64::INFINITY, Verdict::More, false));
}

#[test]
fn only_values_that_can_be_negative_fall_by_more_than_everything() {
    let lowest = |other: [f64; 4]| {
        let base = [37.0, 35.0, 40.0, 36.0];
        let apart = Change::unpaired(&Summary::of(&some(&base)), &Summary::of(&some(&other)), COUNTS);
        [paired(&base, &other), apart.unwrap()].map(|change| change.interval().unwrap()[0])
    };
    assert_eq!(lowest([3.0, 15.0, 4.0, 9.0]), [-100.0; 2]);
    assert!(lowest([-3.0, 15.0, 4.0, 9.0]).iter().all(|&low| low < -100.0));
}

#[test]
fn a_round_with_a_missing_value_is_left_out() {
    let change = Change::paired(&[Some(10.0), Some(99.0), None], &[Some(20.0), None, Some(99.0)], COUNTS);
    assert_eq!(change.map(|change| (change.percent(), change.interval())), Some((Some(100.0), None)));
    assert!(Change::paired(&[None], &[Some(1.0)], COUNTS).is_none());
}

/// A value near 10,000, given whether its run is the second of its round.
type Noise = fn(&mut Rng, bool) -> f64;

fn bell(rng: &mut Rng) -> f64 {
    2.0 * (rng.f64() + rng.f64() + rng.f64() - 1.5)
}

const NOISES: [(&str, Noise); 6] = [
    ("bell", |rng, _| 1e4 + 150.0 * bell(rng)),
    ("skewed", |rng, _| 1e4 * libm::exp(0.7 * bell(rng))),
    ("stalls", |rng, _| 1e4 + 30.0 * bell(rng) + if rng.f64() < 0.05 { 1e5 * rng.f64() } else { 0.0 }),
    ("two values", |rng, _| 1e4 + 512.0 * f64::from(rng.bool())),
    ("whole numbers", |rng, _| 1e4 + f64::from(rng.u8(..3))),
    ("warmed by the other", |rng, is_second| 1e4 + bell(rng) - 300.0 * f64::from(is_second)),
];

/// Stops as eagerly as the rule allows: at the first look at which any row has a verdict of change.
fn simulate(rng: &mut Rng, noise: Noise, factor: f64, rows: usize, most_rounds: u64) -> Vec<Change> {
    let mut values = vec![[Vec::new(), Vec::new()]; rows];
    let mut order = [0, 1];
    for round in 1.. {
        reorder(&mut order, round - 1, rng);
        let is_base_second = order[1] == 0;
        for [base, other] in &mut values {
            base.push(Some(noise(rng, is_base_second)));
            other.push(Some(factor * noise(rng, !is_base_second)));
        }
        let Some(risk) = (round == most_rounds).then_some(FINAL_RISK).or(risk_of_look(round)) else {
            continue;
        };
        let standard = Standard { risk: risk / rows as f64, step: 1.0 };
        let change = |[base, other]: &[Vec<_>; 2]| Change::paired(base, other, standard).unwrap();
        let changes: Vec<Change> = values.iter().map(change).collect();
        if round == most_rounds || changes.iter().any(claims_a_change) {
            return changes;
        }
    }
    unreachable!()
}

fn claims_a_change(change: &Change) -> bool {
    matches!(change.verdict(1.0), Verdict::More | Verdict::Less)
}

#[test]
fn like_commands_get_a_verdict_of_change_in_under_one_comparison_of_twenty() {
    const TRIALS: usize = 600;
    if lab().is_some() {
        skip!("it is arithmetic alone, and slow under emulation");
    }
    let mut rng = Rng::with_seed(1);
    for (name, noise) in NOISES {
        for (rows, rounds) in [(1, 3), (4, 7), (2, 25)] {
            let is_wrong =
                |_: &usize| simulate(&mut rng, noise, 1.0, rows, rounds).iter().any(claims_a_change);
            let wrong = (0..TRIALS).filter(is_wrong).count();
            assert!(wrong <= TRIALS / 20, "{name}, {rows} rows, {rounds} rounds: {wrong} of {TRIALS}");
        }
    }
}

#[test]
fn a_change_is_found_and_lies_in_its_interval() {
    if lab().is_some() {
        skip!("it is arithmetic alone, and slow under emulation");
    }
    let mut rng = Rng::with_seed(2);
    for (noise, percent) in [(NOISES[4].1, 1.0), (NOISES[0].1, 5.0)] {
        let changes =
            Vec::from_iter((0..400).map(|_| simulate(&mut rng, noise, 1.0 + percent / 100.0, 1, 50)[0]));
        assert!(changes.iter().all(|change| change.verdict(1.0) == Verdict::More));
        assert!(changes.iter().filter(|change| change.versus(percent).is_some()).count() <= 20);
    }
}

#[test]
fn all_the_looks_together_stay_within_the_risk() {
    let looks: Vec<f64> = (0..30_000).filter_map(risk_of_look).collect();
    assert_eq!(looks.len(), 12);
    assert!(looks.iter().sum::<f64>() < EARLY_RISK);
}
