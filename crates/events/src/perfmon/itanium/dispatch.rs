//! From an Itanium's events and features to its control registers.

use super::fields::*;
use super::ranges::{self, Pairs};
use super::{BtbSettings, Capture, Chip, EarSettings, Features, Itanium, Qualifier, Row};
use crate::assign::CoreCounters;
use crate::perfmon::layout::FIRST_COUNTER;
use crate::perfmon::{Code, Dispatched, Failure, Request};

const INTERRUPTS: u64 = 1 << 5;
pub(super) const RETIRED: u64 = 0x08;
const L2_GROUP: u64 = 2;

/// One request on its way to registers.
struct Work<'a> {
    model: Itanium,
    request: &'a Request,
    features: &'a Features,
    rows: Vec<Row>,
    out: Dispatched,
}

impl Chip {
    /// The steps come in libpfm's order, so that a request with several faults gets the same code.
    pub fn dispatch(&self, request: &Request) -> Result<Dispatched, Failure> {
        let (model, none) = (self.model, Features::default());
        let rows = request.events.iter().filter_map(|selection| self.row(selection.event)).collect();
        let features = request.features.as_ref().unwrap_or(&none);
        let mut work = Work { model, request, features, rows, out: Dispatched::default() };
        work.check_qualifiers()?;
        work.check_sets()?;
        work.add_counters(&CoreCounters::of(
            self.machine.core_pmus().first().map(|pmu| &**pmu),
            &self.machine,
        ))?;
        work.add_ear(INSTRUCTION_EAR, features.instruction_ear, Capture::is_instruction_ear)?;
        work.add_ear(DATA_EAR, features.data_ear, Capture::is_data_ear)?;
        match model {
            Itanium::One => work.finish_on_one()?,
            Itanium::Two => work.finish_on_two()?,
        }
        Ok(work.out)
    }
}

impl Work<'_> {
    fn check_qualifiers(&self) -> Result<(), Failure> {
        let (features, default) = (self.features, self.request.default_levels);
        let filters = [
            (Qualifier::Opcode, "an opcode matcher", features.matchers != [None; 2]),
            (Qualifier::CodeRange, "a code range", features.code_ranges.is_some()),
            (Qualifier::DataRange, "a data range", features.data_ranges.is_some()),
        ];
        for (qualifier, filter, _) in filters.into_iter().filter(|&(.., is_on)| is_on) {
            for ((row, settings), selection) in
                self.rows.iter().zip(features.counters).zip(&self.request.events)
            {
                let name = row.entry.name();
                if !row.supports(qualifier) && !settings.skips_qualifier_check {
                    return Err(Code::Combination.because(format!("{name} ignores {filter}")));
                }
                if qualifier != Qualifier::Opcode && ![0, default].contains(&selection.levels) {
                    return Err(
                        Code::Combination.because(format!("with {filter}, {name} needs the default plm"))
                    );
                }
            }
        }
        Ok(())
    }

    /// The assigner knows these rules too, but libpfm has a code for each.
    fn check_sets(&self) -> Result<(), Failure> {
        for (position, &first) in self.rows.iter().enumerate() {
            for &second in &self.rows[position + 1..] {
                let Some(((group, set), (other_group, other_set))) = first.set().zip(second.set()) else {
                    continue;
                };
                let names = || format!("{} and {}", first.entry.name(), second.entry.name());
                if group == other_group && set != other_set {
                    return Err(Code::Sets.because(names() + " are in different sets"));
                }
                let share_umask = group == L2_GROUP && other_group == L2_GROUP && !matches!(set, 1 | 2);
                if share_umask && ![0, first.umask()].contains(&second.umask()) {
                    return Err(Code::NoAssignment.because(names() + " need different L2 unit masks"));
                }
            }
        }
        let is_cancel = |row: &&Row| self.model == Itanium::Two && [0xa0, 0xa8, 0xac].contains(&row.code());
        match self.rows.iter().filter(is_cancel).nth(1) {
            Some(_) => Err(Code::Invalid.because("only one L2_OZQ_CANCELS event can be counted at a time")),
            None => Ok(()),
        }
    }

    /// The privilege levels and the `pm` bit.
    fn scope(&self, pmc: u16, own_levels: u32) -> Result<u64, Failure> {
        let system_wide = self.model.scope_bit(pmc.into()).filter(|_| self.request.system_wide);
        Ok(self.request.levels(own_levels)? | system_wide.unwrap_or(0))
    }

    fn add_counters(&mut self, counters: &CoreCounters) -> Result<(), Failure> {
        let encodings: Vec<_> = self.rows.iter().map(|row| row.encoding()).collect();
        let bits = counters.place(&encodings, self.request.unavailable.as_counters());
        for (position, bit) in bits.map_err(|why| Code::NoAssignment.because(why))?.into_iter().enumerate() {
            let (pmc, settings) = ((FIRST_COUNTER + bit) as u16, self.features.counters[position]);
            let value = self.rows[position].config()
                | INTERRUPTS
                | self.scope(pmc, self.request.events[position].levels)?
                | THRESHOLD.put(settings.threshold)?
                | INSTRUCTION_SET.put(settings.instruction_set)?;
            self.out.pmcs.push((pmc, value));
        }
        Ok(())
    }

    fn add_unit(&mut self, pmc: u16, value: u64) {
        self.out.pmcs.push((pmc, value));
        self.out.pmds.extend(Itanium::pmds_of(pmc.into()).iter());
    }

    fn add_ear(
        &mut self,
        pmc: u16,
        given: Option<EarSettings>,
        is_its: fn(Capture) -> bool,
    ) -> Result<(), Failure> {
        let mut implied = self.rows.iter().filter_map(|row| {
            let mode = row.capture().filter(|&capture| is_its(capture))?.mode();
            Some(EarSettings { mode, umask: row.umask(), ..EarSettings::default() })
        });
        let implied = if self.model == Itanium::One { implied.next_back() } else { implied.next() };
        let Some(ear) = given.or(implied) else { return Ok(()) };
        let fields = self.model.ear_fields(pmc, ear.mode == 1);
        let unfiltered = if (self.model, pmc) == (Itanium::One, DATA_EAR) { IGNORES_DATA_RANGES } else { 0 };
        let value = (fields.mode.put(ear.mode)? ^ fields.mode.put(fields.mode_flip)?)
            | fields.umask.put(ear.umask)?
            | fields.instruction_set.put(ear.instruction_set)?
            | self.scope(pmc, ear.levels)?;
        self.add_unit(pmc, value | unfiltered);
        Ok(())
    }

    fn has(&self, capture: Capture) -> bool {
        self.rows.iter().any(|row| row.capture() == Some(capture))
    }

    fn btb(&self) -> Option<BtbSettings> {
        let (detail, kind) = self.model.pick((1, 3), (0, 0));
        let every_branch = BtbSettings { detail, taken: 3, target: 3, path: 3, kind, levels: 0 };
        self.features.btb.or(self.has(Capture::Btb).then_some(every_branch))
    }

    fn add_btb(&mut self) -> Result<(), Failure> {
        let Some(btb) = self.btb() else { return Ok(()) };
        let value = BTB_DETAIL.put(btb.detail)?
            | BTB_TAKEN.put(btb.taken)?
            | BTB_TARGET.put(btb.target)?
            | BTB_PATH.put(btb.path)?
            | BTB_KIND.put(btb.kind)?;
        self.add_unit(BTB, value | self.scope(BTB, btb.levels)?);
        Ok(())
    }

    fn finish_on_one(&mut self) -> Result<(), Failure> {
        let matchers = MATCHERS.into_iter().zip(self.features.matchers);
        self.out.pmcs.extend(matchers.filter_map(|(pmc, value)| Some((pmc, value?))));
        self.add_btb()?;
        if let Some(code) = &self.features.code_ranges {
            self.out.code_cover = ranges::cover_code_on_one(code, self.request)?;
            self.out.pmcs.push((RANGE_CONTROL, 0));
        }
        if let Some(data) = &self.features.data_ranges {
            self.out.data_cover = ranges::cover_data(data, self.request)?;
            let idle_ear = self.scope(DATA_EAR, 0)?;
            match self.out.pmcs.iter_mut().find(|(pmc, _)| *pmc == DATA_EAR) {
                Some((_, value)) => *value &= !IGNORES_DATA_RANGES,
                None => self.out.pmcs.push((DATA_EAR, idle_ear)),
            }
        }
        Ok(())
    }

    fn finish_on_two(&mut self) -> Result<(), Failure> {
        self.add_ranges_on_two()?;
        self.add_matchers_on_two()?;
        // In those modes the data EAR borrows the BTB's registers.
        let borrows = self.has(Capture::DataTlb)
            || self.has(Capture::DataAlat)
            || self.features.data_ear.is_some_and(|ear| ear.mode != 0);
        match (borrows, self.btb()) {
            (true, Some(_)) => return Err(Code::Incompatible.into()),
            (true, None) => self.out.pmcs.push((BTB, 0)),
            (false, _) => self.add_btb()?,
        }
        Ok(())
    }

    fn add_ranges_on_two(&mut self) -> Result<(), Failure> {
        const FINE_MODE: u64 = 1 << 13;
        const FIRST_ENABLE: u32 = 45;
        let mut code_pairs = Pairs::new();
        if let Some(code) = &self.features.code_ranges {
            let (cover, is_fine) = ranges::cover_code_on_two(code, &self.rows, self.request)?;
            let unused =
                self.model.reset_value(CODE_RANGE_CONTROL.into()) | if is_fine { FINE_MODE } else { 0 };
            let value = cover.pairs().iter().fold(unused, |value, pair| value & !(2 << (3 * pair)));
            // In fine mode the upper pairs hold only the ends.
            code_pairs = cover.pairs().into_iter().filter(|&pair| !is_fine || pair < 2).collect();
            self.out.pmcs.push((CODE_RANGE_CONTROL, value));
            self.out.code_cover = cover;
        }
        if let Some(data) = &self.features.data_ranges {
            self.out.data_cover = ranges::cover_data(data, self.request)?;
        }
        let data_pairs = self.out.data_cover.pairs();
        let mut value = self.model.reset_value(RANGE_CONTROL.into()) & !(1 << FIRST_ENABLE);
        for pair in code_pairs.iter().chain(&data_pairs) {
            let ignores = |pairs: &Pairs, bit: u64| if pairs.contains(pair) { 0 } else { bit };
            let (shift, ignored) = (3 + 8 * pair, ignores(&data_pairs, 1) | ignores(&code_pairs, 2));
            value = value & !(3 << shift) | ignored << shift | 1 << FIRST_ENABLE << pair;
        }
        if !(code_pairs.is_empty() && data_pairs.is_empty()) {
            self.out.pmcs.push((RANGE_CONTROL, value));
        }
        Ok(())
    }

    fn add_matchers_on_two(&mut self) -> Result<(), Failure> {
        const IGNORES_CODE_RANGES: u64 = 1;
        const INVERTS: u64 = 2;
        let [first, second] = self.features.matchers;
        let plain = |value: u64| value & !7 | 4 | IGNORES_CODE_RANGES;
        if second.is_some() && self.rows.iter().any(|row| row.code() != RETIRED) {
            return Err(Code::Combination.because("PMC9 filters only events that count retired instructions"));
        }
        let with_ranges = self.features.code_ranges.as_ref().map(|code| {
            plain(first.unwrap_or(MATCH_ALL)) & !IGNORES_CODE_RANGES
                | if code.is_inverted { INVERTS } else { 0 }
        });
        let values = [with_ranges.or(first.map(plain)), second.map(plain)];
        self.out.pmcs.extend(MATCHERS.into_iter().zip(values).filter_map(|(pmc, value)| Some((pmc, value?))));
        // A matcher filters both of its channels, unless tagged events say which.
        let is_tagged = |row: &&Row| row.entry.name().starts_with("IA64_TAGGED");
        let tagged = self.rows.iter().filter(is_tagged).fold(0, |all, row| all | 1 << row.umask());
        let channels = |matcher: Option<u64>, own: u64| match (matcher, tagged & own) {
            (None, _) => 0,
            (_, 0) => own,
            (_, listed) => listed,
        };
        let control = 0xffff_ffff & !channels(first, 0b0101) & !channels(second, 0b1010);
        self.out.pmcs.extend(self.request.features.is_some().then_some((MATCHER_CONTROL, control)));
        Ok(())
    }
}
