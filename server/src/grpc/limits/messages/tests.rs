use fastrand::Rng;
use futures_util::{FutureExt, stream};
use tonic::Code;

use super::*;
use crate::grpc::limits::SharedLimits;
use crate::limits::{Limits, Pools};

const POOL_BYTES: u32 = 2 * MAX_MESSAGE_BYTES as u32;

fn framed(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

/// Splits `wire`, cut into random frames, some empty. Checks that all memory is given back.
fn split(wire: &[u8], rng: &mut Rng) -> (Vec<Bytes>, Option<Code>) {
    let mut rest = Bytes::copy_from_slice(wire);
    let mut frames = Vec::new();
    while !rest.is_empty() {
        let longest = 1 << rng.u32(..20);
        frames.push(Ok::<_, Status>(Frame::data(
            rest.split_to(rng.usize(..=longest).min(rest.len())),
        )));
    }
    let pools = Arc::new(Pools::new(0));
    let shared = Arc::new(SharedLimits::new(Limits::for_memory(0), Arc::clone(&pools)));
    let connection = Arc::new(Connection::new(shared, false));
    let hang_up = connection.hang_up.clone();
    let body = Body::new(StreamBody::new(stream::iter(frames)));
    let mut reader =
        MessageReader::new(body, Encoding::Identity, connection, Requests::One, Traffic::General);
    let mut found = Vec::new();
    let end = loop {
        match reader.next().now_or_never().unwrap() {
            Ok(Some(Received { bytes: message, lease })) => {
                assert_eq!(lease.is_some(), message.len() > SMALL_MESSAGE_BYTES);
                found.push(message);
            }
            end => break end.err().map(|error| Status::from(error).code()),
        }
    };
    for pool in [&pools.changes.large, &pools.changes.huge] {
        assert!(pool.lease(POOL_BYTES, &hang_up).now_or_never().is_some());
    }
    (found, end)
}

/// The same job, done on all the bytes at once.
fn model(mut wire: &[u8]) -> (Vec<Bytes>, Option<Code>) {
    let mut found = Vec::new();
    let end = loop {
        let [flag, a, b, c, d, ref rest @ ..] = *wire else {
            break (!wire.is_empty()).then_some(Code::Internal);
        };
        match u32::from_be_bytes([a, b, c, d]) as usize {
            _ if flag != 0 => break Some(Code::Internal),
            length if length > MAX_MESSAGE_BYTES => break Some(Code::OutOfRange),
            length if length > rest.len() => break Some(Code::Internal),
            length => {
                found.push(Bytes::copy_from_slice(&rest[..length]));
                wire = &rest[length..];
            }
        }
    };
    (found, end)
}

fn some_messages(rng: &mut Rng) -> Vec<Bytes> {
    let message = |_| {
        let length = [0, 5, 300, SMALL_MESSAGE_BYTES - 1][rng.usize(..4)] + rng.usize(..3);
        let mut message = vec![0; length];
        rng.fill(&mut message);
        message.into()
    };
    (0..5).map(message).collect()
}

fn wire_of(messages: &[Bytes]) -> Vec<u8> {
    messages.iter().map(|message| framed(message)).collect::<Vec<_>>().concat()
}

#[test]
fn any_cutting_into_frames_gives_the_same_messages() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let messages = some_messages(rng);
        assert!(split(&wire_of(&messages), rng) == (messages, None), "seed {seed}");
    }
}

#[test]
fn a_body_cut_short_gives_its_whole_messages_and_an_error() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let wire = wire_of(&some_messages(rng));
        let wire = &wire[..rng.usize(..wire.len())];
        assert!(split(wire, rng) == model(wire), "seed {seed}");
    }
}

#[test]
fn garbage_gives_what_the_model_does() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..20_000 {
        // Mostly zeros, or nothing would get past the first prefix.
        let byte = |_| [0, 0, 0, 0, 0, 0, rng.u8(..4), rng.u8(..)][rng.usize(..8)];
        let mut wire: Vec<u8> = (0..30).map(byte).collect();
        wire.truncate(rng.usize(..=30));
        assert_eq!(split(&wire, rng), model(&wire), "{wire:?}");
    }
}

#[test]
fn the_limit_is_exact_and_is_checked_before_the_message_comes() {
    let rng = &mut Rng::with_seed(1);
    let (found, end) = split(&framed(&vec![1; MAX_MESSAGE_BYTES]), rng);
    assert_eq!((found[0].len(), end), (MAX_MESSAGE_BYTES, None));
    let prefix = &framed(&vec![1; MAX_MESSAGE_BYTES + 1])[..PREFIX_BYTES];
    assert_eq!(split(prefix, rng), (Vec::new(), Some(Code::OutOfRange)));
}

#[tokio::test]
async fn looking_ahead_in_a_stream_takes_no_memory() {
    let pools = Arc::new(Pools::new(0));
    let shared = Arc::new(SharedLimits::new(Limits::for_memory(0), Arc::clone(&pools)));
    let connection = Arc::new(Connection::new(shared, false));
    let hang_up = connection.hang_up.clone();
    let body = body_of(vec![1; SMALL_MESSAGE_BYTES + 1].into());
    let mut reader = MessageReader::new(
        body,
        Encoding::Identity,
        connection,
        Requests::Stream,
        Traffic::General,
    );
    let mut next = Box::pin(reader.next());
    assert!((&mut next).now_or_never().is_none());
    assert!(pools.changes.large.lease(POOL_BYTES, &hang_up).now_or_never().is_some());
    assert!(next.await.unwrap().unwrap().lease.is_some());
}
