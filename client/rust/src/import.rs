//! Uploading a filter's file.

use std::io;
use std::pin::{Pin, pin};

use bloomsmith_proto::ImportFilterRequest;
use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::connection::{Connection, FromRoute, Stub};
use crate::wire_enum::to_wire;
use crate::{Error, FileFormat, FilterInfo, Funnel, KeyBatch, KeyType, Policy, Result};

const PIECE_BYTES: usize = 1 << 20;

/// How [`Client::import`](crate::Client::import) treats a file. By default it is a native file, and
/// the name must be free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ImportOptions {
    format: Option<FileFormat>,
    funnel: Option<Funnel>,
    merge: bool,
    force: bool,
    stack: bool,
    key_type: Option<KeyType>,
    capacity: Option<u64>,
    /// The bits of an `f64`, which can be compared.
    fp_rate: Option<u64>,
    policy: Policy,
}

impl ImportOptions {
    /// A file in the native format.
    pub fn native() -> Self {
        Self::default()
    }

    /// A file from Guava's `BloomFilter.writeTo`. It does not record its funnel, and with a wrong
    /// one none of its keys is found.
    pub fn guava(funnel: Funnel) -> Self {
        Self::default().format(FileFormat::Guava).funnel(funnel)
    }

    /// What Redis's `DUMP` gives for a Bloom filter of RedisBloom. It becomes bases, under a native
    /// filter that takes new keys and grows.
    pub fn redis_bloom() -> Self {
        Self::default().format(FileFormat::RedisBloom)
    }

    /// A file from Spark's `BloomFilter.writeTo`, which becomes a base in the same way. It does not
    /// record its type of key, and with the wrong one none of its keys is found.
    pub fn spark(key_type: KeyType) -> Self {
        Self::default().format(FileFormat::Spark).key_type(key_type)
    }

    /// Sets the type of the keys in a file from RedisBloom or Spark. The default is bytes.
    pub fn key_type(self, key_type: KeyType) -> Self {
        Self { key_type: Some(key_type), ..self }
    }

    /// In a merge, is [`MergeFrom::stack`](crate::MergeFrom::stack). Otherwise it makes a Guava
    /// file a base, under a native filter that grows.
    pub fn stack(self) -> Self {
        Self { stack: true, ..self }
    }

    /// Sets the capacity for new keys, if the file becomes a base. The default follows its size.
    pub fn capacity(self, keys: u64) -> Self {
        Self { capacity: Some(keys), ..self }
    }

    /// Sets the rate for those keys. The default is the one that the file was sized for.
    pub fn fp_rate(self, rate: f64) -> Self {
        Self { fp_rate: Some(rate.to_bits()), ..self }
    }

    /// Sets the file's layout.
    pub fn format(self, format: FileFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Sets the funnel that a Guava file was built with.
    pub fn funnel(self, funnel: Funnel) -> Self {
        Self { funnel: Some(funnel), ..self }
    }

    /// Gives the new filter a policy. A merge takes none.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Merges the file into an existing filter.
    pub fn merge(self) -> Self {
        Self { merge: true, ..self }
    }

    /// Merges even if the target ends above twice its rate.
    pub fn force(self) -> Self {
        Self { force: true, ..self }
    }
}

/// Makes the import call, and feeds it from `reader`.
pub(crate) async fn send_file(
    connection: &Connection,
    name: &str,
    reader: impl AsyncRead,
    options: ImportOptions,
    mut expected: KeyBatch,
) -> Result<FilterInfo> {
    expected.check_one_type()?;
    let header = ImportFilterRequest {
        name: name.to_owned(),
        data: Bytes::new(),
        format: to_wire(options.format),
        funnel: to_wire(options.funnel),
        merge: options.merge,
        force: options.force,
        policy: Some(options.policy.into()),
        key_type: to_wire(options.key_type),
        stack: options.stack,
        capacity: options.capacity.unwrap_or(0),
        fp_rate: options.fp_rate.map(f64::from_bits),
        expect: Some(expected.freeze()),
    };
    let (requests, outbox) = mpsc::channel(1);
    let route = connection.route_with_retries().await?;
    let mut stub = Stub::from_route(&route);
    tokio::select! {
        biased;
        Err(error) = upload(header, reader, requests) => {
            Err(Error::io("read the file to import", error))
        }
        reply = stub.import_filter(ReceiverStream::new(outbox)) => {
            let reply = reply.map_err(|status| route.failure(&status).error)?;
            FilterInfo::from_wire(reply.into_inner().filter)
        }
    }
}

/// Sends each piece only once the next has been read, so that the server never has the whole file
/// from a reader that fails.
async fn upload(
    mut request: ImportFilterRequest,
    reader: impl AsyncRead,
    requests: mpsc::Sender<ImportFilterRequest>,
) -> io::Result<()> {
    let mut reader = pin!(reader);
    request.data = read_piece(reader.as_mut()).await?;
    loop {
        let is_short = request.data.len() < PIECE_BYTES;
        let data = if is_short { Bytes::new() } else { read_piece(reader.as_mut()).await? };
        // If the call has ended, its reply says why.
        if requests.send(request).await.is_err() || data.is_empty() {
            return Ok(());
        }
        request = ImportFilterRequest { data, ..Default::default() };
    }
}

async fn read_piece(reader: Pin<&mut impl AsyncRead>) -> io::Result<Bytes> {
    let mut piece = Vec::with_capacity(PIECE_BYTES);
    reader.take(PIECE_BYTES as u64).read_to_end(&mut piece).await?;
    Ok(piece.into())
}
