//! A client's settings: its arguments, or else the `BLOOMSMITH_*` variables.

use std::path::PathBuf;
use std::time::Duration;

use bloomsmith_client::{Client, ClientBuilder, Tls, Token, parse_duration};
use serde::Deserialize;

use crate::options::{self, parse_consistency, parse_json, positive_seconds};
use crate::{Error, Result};

const DEFAULT_SERVER: &str = "127.0.0.1:50051";

/// Each may be left out, or be null.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    server: Option<String>,
    consistency: Option<String>,
    timeout_seconds: Option<f64>,
    retries: Option<u32>,
    tls: Option<bool>,
    tls_ca: Option<PathBuf>,
    tls_ca_pem: Option<String>,
    tls_server_name: Option<String>,
    token: Option<String>,
    token_file: Option<PathBuf>,
    allow_plaintext: Option<bool>,
}

/// The settings for a JSON object of arguments. It reads the variables and files now, so keep a
/// clone to connect again with, as after a fork.
pub fn builder(arguments: &str) -> Result<ClientBuilder> {
    let arguments: Arguments = parse_json(arguments)?;
    let server = or_variable(arguments.server, "BLOOMSMITH_SERVER", |text| Ok(text.to_owned()))?;
    let mut builder = Client::builder(server.as_deref().unwrap_or(DEFAULT_SERVER));

    let consistency = arguments.consistency.as_deref().map(parse_consistency).transpose()?;
    if let Some(level) = or_variable(consistency, "BLOOMSMITH_CONSISTENCY", parse_consistency)? {
        builder = builder.consistency(level);
    }
    let timeout =
        arguments.timeout_seconds.map(|it| positive_seconds("timeout", it)).transpose()?;
    if let Some(timeout) = or_variable(timeout, "BLOOMSMITH_TIMEOUT", parse_timeout)? {
        builder = builder.timeout(timeout);
    }
    if let Some(retries) = arguments.retries {
        builder = builder.retries(retries);
    }

    let mut ca = options::authorities(arguments.tls_ca, arguments.tls_ca_pem)?;
    if arguments.tls != Some(false) {
        ca = or_variable(ca, "BLOOMSMITH_TLS_CA", |path| Ok(Tls::ca_file(path)?))?;
    }
    if let Some(tls) = options::tls(arguments.tls == Some(true), ca, arguments.tls_server_name)? {
        builder = builder.tls(tls);
    }
    let token = options::token(arguments.token_file, arguments.token)?;
    let token = or_variable(token, "BLOOMSMITH_TOKEN_FILE", |path| Ok(Token::file(path)?))?;
    if let Some(token) = or_variable(token, "BLOOMSMITH_TOKEN", |text| Ok(Token::new(text)?))? {
        builder = builder.token(token);
    }
    let plaintext = arguments.allow_plaintext;
    if or_variable(plaintext, "BLOOMSMITH_ALLOW_PLAINTEXT", parse_switch)? == Some(true) {
        builder = builder.allow_plaintext();
    }
    Ok(builder)
}

/// An empty variable is the same as none.
fn or_variable<T>(
    argument: Option<T>,
    name: &str,
    parse: impl FnOnce(&str) -> Result<T>,
) -> Result<Option<T>> {
    if argument.is_some() {
        return Ok(argument);
    }
    let value = std::env::var_os(name).filter(|value| !value.is_empty());
    let parsed = value.map(|value| parse(&value.to_string_lossy()));
    parsed.transpose().map_err(|error| error.about(name))
}

fn parse_timeout(text: &str) -> Result<Duration> {
    let refuse = |cause: &str| Error::invalid(format!("{text:?} is not a timeout: {cause}"));
    let timeout = parse_duration(text).map_err(|cause| refuse(&cause))?;
    if timeout.is_zero() { Err(refuse("it must be more than zero")) } else { Ok(timeout) }
}

fn parse_switch(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" => Ok(true),
        "0" | "false" | "no" => Ok(false),
        _ => Err(Error::invalid(format!("{text:?} is not 1, true, yes, 0, false or no"))),
    }
}
