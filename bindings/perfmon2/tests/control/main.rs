//! Tests `perfmonctl` through C programs.

mod cases;
mod faults;
mod originals;

use pmuon_testkit::Binding;

const LIBRARY: Binding = Binding {
    package: env!("CARGO_MANIFEST_DIR"),
    library: "pmuon_perfmon2",
    soname: "libpfm.so.3",
    include: &["include"],
};
