//! How often, and when, a test tries for a fault that shows only by chance.

use std::time::Duration;

/// How many times to try: `soak` if `PMUON_SOAK` is set, and otherwise `usual`.
pub fn attempts(usual: u32, soak: u32) -> u32 {
    if std::env::var_os("PMUON_SOAK").is_some() { soak } else { usual }
}

/// A moment within `span`. Successive attempts spread evenly over it, however few they are.
pub fn moment(attempt: u32, span: Duration) -> Duration {
    const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
    span.mul_f64((f64::from(attempt + 1) * GOLDEN_RATIO).fract())
}
