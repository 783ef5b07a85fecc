//! After the `use` of `Database`, this file is the page's code.

use super::Database;

use std::time::Duration;

use anyhow::Result;
use bloomsmith_client::{Client, ErrorKind, LiveCopy, Spec};

pub const MAX_STALENESS: Duration = Duration::from_millis(250);
const LIVE: &str = "revoked";
const STAGING: &str = "revoked:next";

pub async fn revoke(db: &Database, client: &Client, token: &str) -> Result<()> {
    // The order matters: the database, the staging filter, the live filter.
    db.insert(token).await?;
    unless_missing(client.filter(STAGING).add(token).await)?;
    client.filter(LIVE).add(token).await?;
    Ok(())
}

/// Once in each process that checks tokens.
pub async fn watch(client: &Client) -> Result<LiveCopy> {
    Ok(client.filter(LIVE).copy(MAX_STALENESS).await?)
}

pub async fn is_revoked(db: &Database, revoked: &LiveCopy, token: &str) -> Result<bool> {
    Ok(revoked.contains(token).await? && db.contains(token).await?)
}

pub async fn rebuild(db: &Database, client: &Client) -> Result<()> {
    // A rebuild that crashed may have left one.
    unless_missing(client.filter(STAGING).delete().await)?;
    let staging = client.create(STAGING, Spec::capacity(100_000).fp_rate(1e-6)).await?;
    // Read only now: whatever this misses, `revoke` adds to the staging filter.
    staging.bulk_add(db.unexpired().await?).await?;
    staging.rename_replacing(LIVE).await?;
    Ok(())
}

fn unless_missing<T>(outcome: bloomsmith_client::Result<T>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() != ErrorKind::FilterNotFound => Err(error.into()),
        _ => Ok(()),
    }
}
