//! `BF.SCANDUMP`, as a file that is read while Redis sends it.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use bloomsmith_filter::RedisScan;
use bytes::Bytes;
use futures_util::stream;
use redis::{Client, cmd};
use tokio::io::AsyncRead;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_util::io::StreamReader;

use super::address;
use super::connection::Connection;

/// Servers that take RedisBloom's commands and keep other bits, by a field of their `INFO`.
const LOOK_ALIKES: [(&str, &str); 2] =
    [("dragonfly_version:", "Dragonfly"), ("kvrocks_version:", "Kvrocks")];

const OTHER_BITS: &str = "whose filters have other bits than RedisBloom's; add the keys again";

/// A key on a Redis server.
pub struct RedisFilter {
    client: Client,
    key: Vec<u8>,
    /// What messages call it.
    pub label: String,
}

impl RedisFilter {
    /// Dials nothing yet.
    pub fn new(url: &str, ca: Option<&Path>, key: &OsStr) -> Result<Self> {
        let client = address::client(url, ca)?;
        let label = format!("{key:?} from Redis at {}", client.get_connection_info().addr());
        Ok(Self { client, key: key.as_encoded_bytes().to_vec(), label })
    }

    /// Gives the filter as `DUMP` would, and about how long that is. If the scan fails, so does the
    /// reader, before it has given the checksum that makes the file whole.
    pub async fn open(self, timeout: Duration) -> Result<(impl AsyncRead, u64)> {
        let (mut scan, first) = spawn_blocking(move || Scan::start(self, timeout)).await??;
        let total_bytes = scan.file.total_bytes();
        // Redis sends the next piece while this one is uploaded.
        let (sender, mut pieces) = mpsc::channel(1);
        thread::Builder::new().spawn(move || {
            let mut next = Some(Ok(first));
            while let Some(piece) = next {
                let has_failed = piece.is_err();
                if sender.blocking_send(piece).is_err() || has_failed {
                    return;
                }
                next = scan.next_piece();
            }
        })?;
        let pieces = stream::poll_fn(move |cx| {
            pieces.poll_recv(cx).map_err(|error| {
                io::Error::other(format!("the scan broke off, so nothing was imported: {error}"))
            })
        });
        Ok((StreamReader::new(pieces), total_bytes))
    }
}

struct Scan {
    connection: Connection,
    key: Vec<u8>,
    file: RedisScan,
}

impl Scan {
    /// Also gives the file's first piece.
    fn start(
        RedisFilter { client, key, .. }: RedisFilter,
        timeout: Duration,
    ) -> Result<(Self, Bytes)> {
        let mut connection = Connection::open(&client, timeout)?;
        check_server(&mut connection)?;
        check_type(&mut connection, &key)?;
        let (_, header) = scan_dump(&mut connection, &key, 0)?;
        let (file, first) = RedisScan::start(&header)?;
        Ok((Self { connection, key, file }, first.into()))
    }

    fn next_piece(&mut self) -> Option<Result<Bytes>> {
        let reply = scan_dump(&mut self.connection, &self.key, self.file.cursor()?);
        Some(reply.and_then(|(next, bytes)| Ok(self.file.take_reply(next, bytes)?.into())))
    }
}

fn scan_dump(connection: &mut Connection, key: &[u8], cursor: u64) -> Result<(u64, Vec<u8>)> {
    connection.ask(cmd("BF.SCANDUMP").arg(key).arg(cursor))
}

fn check_server(connection: &mut Connection) -> Result<()> {
    // An ACL or a proxy may deny it.
    let info: Option<Vec<u8>> = connection.ask_if_allowed(cmd("INFO").arg("server"))?;
    let info = info.unwrap_or_default();
    for line in String::from_utf8_lossy(&info).lines() {
        if let Some((_, name)) = LOOK_ALIKES.iter().find(|(field, _)| line.starts_with(field)) {
            bail!("the server is {name}, {OTHER_BITS}");
        }
    }
    Ok(())
}

fn check_type(connection: &mut Connection, key: &[u8]) -> Result<()> {
    match connection.ask::<String>(cmd("TYPE").arg(key))?.as_str() {
        "MBbloom--" => Ok(()),
        "none" => bail!("Redis has no such key; check --redis-key, and the /DB of the URL"),
        "bloomfltr" => bail!("it belongs to valkey-bloom, {OTHER_BITS}"),
        "MBbloomCF" => bail!("it is a cuckoo filter, and only a Bloom filter can be imported"),
        other => bail!("it has the type {other}, and is not a Bloom filter of RedisBloom"),
    }
}
