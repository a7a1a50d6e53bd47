//! What `pmuon.h` and `perf.h` promise. Most checks are in the programs of `tests/c`.

mod faults;
mod header;
mod install;
mod library;
mod perf_h;
mod regions;

use pmuon_testkit::Binding;

const PMUON: Binding = Binding {
    package: env!("CARGO_MANIFEST_DIR"),
    library: "pmuon_c",
    soname: "libpmuon.so.0",
    include: &["include"],
};
