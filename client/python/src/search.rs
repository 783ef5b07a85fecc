//! Searches, whose names and answers cross without JSON.

use bloomsmith_binding::{self as binding, SearchFields};
use bloomsmith_client::Search;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyList, PyString};

use crate::call::{Call, Value};
use crate::error::to_exception;
use crate::keys::KeyBuffer;
use crate::transfers::Transfer;

/// The names, the prefix, and whether missing filters are allowed.
#[derive(FromPyObject)]
pub struct Selection(Option<Vec<PyBackedStr>>, Option<PyBackedStr>, bool);

impl Selection {
    pub fn into_search(self, py: Python<'_>, any_only: bool) -> PyResult<Search> {
        let Self(names, prefix, allow_missing) = self;
        let (any_only, allow_missing) = (Some(any_only), Some(allow_missing));
        let fields = SearchFields { names, prefix, any_only, allow_missing };
        fields.into_search().map_err(|error| to_exception(py, error))
    }
}

/// The fields of Python's `Found`, in order.
type FoundFields<'py> = (Vec<bool>, Vec<Bound<'py, PyList>>, Vec<String>, u32, f64);

#[pyclass(module = "bloomsmith._native")]
pub struct Searcher {
    pub transfer: Transfer<binding::Searcher>,
    pub any_only: bool,
}

#[pymethods]
impl Searcher {
    fn ask(&self, mut keys: PyRefMut<'_, KeyBuffer>) -> PyResult<Call> {
        let batch = keys.take_batch();
        self.transfer.step(keys.py(), async move |it| it.ask(batch).await.map(|()| Value::Nothing))
    }

    fn finish<'py>(&self, py: Python<'py>) -> PyResult<FoundFields<'py>> {
        let found = self.transfer.state(py)?.finish();
        let list_count = if self.any_only { 0 } else { found.maybe.len() };
        let filters: Vec<_> = (0..list_count).map(|_| PyList::empty(py)).collect();
        for (name, positions) in &found.matches {
            // One string serves all the keys of a filter.
            let name = PyString::new(py, name);
            for names in positions.iter().filter_map(|&position| filters.get(position)) {
                names.append(&name)?;
            }
        }
        let missing = found.missing.into_iter().collect();
        Ok((found.maybe, filters, missing, found.filter_count, found.estimated_fp_rate))
    }

    fn close(&mut self) {
        self.transfer.close();
    }
}
