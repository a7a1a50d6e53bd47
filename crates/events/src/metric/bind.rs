//! Turns a formula into steps and inputs, for one type of core.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use super::constants;
use super::events::{Core, Input, are_the_same};
use super::formula::{Formula, Question, Term};
use super::program::{Operator, Program, Step};
use super::rules::Block;
use crate::catalog::store::Table;
use crate::catalog::{Entry, Portable};
use crate::event::Encoding;

pub(super) static OURS: LazyLock<Vec<Block>> =
    LazyLock::new(|| Block::parse_all(include_str!("../../data/metrics.txt")));

/// These hold for a formula together with all that it refers to.
const MAX_DEPTH: usize = 200;
const MAX_STEPS: usize = 1 << 16;
const MAX_INPUTS: usize = 256;

/// Why a formula cannot be used.
pub(super) enum Lack {
    /// It is for other models.
    NoFormula,
    Because(String),
}

impl From<String> for Lack {
    fn from(why: String) -> Self {
        Self::Because(why)
    }
}

/// The position of the step that has a term's value.
type Bound = Result<usize, Lack>;

#[derive(Clone)]
pub(super) struct Binder<'a> {
    core: &'a Core<'a>,
    /// Whose metrics a name can refer to: the vendor's, or with `None` ours.
    vendor: Option<&'a [Table]>,
    steps: Vec<Step>,
    pub inputs: Vec<Rc<Input>>,
    /// Each metric that was used, with its formula, the outermost last.
    pub formulas: Vec<(&'static str, &'static str)>,
    pub caveats: Vec<String>,
    /// `None` while a metric is still being bound.
    metrics: HashMap<&'static str, Option<usize>>,
    depth: usize,
}

impl<'a> Binder<'a> {
    pub fn new(core: &'a Core<'a>, vendor: Option<&'a [Table]>) -> Self {
        let (steps, inputs, formulas, caveats, metrics) = Default::default();
        Self { core, vendor, steps, inputs, formulas, caveats, metrics, depth: 0 }
    }

    /// Binds the first of `block`'s formulas that suits the machine.
    pub fn ours(&mut self, block: &Block) -> Bound {
        let mut lack = Lack::NoFormula;
        for rule in block.rules(self.core.tables) {
            let mut attempt = self.clone();
            match attempt.metric(block.name(), rule.text) {
                Ok(step) => {
                    *self = attempt;
                    self.note(rule.caveat.map(str::to_owned));
                    return Ok(step);
                }
                Err(why) if matches!(lack, Lack::NoFormula) => lack = why,
                Err(_) => {}
            }
        }
        Err(lack)
    }

    pub fn vendors(&mut self, entry: Entry) -> Bound {
        self.metric(entry.name(), entry.column(2).unwrap_or_default())
    }

    /// The program for `scale` times the step `result`.
    pub fn finish(&mut self, result: usize, scale: f64) -> Result<Program, Lack> {
        let any = |test: fn(&Encoding) -> bool| {
            self.inputs.iter().flat_map(|input| &input.event.encodings).any(test)
        };
        // The kernel gives the top-down fractions only in a group that `slots` leads.
        if any(Encoding::is_topdown) && !any(Encoding::is_slots) {
            self.input(self.core.input("slots")?)?;
        }
        let scale = self.constant(scale)?;
        let result = self.apply(Operator::Multiply, result, scale)?;
        Ok(Program { steps: std::mem::take(&mut self.steps), result })
    }

    fn metric(&mut self, name: &'static str, text: &'static str) -> Bound {
        match self.metrics.get(name) {
            Some(&Some(step)) => return Ok(step),
            Some(None) => return Err(format!("`{name}` is defined in terms of itself").into()),
            None => self.metrics.insert(name, None),
        };
        let formula = Formula::parse(text)?;
        let step = self.term(&formula.value, &formula.locals)?;
        self.metrics.insert(name, Some(step));
        self.formulas.push((name, text));
        Ok(step)
    }

    fn term(&mut self, term: &Term, locals: &[(String, Term)]) -> Bound {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("its formulas are nested more than {MAX_DEPTH} deep").into());
        }
        let step = match term {
            Term::Number(number) => self.constant(*number),
            Term::Name(name) => match locals.iter().find(|(local, _)| local == name) {
                Some((_, value)) => self.term(value, &[]),
                None => self.name(name),
            },
            Term::Chain(first, more) => self.chain(first, more, locals),
            Term::Choice(terms) => self.choice(terms, locals),
            Term::Question(question, name) => self.answer(*question, name),
        };
        self.depth -= 1;
        step
    }

    fn chain(&mut self, first: &Term, more: &[(Operator, Term)], locals: &[(String, Term)]) -> Bound {
        let mut left = self.term(first, locals)?;
        for (operator, right) in more {
            let right = self.term(right, locals)?;
            left = self.apply(*operator, left, right)?;
        }
        Ok(left)
    }

    /// A branch that the machine rules out is never looked at, so it needs no events.
    fn choice(&mut self, [condition, then, otherwise]: &[Term; 3], locals: &[(String, Term)]) -> Bound {
        let condition = self.term(condition, locals)?;
        if let Step::Constant(Some(holds)) = self.steps[condition] {
            return self.term(if holds != 0.0 { then } else { otherwise }, locals);
        }
        let (then, otherwise) = (self.term(then, locals)?, self.term(otherwise, locals)?);
        self.push(Step::Choose { condition, then, otherwise })
    }

    fn name(&mut self, name: &str) -> Bound {
        let own = || OURS.iter().find(|block| block.name().eq_ignore_ascii_case(name));
        if let Some(constant) = name.strip_prefix('#') {
            let value = self.core.constant(constant)?;
            return match (value, own()) {
                (None, Some(block)) if block.rules(self.core.tables).next().is_some() => self.ours(block),
                // Another of our rules may do without the width.
                (None, _) if self.vendor.is_none() && constant == "slots" => Err(Lack::NoFormula),
                _ => self.fact(value, name),
            };
        }
        if name.eq_ignore_ascii_case("duration_time") {
            return self.push(Step::Elapsed);
        }
        if let (None, Some(block)) = (self.vendor, own()) {
            return self.ours(block);
        }
        match self.vendor.unwrap_or_default().iter().find_map(|table| table.named(name)) {
            // A metric may have the name of an event that it uses.
            Some(entry) if self.metrics.get(entry.name()) != Some(&None) || !self.core.lists(name) => {
                self.vendors(entry)
            }
            // Vendors write their formulas for plain counts.
            _ if self.vendor.is_some() => self.answer(Question::Unscaled, name),
            _ => self.input(self.event(name)?),
        }
    }

    fn answer(&mut self, question: Question, name: &str) -> Bound {
        match question {
            Question::HasEvent => self.constant(self.event(name).is_ok().into()),
            Question::SourceCount => self.constant(self.event(name)?.event.encodings.len() as f64),
            Question::Unscaled => {
                let input = self.event(name)?;
                let (scale, value) = (self.constant(input.event.scale)?, self.input(input)?);
                self.apply(Operator::Divide, value, scale)
            }
            Question::IsCpu => {
                let is_it = constants::is_cpu(name, self.core.machine, self.core.pmu);
                self.fact(is_it.map(f64::from), &format!("strcmp_cpuid_str({name})"))
            }
        }
    }

    fn fact(&mut self, value: Option<f64>, name: &str) -> Bound {
        if value.is_none() && !constants::is_only_a_model(self.core.machine) {
            return Err(format!("this machine does not tell `{name}`").into());
        }
        self.push(Step::Constant(value))
    }

    fn event(&self, name: &str) -> Result<Rc<Input>, Lack> {
        // Our formulas mean the vendor's event of that name, and never libpfm's.
        let is_a_vendors = name.contains(['_', '.']) && !name.contains('@');
        if self.vendor.is_none() && is_a_vendors && !self.core.lists(name) {
            return Err(Lack::NoFormula);
        }
        if self.vendor.is_some() && name.starts_with("power@") {
            return Err("it takes energy to be in the CPU's own unit, which the kernel does not give; the set `energy` has power".to_owned().into());
        }
        Ok(self.core.input(name)?)
    }

    fn input(&mut self, input: Rc<Input>) -> Bound {
        let is_it = |known: &Rc<Input>| Rc::ptr_eq(known, &input) || are_the_same(&known.event, &input.event);
        if let Some(position) = self.inputs.iter().position(is_it) {
            return self.push(Step::Input(position));
        }
        if self.inputs.len() == MAX_INPUTS {
            return Err(format!("it needs more than {MAX_INPUTS} events").into());
        }
        let portable = input.text.split('/').find_map(Portable::named);
        self.note(portable.zip(self.core.tables).and_then(|(portable, (model, unit))| {
            Some(format!("`{}`: {}", portable.name(), portable.caveat(model, unit)?))
        }));
        self.inputs.push(input);
        self.push(Step::Input(self.inputs.len() - 1))
    }

    fn note(&mut self, caveat: Option<String>) {
        self.caveats.extend(caveat.filter(|caveat| !self.caveats.contains(caveat)));
    }

    fn apply(&mut self, operator: Operator, left: usize, right: usize) -> Bound {
        self.push(match (self.steps[left], self.steps[right]) {
            (Step::Constant(a), Step::Constant(b)) => Step::Constant(operator.apply(a, b)),
            _ => Step::Apply(operator, left, right),
        })
    }

    fn constant(&mut self, value: f64) -> Bound {
        self.push(Step::Constant(Some(value)))
    }

    fn push(&mut self, step: Step) -> Bound {
        if self.steps.len() == MAX_STEPS {
            return Err(format!("its formulas have more than {MAX_STEPS} terms").into());
        }
        self.steps.push(step);
        Ok(self.steps.len() - 1)
    }
}
