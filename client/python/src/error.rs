//! Errors, as the exceptions of `_errors.py`.

use bloomsmith_binding::Error;
use bloomsmith_client::ErrorKind;
use pyo3::prelude::*;
use pyo3::types::PyDict;

pub fn to_exception(py: Python<'_>, error: Error) -> PyErr {
    match instantiate(py, error) {
        Ok(exception) => PyErr::from_value(exception),
        Err(failure) => failure,
    }
}

fn instantiate(py: Python<'_>, error: Error) -> PyResult<Bound<'_, PyAny>> {
    let module = py.import("bloomsmith._errors")?;
    let subclasses = module.getattr("SUBCLASSES")?.cast_into::<PyDict>()?;
    let class = match subclasses.get_item(error.kind)? {
        Some(subclass) => subclass,
        None => module.getattr("Error")?,
    };
    let exception = class.call1((error.message,))?;
    exception.setattr("kind", error.kind)?;
    exception.setattr("is_retryable", error.is_retryable)?;
    exception.setattr("is_uncertain", error.is_uncertain)?;
    Ok(exception)
}

/// The program used something that can no longer be used.
pub fn misuse(message: &str) -> Error {
    Error::refusal(ErrorKind::InvalidRequest, message)
}

pub fn begun_before_fork() -> Error {
    misuse("a call that began before a fork cannot go on in the child")
}
