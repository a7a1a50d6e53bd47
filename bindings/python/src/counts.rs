//! `Counts`. A read makes this one object, and numbers become Python's only when they are asked for.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use pmuon::events::Event;
use pmuon::{Cause, Count, Row, Status};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyString, PyTuple};

use crate::error::exception;

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a box would be one more step in each read")]
pub enum Content {
    OfCounters(pmuon::Counts, Option<Duration>),
    OfGroup(Arc<[Event]>, Vec<Count>),
    Unpickled(Arc<Pickled>),
    /// The block has yet to end.
    Pending,
    /// The block ended in the child of a `fork`.
    OfParent,
}

/// All that counts can be asked for, in Python's own objects.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Pickled {
    keys: Vec<String>,
    rows: Vec<Py<PyAny>>,
    by_place: Vec<Py<PyAny>>,
    by_pmu: Vec<Py<PyAny>>,
    elapsed_ns: Option<u128>,
    text: String,
}

/// A mapping from each event, as it was written, to its value. A missing count is None.
#[pyclass(mapping, module = "pmuon")]
#[derive(Clone)]
pub struct Counts(pub Content);

#[derive(Clone, Copy)]
enum Line<'a> {
    /// A group has no row.
    Read(&'a Event, Count, Option<Row<'a>>),
    /// A key and its `Count`.
    Unpickled(&'a str, &'a Py<PyAny>),
}

impl<'a> Line<'a> {
    fn of(row: Row<'a>) -> Self {
        Self::Read(row.event(), row.count(), Some(row))
    }

    fn name(self) -> &'a str {
        match self {
            Self::Read(event, ..) => &event.name,
            Self::Unpickled(key, _) => key,
        }
    }

    /// The second of two different events with one name, as in `{cycles}:u,{cycles}:k`, has its full name.
    fn key(self, first_of_its_name: Self) -> Cow<'a, str> {
        match (first_of_its_name, self) {
            (Self::Read(first, ..), Self::Read(own, ..))
                if !std::ptr::eq(first, own) && first.canonical_name() != own.canonical_name() =>
            {
                own.canonical_name().into()
            }
            _ => self.name().into(),
        }
    }

    /// In the event's unit. It is a whole number unless the event has a scale.
    fn value<'py>(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Self::Read(event, count, _) if event.scale == 1.0 => count.value().into_bound_py_any(py),
            Self::Read(event, count, _) => {
                count.value().map(|it| it as f64 * event.scale).into_bound_py_any(py)
            }
            Self::Unpickled(_, count) => count.bind(py).getattr("value"),
        }
    }

    fn to_count<'py>(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (event, count, row) = match self {
            Self::Read(event, count, row) => (event, count, row),
            Self::Unpickled(_, count) => return Ok(count.bind(py).clone()),
        };
        let (cause, fields) = (row.and_then(|row| row.cause()), PyDict::new(py));
        fields.set_item("event", &event.name)?;
        fields.set_item("value", self.value(py)?)?;
        fields.set_item("unit", &event.unit)?;
        fields.set_item("status", count.status().name())?;
        fields.set_item("reason", cause.as_ref().map(Cause::to_string).or_else(|| row?.note()))?;
        fields.set_item("fix", cause.as_ref().and_then(Cause::fix))?;
        fields.set_item("raw", count.raw())?;
        fields.set_item("enabled_ns", count.enabled_ns())?;
        fields.set_item("running_ns", count.running_ns())?;
        fields.set_item("levels", PyTuple::new(py, Vec::from_iter(count.levels().names()))?)?;
        fields.set_item("source", count.source().name())?;
        fields.set_item("cpu", row.and_then(|row| row.cpu()))?;
        fields.set_item("tid", row.and_then(|row| row.tid()))?;
        fields.set_item("pmu", row.and_then(|row| row.pmu()))?;
        py.import("pmuon._count")?.call_method("Count", (), Some(&fields))
    }
}

impl Counts {
    fn lines(&self) -> PyResult<Vec<Line<'_>>> {
        match &self.0 {
            Content::OfCounters(counts, _) => Ok(counts.rows().map(Line::of).collect()),
            Content::OfGroup(events, counts) => {
                Ok(events.iter().zip(counts).map(|(event, &count)| Line::Read(event, count, None)).collect())
            }
            Content::Unpickled(own) => {
                Ok(own.keys.iter().zip(&own.rows).map(|(key, count)| Line::Unpickled(key, count)).collect())
            }
            Content::OfParent => Err(exception(
                "ForkedError",
                "this block began in the parent process, which gets its counts\n  \
                 fix: measure anew after `fork`",
            )),
            Content::Pending => Err(exception(
                "UsageError",
                "the counts are filled in when the `with` block ends\n  \
                 fix: read them after it, or use `pmuon.Counters`, which can be read as it counts",
            )),
        }
    }

    fn keyed_lines(&self) -> PyResult<Vec<(Cow<'_, str>, Line<'_>)>> {
        let mut firsts = HashMap::new();
        let lines = self.lines()?.into_iter();
        Ok(lines.map(|line| (line.key(*firsts.entry(line.name()).or_insert(line)), line)).collect())
    }

    fn find(&self, name: &Bound<'_, PyAny>) -> PyResult<Option<Line<'_>>> {
        let Ok(name) = name.cast::<PyString>() else { return self.lines().map(|_| None) };
        let name = name.to_cow()?;
        // The usual way works out one count, and no key.
        if let Content::OfCounters(counts, _) = &self.0
            && let Some(row) = counts.rows().find(|row| row.event().name == name)
        {
            return Ok(Some(Line::of(row)));
        }
        let lines = self.keyed_lines()?;
        let found = pmuon::events::position_of_name(&name, lines.iter().map(|(key, _)| &key[..]));
        Ok(found.map(|position| lines[position].1))
    }

    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let values = PyDict::new(py);
        for (key, line) in self.keyed_lines()? {
            values.call_method1("setdefault", (key, line.value(py)?))?;
        }
        Ok(values)
    }

    /// A line that has no parts stands for itself.
    fn parts<'a, 'py, I: Iterator<Item = Row<'a>>>(
        &'a self,
        py: Python<'py>,
        split: fn(Row<'a>) -> I,
        pickled: fn(&Pickled) -> &[Py<PyAny>],
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        if let Content::Unpickled(own) = &self.0 {
            return Ok(pickled(own).iter().map(|count| count.bind(py).clone()).collect());
        }
        let parts = self.lines()?.into_iter().flat_map(|line| {
            let Line::Read(_, _, Some(row)) = line else { return vec![line] };
            let parts = Vec::from_iter(split(row).map(Line::of));
            if parts.is_empty() { vec![line] } else { parts }
        });
        parts.map(|line| line.to_count(py)).collect()
    }
}

#[pymethods]
impl Counts {
    #[staticmethod]
    fn _pending() -> Self {
        Self(Content::Pending)
    }

    #[staticmethod]
    fn _unpickled(state: Pickled) -> Self {
        Self(Content::Unpickled(Arc::new(state)))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyDict>,))> {
        let state = PyDict::new(py);
        state.set_item("keys", Vec::from_iter(self.keyed_lines()?.into_iter().map(|(key, _)| key)))?;
        state.set_item("rows", self.rows(py)?)?;
        state.set_item("by_place", self.by_place(py)?)?;
        state.set_item("by_pmu", self.by_pmu(py)?)?;
        state.set_item("elapsed_ns", self.elapsed_ns()?)?;
        state.set_item("text", self.__str__(py)?)?;
        Ok((py.get_type::<Self>().getattr("_unpickled")?, (state,)))
    }

    /// The wall time of a block, a command or a lap. A plain read leaves the clock alone.
    #[getter]
    fn elapsed_ns(&self) -> PyResult<Option<u128>> {
        match &self.0 {
            Content::OfCounters(_, elapsed) => Ok(elapsed.map(|elapsed| elapsed.as_nanos())),
            Content::Unpickled(own) => Ok(own.elapsed_ns),
            _ => self.lines().map(|_| None),
        }
    }

    /// A Count for each event, with its status and the reason for it.
    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.lines()?.into_iter().map(|line| line.to_count(py)).collect()
    }

    /// The Count of one event.
    fn row<'py>(&self, event: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.find(event)?.ok_or_else(|| PyKeyError::new_err((event.clone().unbind(),)))?.to_count(event.py())
    }

    /// A Count for each event on each thread or CPU that was attached to.
    fn by_place<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.parts(py, Row::by_place, |own| &own.by_place)
    }

    /// A Count for each event on each type of core or uncore unit.
    fn by_pmu<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.parts(py, Row::by_pmu, |own| &own.by_pmu)
    }

    fn __getitem__<'py>(&self, event: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.find(event)?.ok_or_else(|| PyKeyError::new_err((event.clone().unbind(),)))?.value(event.py())
    }

    #[pyo3(signature = (key, default = None, /))]
    fn get<'py>(
        &self,
        key: &Bound<'py, PyAny>,
        default: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.find(key)?.map_or(Ok(default), |line| line.value(key.py()).map(Some))
    }

    fn __contains__(&self, event: &Bound<'_, PyAny>) -> PyResult<bool> {
        Ok(self.find(event)?.is_some())
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.to_dict(py)?.len())
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.to_dict(py)?.try_iter()
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.to_dict(other.py())?.eq(other)
    }

    fn keys<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.to_dict(py)?.call_method0("keys")
    }

    fn values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.to_dict(py)?.call_method0("values")
    }

    fn items<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.to_dict(py)?.call_method0("items")
    }

    fn __str__(&self, py: Python<'_>) -> PyResult<String> {
        match &self.0 {
            Content::OfCounters(counts, _) => Ok(counts.to_string()),
            Content::Unpickled(own) => Ok(own.text.clone()),
            _ => self.__repr__(py),
        }
    }

    /// An estimate has `~` before it.
    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let Ok(lines) = self.keyed_lines() else { return Ok("<Counts, not filled in>".into()) };
        let show = |(key, line): (Cow<'_, str>, Line<'_>)| {
            Ok(match line.to_count(py)?.getattr("status")?.extract::<String>()? {
                status if status == Status::Exact.name() => format!("{key}={}", line.value(py)?),
                status if status == Status::Estimated.name() => format!("{key}=~{}", line.value(py)?),
                status => format!("{key}=None ({status})"),
            })
        };
        Ok(format!("<Counts {}>", lines.into_iter().map(show).collect::<PyResult<Vec<_>>>()?.join(", ")))
    }
}
