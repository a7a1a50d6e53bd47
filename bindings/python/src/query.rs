//! `list`, `encode` and `plan`. Each gives the command's JSON, of which the Python side makes classes.

use std::path::PathBuf;

use pmuon::query::{self, Error, Subject};
use pyo3::prelude::*;
use serde::Serialize;

use crate::arguments::{lists, strings};
use crate::error::{exception, from_library};

/// A model's name, and a saved machine.
type Which = (Option<String>, Option<PathBuf>);

fn answer<T: Serialize + Send>(
    py: Python<'_>,
    (model, saved): Which,
    ask: impl FnOnce(&Subject) -> query::Result<T> + Send,
) -> PyResult<String> {
    match py.detach(|| ask(&Subject { model, saved })) {
        Ok(answer) => Ok(serde_json::to_string(&answer).expect("every key is a string")),
        Err(Error::Library(error)) => Err(from_library(error)),
        Err(Error::Refused(why)) => Err(exception("CannotCountError", why)),
    }
}

#[pyfunction]
pub fn list(words: &Bound<'_, PyAny>, all: bool, which: Which) -> PyResult<String> {
    let (py, words) = (words.py(), strings(words)?);
    answer(py, which, |subject| query::list(&words, all, subject))
}

#[pyfunction]
pub fn encode(events: &Bound<'_, PyAny>, which: Which) -> PyResult<String> {
    let lists = lists(events)?;
    answer(events.py(), which, |subject| query::encode(&lists, subject))
}

#[pyfunction]
pub fn plan(events: &Bound<'_, PyAny>, metrics: &Bound<'_, PyAny>, which: Which) -> PyResult<String> {
    let (lists, metrics) = (lists(events)?, lists(metrics)?);
    answer(events.py(), which, |subject| query::plan(&lists, &metrics, subject))
}
