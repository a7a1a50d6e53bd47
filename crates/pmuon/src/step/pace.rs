//! Keeps a hardware event to its rate of samples.
//!
//! The kernel does that by the wall clock, which runs on while a thread is stepped. It would then take
//! the wanted number of samples for each second of stepping, and hardly let the thread run.

/// By how much one sample can change the period, as it may have come from a burst or after a lull.
const MOST_CHANGE: f64 = 16.0;
const CYCLES_IN_A_SECOND: u64 = 2_000_000_000;
/// Only a sample corrects the period, so an event that may be rare starts low. Some of Intel's refuse less.
const LOW_PERIOD: u64 = 128;

#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// The nanoseconds of running freely that are wanted between samples.
    interval: f64,
    pub period: u64,
    /// The thread's free time at the latest sample.
    sampled_at: u64,
}

impl Pace {
    pub fn new(hz: u64, is_cycles: bool) -> Self {
        let period = if is_cycles { (CYCLES_IN_A_SECOND / hz).max(1) } else { LOW_PERIOD };
        Self { interval: 1e9 / hz as f64, period, sampled_at: 0 }
    }

    /// Gives the next period, after a sample at this much free time.
    pub fn adjust(&mut self, free_time: u64) -> u64 {
        let took = free_time.saturating_sub(std::mem::replace(&mut self.sampled_at, free_time));
        let change = (self.interval / took as f64).clamp(1.0 / MOST_CHANGE, MOST_CHANGE);
        // Only a part of the way, or the period would swing with the program's phases.
        self.period = ((self.period as f64 * change.sqrt()).round() as u64).max(1);
        self.period
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_settles_from_either_side() {
        for is_cycles in [false, true] {
            let (mut pace, mut time) = (Pace::new(100, is_cycles), 0);
            for _ in 0..20 {
                time += pace.period * 10;
                pace.adjust(time);
            }
            assert!(pace.period.abs_diff(1_000_000) < 10_000, "{}", pace.period);
        }
    }

    #[test]
    fn a_rare_event_is_sampled_near_its_rate() {
        // 10,000 events in a second.
        let (mut pace, mut time) = (Pace::new(100, false), 0);
        for _ in 0..100 {
            time += pace.period * 100_000;
            pace.adjust(time);
        }
        assert!(time.abs_diff(1_000_000_000) < 100_000_000, "{time}");
    }
}
