//! The client commands, through the real binary and a real server.

mod backup;
mod bench;
mod catalog;
mod cluster;
mod dated_backups;
mod files;
mod foreign_files;
mod gate;
mod input;
mod keys;
pub mod mock_redis;
mod offline;
mod pipes;
mod records;
mod redis;
mod restore;
pub mod run;
mod s3;
mod search;
mod shards;
mod stacks;
mod tenants;
mod transfer;
mod usage;
mod values;
mod variables;
