//! Reads recordings that are made up here, so that every figure is known.

mod damage;
mod faults;
mod forms;
mod made_up;
mod parts;
mod sums;
mod traces;
