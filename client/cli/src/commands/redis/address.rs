//! Where Redis is, and how to get in. No message repeats the URL, which may hold a password.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use redis::{Client, ConnectionInfo, IntoConnectionInfo, TlsCertificates};
use url::Url;

use crate::environment::variable;
use crate::failure::WrongUsage;

/// It has no flag, since any user of the machine can read those.
pub const PASSWORD_VARIABLE: &str = "BLOOMSMITH_REDIS_PASSWORD";

pub fn looks_like_url(text: &str) -> bool {
    text.starts_with("redis://") || text.starts_with("rediss://")
}

/// Dials nothing yet.
pub fn client(url: &str, ca: Option<&Path>) -> Result<Client> {
    let info = parse(url).ok_or_else(|| {
        WrongUsage(format!(
            "--redis takes redis://[USER[:PASSWORD]@]HOST[:PORT][/DB], or rediss:// for TLS; \
             percent-encode a password with special characters, or set {PASSWORD_VARIABLE}"
        ))
    })?;
    let info = with_password(info)?;
    let Some(ca) = ca else { return Ok(Client::open(info)?) };
    ensure!(url.starts_with("rediss://"), WrongUsage("--redis-ca needs a rediss:// URL".into()));
    let cannot_read = || format!("cannot read {}", ca.display());
    let root_cert = Some(fs::read(ca).with_context(cannot_read)?);
    Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert })
        .with_context(cannot_read)
}

fn parse(text: &str) -> Option<ConnectionInfo> {
    let url = Url::parse(text).ok()?;
    // With a bare ? or # in a password, the part before it could pass for a port.
    let is_plain = looks_like_url(text) && url.query().is_none() && url.fragment().is_none();
    is_plain.then_some(url)?.into_connection_info().ok()
}

fn with_password(info: ConnectionInfo) -> Result<ConnectionInfo> {
    let mut settings = info.redis_settings().clone().set_skip_set_lib_name();
    if settings.password().is_none()
        && let Some(password) = variable(PASSWORD_VARIABLE)
    {
        let password = password.to_str();
        settings = settings
            .set_password(password.with_context(|| format!("{PASSWORD_VARIABLE} is not UTF-8"))?);
    }
    // The client would go on as the default user.
    ensure!(
        settings.username().is_none() || settings.password().is_some(),
        WrongUsage(format!("--redis has a user but no password: set {PASSWORD_VARIABLE}"))
    );
    Ok(info.set_redis_settings(settings))
}
