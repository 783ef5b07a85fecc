//! The recipes of docs/recipes.md, run as the page shows them.

mod page;
mod queue;
mod revocation;
mod shell;
mod tenants;
mod union;
