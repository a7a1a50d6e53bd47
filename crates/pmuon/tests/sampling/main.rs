//! Samples real work through the public interface, and compares with what the work is known to be.

// Some of the counting tests' helpers serve here too.
#[allow(dead_code)]
#[path = "../counting/support.rs"]
mod common;

mod described;
mod errors;
mod examples;
mod faults;
mod fields;
mod hardware;
mod leaks;
mod overflow;
mod rings;
mod routes;
mod signals;
mod support;
mod targets;
