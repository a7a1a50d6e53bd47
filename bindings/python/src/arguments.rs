//! Arguments that several calls take.

use pmuon::{Builder, Counters, Follow};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;

/// The strings in `names`, which is one string or any number of them.
pub fn strings(names: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    if let Ok(one) = names.cast::<PyString>() {
        return Ok(vec![one.extract()?]);
    }
    let wrong =
        || PyTypeError::new_err(format!("expected names, as in \"cycles,instructions\", not {names:?}"));
    names.try_iter().map_err(|_| wrong())?.map(|name| name?.extract().map_err(|_| wrong())).collect()
}

/// The same for lists of events or metrics. Each may be a line of a file, or end in a comma.
pub fn lists(given: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    let bare = strings(given)?.into_iter().map(|list| list.trim().trim_end_matches(',').to_owned());
    Ok(bare.filter(|list| !list.is_empty()).collect())
}

pub fn event_list(events: &Bound<'_, PyAny>) -> PyResult<String> {
    Ok(lists(events)?.join(","))
}

/// One of a few words, as people type it.
pub fn word(given: Option<&str>) -> Option<String> {
    given.map(|word| word.trim().to_ascii_lowercase())
}

pub fn builder(events: &Bound<'_, PyAny>, follow: Option<&str>, strict: bool) -> PyResult<Builder> {
    let builder = Counters::builder(event_list(events)?);
    let builder = if strict { builder.strict() } else { builder };
    Ok(match word(follow).as_deref() {
        None => builder,
        Some("nothing") => builder.follow(Follow::Nothing),
        Some("threads") => builder.follow(Follow::Threads),
        Some("children") => builder.follow(Follow::Children),
        Some(other) => {
            return Err(PyValueError::new_err(format!(
                "`follow` is \"nothing\", \"threads\" or \"children\", not {other:?}"
            )));
        }
    })
}
