//! Where a PMU's term goes in the attribute, as in `config:0-7,32-35`.

/// The names of the attribute's configuration words, in order.
const CONFIG_WORDS: [&str; 5] = ["config", "config1", "config2", "config3", "config4"];

/// Some bits of one configuration word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    word: usize,
    mask: u64,
}

impl Format {
    /// The whole of the configuration word called `name`.
    pub fn whole_word(name: &str) -> Option<Self> {
        let word = CONFIG_WORDS.iter().position(|word| word.eq_ignore_ascii_case(name))?;
        Some(Self { word, mask: u64::MAX })
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.split_once(':')?;
        let mut mask = 0;
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (low, high): (u32, u32) = (low.trim().parse().ok()?, high.trim().parse().ok()?);
            if low > high || high > 63 {
                return None;
            }
            mask |= (u64::MAX >> (63 - high)) & (u64::MAX << low);
        }
        Some(Self { mask, ..Self::whole_word(word.trim())? })
    }

    pub fn largest_value(self) -> u64 {
        u64::MAX >> self.mask.count_zeros()
    }

    pub fn is_set_in(self, config: &[u64; 5]) -> bool {
        config[self.word] & self.mask != 0
    }

    pub fn clear(self, config: &mut [u64; 5]) {
        config[self.word] &= !self.mask;
    }

    /// Spreads the bits of `value` over the field, lowest first. Bits that are set stay set, because
    /// fields may overlap.
    #[inline]
    pub fn merge(self, mut value: u64, config: &mut [u64; 5]) {
        let mut rest = self.mask;
        while rest != 0 && value != 0 {
            let (low, width) = (rest.trailing_zeros(), (rest >> rest.trailing_zeros()).trailing_ones());
            let run = u64::MAX >> (64 - width) << low;
            config[self.word] |= value << low & run;
            (rest, value) = (rest & !run, value.unbounded_shr(width));
        }
    }
}
