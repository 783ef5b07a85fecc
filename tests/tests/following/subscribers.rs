//! The contract's stream, on plain stubs.

use bloomsmith_client::ErrorKind;
use bloomsmith_filter::{Ask, Leaves, Update};
use bloomsmith_proto::subscription::Subject;
use bloomsmith_proto::{SubscribeRequest, SubscribeResponse, subscription};
use bloomsmith_tests::secrets::{Secrets, random_token};
use bloomsmith_tests::{Server, Stub, wait};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Request, Status, Streaming};

use super::{FOR_EVER, exact, filled, ints, start, until_copy_says};

struct Subscriber {
    asks: mpsc::UnboundedSender<SubscribeRequest>,
    updates: Streaming<SubscribeResponse>,
}

impl Subscriber {
    async fn open(mut stub: Stub, first: Ask, token: &str) -> Self {
        let (asks, outbox) = mpsc::unbounded_channel();
        asks.send(subscription::request(Subject { name: "f".into(), ..Subject::default() }, first))
            .unwrap();
        let mut request = Request::new(UnboundedReceiverStream::new(outbox));
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        Self { asks, updates: stub.subscribe(request).await.unwrap().into_inner() }
    }

    fn ask(&self, ask: Ask) {
        self.asks.send(subscription::request(Subject::default(), ask)).unwrap();
    }

    async fn next(&mut self) -> Result<Update, Status> {
        Ok(subscription::update(self.updates.message().await?.unwrap()).unwrap())
    }

    /// Says that nothing differs. Returns how many comparisons came before the mark.
    async fn until_mark(&mut self, number: u64) -> usize {
        let mut comparisons = 0;
        loop {
            match self.next().await.unwrap() {
                Update::Layout { begins_comparison: true, .. } => comparisons += 1,
                Update::Branches { .. } => self.ask(Ask::Leaves(Vec::new())),
                Update::Mark(marked) if marked == number => return comparisons,
                _ => {}
            }
        }
    }

    async fn end(mut self) -> Status {
        loop {
            if let Err(status) = self.next().await {
                return status;
            }
        }
    }
}

#[tokio::test]
async fn a_subscriber_that_does_not_read_holds_up_nobody_and_is_compared_again() {
    let (server, client) = start().await;
    let filter = filled(&client, "f", ints(3_000_000), 0..1).await;
    let mut subscriber = Subscriber::open(server.stub().await, Ask::Mark(1), "").await;
    assert_eq!(subscriber.until_mark(1).await, 1);
    let copy = filter.copy(FOR_EVER).await.unwrap();

    // Several times what the feed and the connection hold.
    filter.bulk_add(0..3_000_000).await.unwrap();
    until_copy_says(&copy, 2_990_000..3_000_000, true).await;
    subscriber.ask(Ask::Mark(2));
    assert_eq!(subscriber.until_mark(2).await, 1);
}

#[tokio::test]
async fn changes_tell_a_reader_no_more_than_bits() {
    let (server, client) = start().await;
    let filter = filled(&client, "f", ints(1000), 0..0).await;
    let mut subscriber = Subscriber::open(server.stub().await, Ask::Mark(1), "").await;
    subscriber.until_mark(1).await;
    filter.add(7).await.unwrap();
    let Update::Patches(mut patches) = subscriber.next().await.unwrap() else { panic!() };
    let [[_, _, _, _, _, numbers @ ..]] = patches.remove(0).1.into_bits().unwrap()[..] else {
        panic!("one key is in one line");
    };
    let set_bits = numbers.iter().filter(|&&number| number < 64).count() as u64;
    assert_eq!(set_bits, filter.info().await.unwrap().layers[0].set_bits);
    assert!(numbers.iter().all(|&number| number <= 64));
}

#[tokio::test]
async fn messages_out_of_turn_are_refused() {
    let (server, client) = start().await;
    filled(&client, "f", exact(10), 0..1).await;
    let answer = || Ask::Leaves(vec![Leaves { branch: usize::MAX, digests: vec![1] }]);
    let subscriber = Subscriber::open(server.stub().await, answer(), "").await;
    assert_eq!(subscriber.end().await.code(), Code::InvalidArgument);

    let mut subscriber = Subscriber::open(server.stub().await, Ask::Mark(1), "").await;
    subscriber.ask(answer());
    while !matches!(subscriber.next().await.unwrap(), Update::Mark(1)) {}
    subscriber.ask(answer());
    assert_eq!(subscriber.end().await.code(), Code::InvalidArgument);
}

#[tokio::test]
async fn a_stop_ends_a_subscription_with_an_error_that_is_retried() {
    let (mut server, client) = start().await;
    filled(&client, "f", exact(10), 0..1).await;
    let mut subscriber = Subscriber::open(server.stub().await, Ask::Mark(1), "").await;
    subscriber.until_mark(1).await;
    let stopping = tokio::task::spawn_blocking(move || server.stop());
    assert_eq!(subscriber.end().await.code(), Code::Unavailable);
    assert!(stopping.await.unwrap().success());
}

#[tokio::test]
async fn a_revoked_token_ends_a_silent_subscription_and_empties_a_copy() {
    let secrets = Secrets::new();
    let server = Server::start_with(&secrets.token_flags().split(' ').collect::<Vec<_>>());
    let token = |file| bloomsmith_client::Token::new(secrets.read(file).trim()).unwrap();
    let connect =
        |file| bloomsmith_client::Client::builder(server.addr()).token(token(file)).connect();
    filled(&connect("admin").await.unwrap(), "f", exact(10), 0..1).await;
    let copy = connect("read").await.unwrap().filter("f").copy(FOR_EVER).await.unwrap();
    let reader = secrets.read("read");
    let mut subscriber = Subscriber::open(server.stub().await, Ask::Mark(1), reader.trim()).await;
    subscriber.until_mark(1).await;

    secrets.write("read", random_token());
    assert_eq!(subscriber.end().await.code(), Code::Unauthenticated);
    wait::until_true("the bits to go", async || copy.size_bytes() == 0).await;
    assert_eq!(copy.contains(0).await.unwrap_err().kind(), ErrorKind::Unauthenticated);
}
