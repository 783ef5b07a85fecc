//! What each command does.

mod answers;
mod backup;
mod bench;
mod catalog;
mod cluster;
mod destination;
mod export;
mod follow;
mod import;
mod keys;
mod merge;
mod offline;
mod redis;
mod search;
pub mod signals;
mod templates;

use anyhow::Result;
use bloomsmith_client::Client;

use crate::{Command, Options};

pub async fn run(options: Options, command: Command) -> Result<()> {
    match command {
        Command::Create(args) if args.dry_run => offline::size(args),
        Command::Info(args) if args.offline.is_on => offline::info(args),
        Command::Contains(args) if args.offline.is_on => offline::contains(args).await,
        command => run_on_server(options, command).await,
    }
}

async fn run_on_server(options: Options, command: Command) -> Result<()> {
    let timeout = options.timeout;
    let builder =
        Client::builder(&options.server).consistency(options.consistency).timeout(timeout);
    let builder = options.security.apply(builder)?;
    let client = &builder.clone().connect().await?;
    match command {
        Command::Create(args) => catalog::create(client, args).await,
        Command::Update(args) => catalog::update(client, args).await,
        Command::Template(command) => templates::run(client, command).await,
        Command::Add(args) => keys::add(client, args).await,
        Command::Contains(args) => keys::contains(client, args).await,
        Command::Search(args) => search::run(client, args).await,
        Command::Dedup(args) => keys::dedup(client, args).await,
        Command::Merge(args) => merge::run(client, args).await,
        Command::Info(args) => catalog::info(client, args.target).await,
        Command::List(args) => catalog::list(client, args).await,
        Command::Clear(args) => catalog::clear(client, args).await,
        Command::Delete(args) => catalog::delete(client, args).await,
        Command::Rename(args) => catalog::rename(client, args).await,
        Command::Export(args) => export::run(client, args).await,
        Command::Import(args) => import::run(client, args, timeout).await,
        Command::Backup(args) => backup::save(client, args, timeout).await,
        Command::Restore(args) => backup::restore(client, args, timeout).await,
        Command::Bench(args) => bench::run(client, builder, args).await,
        Command::Status(args) => cluster::status(client, args).await,
        Command::RemoveReplicas(args) => cluster::remove_replicas(client, args).await,
        Command::Recover(args) => cluster::recover(client, args).await,
    }
}
