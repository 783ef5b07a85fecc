//! Asks a filter for each day which of them may have some keys.
//!
//! `cargo run -p bloomsmith-client --example search [ADDR]`

use bloomsmith_client::{Client, Result, Search, Spec};

#[tokio::main]
async fn main() -> Result<()> {
    let addr = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:50051".into());
    let client = Client::connect(addr).await?;
    let monday = client.create("example:search:monday", Spec::capacity(1000)).await?;
    let tuesday = client.create("example:search:tuesday", Spec::capacity(5000)).await?;
    monday.add_all(["alice", "bob"]).await?;
    tuesday.add("bob").await?;

    let keys = ["alice", "bob", "carol"];
    let found = client.search(&Search::prefix("example:search:"), keys).await?;
    for (key, names) in keys.iter().zip(found.filters_by_key()) {
        println!("{key}: {names:?}");
    }

    monday.delete().await?;
    tuesday.delete().await
}
