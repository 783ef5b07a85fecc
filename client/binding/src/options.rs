//! Reading the values that several calls take.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use bloomsmith_client::{Consistency, Tls, Token};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Result};

/// `"majority"` or `"local"`.
pub fn parse_consistency(text: &str) -> Result<Consistency> {
    choose("consistency", Consistency::ALL, text)
}

/// An object that is yet to be read. A part of a request stays one until [`parse_fields`], which can
/// then name its faulty field.
pub(crate) type Fields = Map<String, Value>;

pub(crate) fn parse_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    // By way of a value, so that no message points into JSON that the user never saw.
    parse_fields(serde_json::from_str(json).map_err(Error::invalid)?)
}

pub(crate) fn parse_fields<T: DeserializeOwned>(fields: Fields) -> Result<T> {
    let parse = |fields| serde_json::from_value::<T>(Value::Object(fields));
    let message = match parse(fields.clone()) {
        Ok(parsed) => return Ok(parsed),
        Err(error) => error.to_string(),
    };
    // Serde does not name the field of a wrong value. It is the one without which the error goes.
    let is_cause = |name: &&String| {
        let mut rest = fields.clone();
        rest.remove(*name);
        *name != "call" && !parse(rest).is_err_and(|error| error.to_string() == message)
    };
    Err(match fields.keys().find(is_cause).filter(|_| message.starts_with("invalid")) {
        Some(name) => Error::invalid(format!("the option `{name}` has an {message}")),
        None => Error::invalid(message),
    })
}

/// The one of `all` that is written as `text`.
pub(crate) fn choose<T: Copy + Display>(what: &str, all: &[T], text: &str) -> Result<T> {
    all.iter().copied().find(|choice| choice.to_string() == text).ok_or_else(|| {
        let choices: Vec<_> = all.iter().map(T::to_string).collect();
        Error::invalid(format!("{what} is {text:?}, and must be one of {}", choices.join(", ")))
    })
}

pub(crate) fn choose_if_given<T: Copy + Display>(
    what: &str,
    all: &[T],
    text: Option<String>,
) -> Result<Option<T>> {
    text.map(|text| choose(what, all, &text)).transpose()
}

pub(crate) fn positive_seconds(what: &str, seconds: f64) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(seconds).ok().filter(|it| !it.is_zero());
    duration.ok_or_else(|| Error::invalid(format!("{what} must be a time of more than zero")))
}

/// Any of the three turns TLS on.
pub(crate) fn tls(
    is_on: bool,
    ca: Option<Tls>,
    server_name: Option<String>,
) -> Result<Option<Tls>> {
    if !is_on && ca.is_none() && server_name.is_none() {
        return Ok(None);
    }
    let tls = ca.unwrap_or_else(Tls::system_roots);
    let Some(name) = server_name else { return Ok(Some(tls)) };
    Ok(Some(tls.server_name(name)?))
}

pub(crate) fn authorities(file: Option<PathBuf>, pem: Option<String>) -> Result<Option<Tls>> {
    match (file, pem) {
        (Some(_), Some(_)) => Err(Error::invalid("give the CA as a file or as text, not both")),
        (Some(file), None) => Ok(Some(Tls::ca_file(file)?)),
        (None, Some(pem)) => Ok(Some(Tls::ca_pem(pem)?)),
        (None, None) => Ok(None),
    }
}

pub(crate) fn token(file: Option<PathBuf>, text: Option<String>) -> Result<Option<Token>> {
    match (file, text) {
        (Some(_), Some(_)) => Err(Error::invalid("give the token as a file or as text, not both")),
        (Some(file), None) => Ok(Some(Token::file(file)?)),
        (None, Some(text)) => Ok(Some(Token::new(text)?)),
        (None, None) => Ok(None),
    }
}
