//! Counts real work through the public interface, and compares with what the work is known to be.

mod allocation;
mod churn;
mod control;
mod errors;
mod faults;
mod group;
mod hardware;
mod hotplug;
mod hybrid;
mod missing;
mod privileged;
mod regions;
mod support;
mod switches;
mod sysfs;
mod targets;
mod user_reads;
mod watch;
