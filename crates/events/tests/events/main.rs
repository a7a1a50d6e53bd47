//! Event lists, resolved against sysfs and tracefs trees that the tests build.

mod branch_filter;
mod breakpoints;
mod broadwell;
mod cpu_set;
mod fake;
mod files;
mod generic;
mod limits;
mod machine;
mod modifiers;
mod plans;
mod pmus;
mod properties;
mod syntax;
mod tracepoints;
