//! One filter on a server, through the generated stub and nothing else.

use bloomsmith_proto as pb;
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use tonic::Status;

use crate::{Server, Stub};

/// A name on a server. Each method makes the plainest call of its kind.
#[derive(Clone, Debug)]
pub struct Remote {
    stub: Stub,
    name: String,
}

impl Remote {
    /// The name, on a connection of its own. No filter need have it.
    pub async fn at(server: &Server, name: &str) -> Self {
        Self { stub: server.stub().await, name: name.into() }
    }

    /// A new filter, on a connection of its own.
    pub async fn new(server: &Server, name: &str, spec: pb::FilterSpec) -> Self {
        let remote = Self::at(server, name).await;
        assert!(remote.create(spec).await.expect("a valid spec").created);
        remote
    }

    /// Another name on the same connection.
    pub fn sibling(&self, name: &str) -> Self {
        Self { stub: self.stub(), name: name.into() }
    }

    /// The stub, for any other call.
    pub fn stub(&self) -> Stub {
        self.stub.clone()
    }

    /// The filter's name.
    pub fn name(&self) -> String {
        self.name.clone()
    }

    /// `CreateFilter`.
    pub async fn create(&self, spec: pb::FilterSpec) -> Result<pb::CreateFilterResponse, Status> {
        let request = pb::CreateFilterRequest { name: self.name(), spec: Some(spec), policy: None };
        Ok(self.stub().create_filter(request).await?.into_inner())
    }

    /// `GetFilter`, with the digest.
    pub async fn get(&self) -> Result<pb::FilterInfo, Status> {
        let request = pb::GetFilterRequest { name: self.name(), with_digest: true, consistency: 0 };
        Ok(self.stub().get_filter(request).await?.into_inner().filter.expect("a filter"))
    }

    /// [`get`](Self::get) for a filter that must exist.
    pub async fn info(&self) -> pb::FilterInfo {
        self.get().await.expect("the filter exists")
    }

    /// `UpdateFilter` of this filter.
    pub async fn update(&self, request: pb::UpdateFilterRequest) -> Result<pb::FilterInfo, Status> {
        let request = pb::UpdateFilterRequest { name: self.name(), ..request };
        Ok(self.stub().update_filter(request).await?.into_inner().filter.expect("a filter"))
    }

    /// `ClearFilter`.
    pub async fn clear(&self, expected_uid: &str) -> Result<pb::FilterInfo, Status> {
        let request =
            pb::ClearFilterRequest { name: self.name(), expected_uid: expected_uid.into() };
        Ok(self.stub().clear_filter(request).await?.into_inner().filter.expect("a filter"))
    }

    /// `DeleteFilter`.
    pub async fn delete(&self, expected_uid: &str) -> Result<(), Status> {
        let request =
            pb::DeleteFilterRequest { name: self.name(), expected_uid: expected_uid.into() };
        self.stub().delete_filter(request).await.map(drop)
    }

    /// `RenameFilter`.
    pub async fn rename(
        &self,
        new_name: &str,
        replace: bool,
        expected_uid: &str,
    ) -> Result<pb::FilterInfo, Status> {
        let new_name = new_name.into();
        let expected_uid = expected_uid.into();
        let request =
            pb::RenameFilterRequest { name: self.name(), new_name, replace, expected_uid };
        Ok(self.stub().rename_filter(request).await?.into_inner().filter.expect("a filter"))
    }

    /// `Add`.
    pub async fn add(&self, batch: pb::Batch) -> Result<pb::AddResponse, Status> {
        let request =
            pb::AddRequest { name: self.name(), batch: Some(batch), ..Default::default() };
        Ok(self.stub().add(request).await?.into_inner())
    }

    /// `Contains`.
    pub async fn contains(&self, batch: pb::Batch) -> Result<Vec<bool>, Status> {
        let request = pb::ContainsRequest {
            name: self.name(),
            batch: Some(batch),
            bitmap: false,
            consistency: 0,
        };
        Ok(self.stub().contains(request).await?.into_inner().maybe)
    }

    /// How many keys of a valid batch are reported present.
    pub async fn hits(&self, batch: pb::Batch) -> usize {
        self.contains(batch).await.expect("answers").into_iter().filter(|&maybe| maybe).count()
    }

    /// `Merge` into this filter.
    pub async fn merge(&self, request: pb::MergeRequest) -> Result<pb::MergeReport, Status> {
        let request = pb::MergeRequest { name: self.name(), ..request };
        Ok(self.stub().merge(request).await?.into_inner().report.expect("a report"))
    }

    /// `ExportFilter`. Checks that every piece states the file's length.
    pub async fn export(&self, format: pb::FileFormat) -> Result<Vec<u8>, Status> {
        let request = pb::ExportFilterRequest {
            name: self.name(),
            format: format.into(),
            ..Default::default()
        };
        let mut pieces = self.stub().export_filter(request).await?.into_inner();
        let mut file = Vec::new();
        let mut totals = Vec::new();
        while let Some(piece) = pieces.try_next().await? {
            file.extend_from_slice(&piece.data);
            totals.push(piece.total_bytes);
        }
        assert!(totals.iter().all(|&total| total == file.len() as u64));
        Ok(file)
    }

    /// `ImportFilter`, with `first` and then the file in pieces of 1 MiB.
    pub async fn import(
        &self,
        first: pb::ImportFilterRequest,
        file: &[u8],
    ) -> Result<pb::FilterInfo, Status> {
        let mut messages = vec![pb::ImportFilterRequest { name: self.name(), ..first }];
        messages.extend(file.chunks(1 << 20).map(piece));
        let reply = self.stub().import_filter(stream::iter(messages)).await?;
        Ok(reply.into_inner().filter.expect("a filter"))
    }
}

/// A growing filter of byte keys.
pub fn sized(capacity: u64, fp_rate: f64) -> pb::FilterSpec {
    pb::FilterSpec { capacity, fp_rate: Some(fp_rate), ..Default::default() }
}

/// `spec` in Guava's scheme.
pub fn guava(spec: pb::FilterSpec, funnel: pb::Funnel) -> pb::FilterSpec {
    pb::FilterSpec { scheme: pb::Scheme::Guava.into(), funnel: funnel.into(), ..spec }
}

/// A batch of byte keys, one by one.
pub fn keys(keys: impl IntoIterator<Item: AsRef<[u8]>>) -> pb::Batch {
    pb::Batch { keys: keys.into_iter().collect(), ..Default::default() }
}

/// A batch of integers.
pub fn ints(ints: impl IntoIterator<Item = i64>) -> pb::Batch {
    pb::Batch { ints: ints.into_iter().collect(), ..Default::default() }
}

/// A merge from a filter of the same server.
pub fn from_local(source: &str) -> pb::MergeRequest {
    pb::MergeRequest { source: source.into(), ..Default::default() }
}

/// A merge from a filter of the server at `address`.
pub fn from_peer(address: &str, source: &str) -> pb::MergeRequest {
    pb::MergeRequest {
        peer: Some(pb::Peer { address: address.into(), ..Default::default() }),
        ..from_local(source)
    }
}

/// The first message of an import of Guava's file.
pub fn guava_file(funnel: pb::Funnel) -> pb::ImportFilterRequest {
    let format = pb::FileFormat::Guava.into();
    pb::ImportFilterRequest { format, funnel: funnel.into(), ..Default::default() }
}

/// A later message of an import.
pub fn piece(data: &[u8]) -> pb::ImportFilterRequest {
    pb::ImportFilterRequest { data: Bytes::copy_from_slice(data), ..Default::default() }
}
