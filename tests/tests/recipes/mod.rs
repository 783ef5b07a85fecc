//! The recipes of docs/recipes.md and docs/migration.md, run as the pages show them.

mod migration;
mod page;
mod queue;
mod regions;
mod revocation;
mod search;
mod shell;
mod tenants;
mod union;
