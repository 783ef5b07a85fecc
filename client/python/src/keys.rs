//! Python's values as keys, and answers as Python's values.

use std::collections::VecDeque;
use std::mem;

use bloomsmith_binding::push_parts;
use bloomsmith_client::{KeyBatch, KeyRef};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyList, PyMemoryView, PyString, PyTuple};

/// Keys that wait to be sent, cut into batches.
#[pyclass(module = "bloomsmith._native")]
#[derive(Default)]
pub struct KeyBuffer {
    full: VecDeque<KeyBatch>,
    filling: KeyBatch,
}

impl KeyBuffer {
    /// The oldest keys, which may be none.
    pub fn take_batch(&mut self) -> KeyBatch {
        self.full.pop_front().unwrap_or_else(|| mem::take(&mut self.filling))
    }
}

#[pymethods]
impl KeyBuffer {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    #[inline]
    #[pyo3(signature = (key, /))]
    fn append(&mut self, key: &Bound<'_, PyAny>) -> PyResult<()> {
        push(&mut self.filling, key)?;
        if self.filling.is_full() {
            let next = KeyBatch::with_capacity(self.filling.size_bytes());
            self.full.push_back(mem::replace(&mut self.filling, next));
        }
        Ok(())
    }

    /// Appends `keys` from `start` until a batch is full, and gives the index of the next.
    fn fill_from(&mut self, keys: &Bound<'_, PyList>, start: usize) -> PyResult<usize> {
        let mut next = start;
        let mut rest = keys.iter().skip(start);
        while !self.has_full_batch()
            && let Some(key) = rest.next()
        {
            self.append(&key)?;
            next += 1;
        }
        Ok(next)
    }

    fn has_full_batch(&self) -> bool {
        !self.full.is_empty()
    }

    fn is_empty(&self) -> bool {
        self.full.is_empty() && self.filling.is_empty()
    }
}

/// Replaces each byte of `codes` by the item of `meanings` at that index.
#[pyfunction]
pub fn decode<'py>(codes: &[u8], meanings: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyList>> {
    let py = meanings.py();
    let meanings: Vec<_> = meanings.iter().collect();
    PyList::new(py, codes.iter().map(|&code| meanings.get(usize::from(code))))
}

/// All of `keys` as one batch, however many they are.
pub fn batch_of<'py>(keys: impl IntoIterator<Item = Bound<'py, PyAny>>) -> PyResult<KeyBatch> {
    let mut batch = KeyBatch::new();
    keys.into_iter().try_for_each(|key| push(&mut batch, &key))?;
    Ok(batch)
}

#[inline]
pub fn push(batch: &mut KeyBatch, key: &Bound<'_, PyAny>) -> PyResult<()> {
    // Under the stable ABI only the exact check is free of a call.
    if let Ok(text) = key.cast_exact::<PyString>() {
        batch.push(utf8(text)?);
    } else if let Ok(parts) = key.cast::<PyTuple>() {
        push_tuple(batch, parts)?;
    } else {
        batch.push(plain_key(&freeze(key.clone())?)?);
    }
    Ok(())
}

fn push_tuple(batch: &mut KeyBatch, parts: &Bound<'_, PyTuple>) -> PyResult<()> {
    if parts.len() < 2 {
        return Err(PyValueError::new_err("a tuple is a key only if it has two parts or more"));
    }
    let parts = parts.iter().map(freeze).collect::<PyResult<Vec<_>>>()?;
    let parts = parts.iter().map(plain_key).collect::<PyResult<Vec<_>>>()?;
    push_parts(batch, &parts);
    Ok(())
}

/// Copies bytes that could change, since they cannot be borrowed safely.
fn freeze(key: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyAny>> {
    if key.is_exact_instance_of::<PyByteArray>() || key.is_exact_instance_of::<PyMemoryView>() {
        return key.py().get_type::<PyBytes>().call1((key,));
    }
    Ok(key)
}

fn plain_key<'a>(key: &'a Bound<'_, PyAny>) -> PyResult<KeyRef<'a>> {
    if let Ok(bytes) = key.cast::<PyBytes>() {
        return Ok(KeyRef::Bytes(bytes.as_bytes()));
    }
    if let Ok(text) = key.cast::<PyString>() {
        return Ok(KeyRef::Bytes(utf8(text)?.as_bytes()));
    }
    if key.is_instance_of::<PyBool>() {
        return Err(wrong_type(key));
    }
    // This takes all that has `__index__`, such as NumPy's integers, and no float.
    match key.extract::<i64>().or_else(|_| key.extract::<u64>().map(u64::cast_signed)) {
        Ok(int) => Ok(KeyRef::Int(int)),
        Err(error) if error.is_instance_of::<PyOverflowError>(key.py()) => {
            Err(PyOverflowError::new_err("an integer key must be from -2**63 to 2**64 - 1"))
        }
        Err(error) if error.is_instance_of::<PyTypeError>(key.py()) => Err(wrong_type(key)),
        Err(error) => Err(error),
    }
}

/// Python's own error would carry the key.
#[inline]
pub fn utf8<'a>(text: &'a Bound<'_, PyString>) -> PyResult<&'a str> {
    text.to_str().map_err(|_| PyValueError::new_err("a key has a lone surrogate, so is not UTF-8"))
}

fn wrong_type(key: &Bound<'_, PyAny>) -> PyErr {
    match key.get_type().name() {
        Ok(name) => PyTypeError::new_err(format!(
            "a key is a str, bytes, an int or a flat tuple of those, not {name}"
        )),
        Err(error) => error,
    }
}
