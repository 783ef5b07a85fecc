//! A connection to Redis, whose failures are put in words. Every method blocks.

use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use redis::{Client, Cmd, ErrorKind, FromRedisValue, RedisError, RedisResult};

use super::address::PASSWORD_VARIABLE;

pub struct Connection {
    connection: redis::Connection,
    /// The longest silence, so that a large reply may take as long as it needs.
    timeout: Duration,
}

impl Connection {
    pub fn open(client: &Client, timeout: Duration) -> Result<Self> {
        let open = || -> RedisResult<Self> {
            let connection = client.get_connection_with_timeout(timeout)?;
            connection.set_read_timeout(Some(timeout))?;
            connection.set_write_timeout(Some(timeout))?;
            Ok(Self { connection, timeout })
        };
        open().map_err(|error| explain(&error, timeout))
    }

    pub fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        command.query(&mut self.connection).map_err(|error| explain(&error, self.timeout))
    }

    /// `None` if Redis refuses the command.
    pub fn ask_if_allowed<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<Option<T>> {
        match command.query(&mut self.connection) {
            Err(error) if error.code().is_some() => Ok(None),
            reply => reply.map(Some).map_err(|error| explain(&error, self.timeout)),
        }
    }
}

/// What a server says to `AUTH`, or sends in place of a reply, is never repeated: it may quote the
/// password.
fn explain(error: &RedisError, timeout: Duration) -> Error {
    let detail = error.detail().unwrap_or_default();
    match (error.kind(), error.code()) {
        _ if error.is_timeout() => {
            anyhow!("Redis was silent for {timeout:?}; check redis:// or rediss://, or --timeout")
        }
        (_, Some("WRONGPASS")) => anyhow!("Redis says that the user or the password is wrong"),
        (ErrorKind::AuthenticationFailed, _) => {
            anyhow!("Redis refused the password: it is wrong, or Redis has none")
        }
        // For `SELECT`, the client keeps the words and drops the code.
        (_, Some(code)) if code == "NOAUTH" || detail.starts_with("Authentication required") => {
            anyhow!("Redis needs a password: set {PASSWORD_VARIABLE}")
        }
        (_, Some("MOVED")) => {
            let node = detail.rsplit(' ').next().unwrap_or_default();
            anyhow!("another node of the Redis cluster has that key: give --redis with {node}")
        }
        (_, Some("ASK")) => anyhow!("the Redis cluster is moving that key: try again afterwards"),
        (_, Some(code)) => anyhow!("Redis refused: {code} {detail}"),
        (ErrorKind::Parse | ErrorKind::UnexpectedReturnType, _) => {
            anyhow!("the reply is not one that Redis would give")
        }
        _ => anyhow!("the connection to Redis failed: {error}"),
    }
}
