//! What a job gives to JavaScript.

use bloomsmith_binding::{Error, Result};
use bloomsmith_client::Filter;
use napi::bindgen_prelude::{Buffer, Either, FnArgs};
use serde_json::json;

/// In place of the answer of a call that failed alone.
const FAILED: u8 = 3;

pub type Value = Either<String, Buffer>;

/// The job's number, its value, its errors as JSON, and the filter's rate if it is over capacity.
pub type Report = FnArgs<(u32, Option<Value>, Option<String>, Option<f64>)>;

/// A job has failed if it has an error and no value.
#[derive(Default)]
pub struct Outcome {
    value: Option<Value>,
    errors: Vec<Error>,
    over_capacity: Option<f64>,
}

impl Outcome {
    pub fn of(value: Value) -> Self {
        Self { value: Some(value), ..Self::default() }
    }

    pub fn text(text: String) -> Self {
        Self::of(Value::A(text))
    }

    pub fn failure(error: Error) -> Self {
        Self { errors: vec![error], ..Self::default() }
    }

    /// One character an answer: a string is cheaper for Node to make and free than a buffer.
    pub fn answers(codes: Vec<u8>, filter: &Filter) -> Self {
        // Every code is ASCII.
        let text = String::from_utf8(codes).unwrap_or_default();
        Self { over_capacity: filter.over_capacity(), ..Self::text(text) }
    }

    /// The answers of separate calls, and the error of each that failed, in order.
    pub fn separate_answers(results: Vec<Result<u8>>, filter: &Filter) -> Self {
        let codes = results.iter().map(|result| *result.as_ref().unwrap_or(&FAILED)).collect();
        let errors = results.into_iter().filter_map(Result::err).collect();
        Self { errors, ..Self::answers(codes, filter) }
    }

    pub fn into_report(self, job: u32) -> Report {
        let errors = (!self.errors.is_empty()).then(|| describe(&self.errors));
        (job, self.value, errors, self.over_capacity).into()
    }
}

pub fn describe(errors: &[Error]) -> String {
    let fields = |error: &Error| {
        json!({
            "kind": error.kind,
            "message": error.message,
            "retryable": error.is_retryable,
            "uncertain": error.is_uncertain,
        })
    };
    errors.iter().map(fields).collect::<serde_json::Value>().to_string()
}
