//! `pmuon._native`: the part of the Python package that calls the library.

mod arguments;
mod arrow;
mod command;
mod counters;
mod counts;
mod error;
mod group;
mod query;
mod recording;
mod regions;
mod spares;
mod waiting;

use pyo3::prelude::*;

// A `fork` finds no lock held only because each is taken and released under the GIL.
#[pymodule(gil_used = true)]
mod _native {
    use pyo3::exceptions::PyImportError;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        command::Command,
        counters::Counters,
        counts::Counts,
        group::{Group, Reading},
        query::{encode, list, plan},
        recording::{Cells, read},
        regions::{begin_region, end_region, finish_regions, report_regions, start_regions},
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        if cfg!(panic = "abort") {
            return Err(PyImportError::new_err(
                "this build of pmuon would end the interpreter at a panic\n  \
                 fix: build it with `--profile c-library` in place of `--release`",
            ));
        }
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
