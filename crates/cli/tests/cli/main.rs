//! Runs the `pmuon` binary as a user would.

mod catalog;
mod compare;
mod control;
mod doctor;
mod endings;
mod errors;
mod faults;
mod formats;
mod function;
mod hardship;
mod hardware;
mod manual;
mod merge;
mod metrics;
mod record;
mod report;
mod serve;
mod support;
mod targets;
mod timing;
mod top;
