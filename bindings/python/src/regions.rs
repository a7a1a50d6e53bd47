//! Named regions.

use std::path::PathBuf;

use pmuon::region::{self, Config, Format, Report, raw};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{event_list, word};
use crate::error::from_library;

#[pyfunction]
#[pyo3(signature = (name, /))]
pub fn begin_region(name: &[u8]) {
    if raw::may_be_on() {
        raw::begin(name, probe);
    }
}

/// A mismatch becomes a note of the report.
#[pyfunction]
#[pyo3(signature = (name, /))]
pub fn end_region(name: &[u8]) {
    if raw::may_be_on() {
        let _ = raw::end(name);
    }
}

/// The overhead in a report is thus that of a `with` block, interpreter and all.
fn probe(_: bool) {
    Python::attach(|py| {
        let name = raw::PROBE_NAME.to_str().ok();
        if let Err(error) =
            py.import("pmuon.regions").and_then(|module| module.call_method1("_probe", (name,)))
        {
            error.write_unraisable(py, None);
        }
    });
}

#[pyfunction]
pub fn start_regions(
    events: Option<&Bound<'_, PyAny>>,
    output: Option<PathBuf>,
    format: Option<&str>,
    quiet: bool,
) -> PyResult<()> {
    let config = events.map(event_list).transpose()?.into_iter().fold(Config::new(), Config::events);
    let config = output.into_iter().fold(config, Config::output);
    let config = match word(format).as_deref() {
        None => config,
        Some("table") => config.format(Format::Table),
        Some("json") => config.format(Format::Json),
        Some(other) => {
            return Err(PyValueError::new_err(format!("`format` is \"table\" or \"json\", not {other:?}")));
        }
    };
    if quiet { config.quiet() } else { config }.start().map_err(from_library)
}

/// For the end of a program, where nobody takes the report.
#[pyfunction]
pub fn finish_regions(py: Python<'_>) -> PyResult<()> {
    py.detach(|| region::finish().map(drop)).map_err(from_library)
}

/// The report as JSON and as a table.
#[pyfunction]
pub fn report_regions(py: Python<'_>, finish: bool) -> PyResult<(String, String)> {
    let report: Report =
        py.detach(|| if finish { region::finish() } else { Ok(region::report()) }).map_err(from_library)?;
    Ok((report.to_json(), report.to_string()))
}
