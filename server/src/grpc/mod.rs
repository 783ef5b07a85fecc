//! The gRPC face of the server. It translates, and refuses only what does not decode: an unknown
//! enum value, or a batch in two forms at once. The product's rules are in `service`.
//!
//! A call passes these tower layers, in this order, and then its handler in `filter_rpc` or
//! `cluster_rpc`:
//!
//! | Layer | Does |
//! |---|---|
//! | `observe` | Counts and times it, and logs it if it is administrative |
//! | `auth` | Finds who is calling |
//! | `deadline` | Stops it once its `grpc-timeout` has passed |
//! | `limits` | Admits it, and reads and unpacks its messages once there is memory for them |

mod auth;
mod cluster_rpc;
mod connections;
mod convert;
mod deadline;
mod filter_rpc;
mod health;
mod http2;
mod limits;
mod methods;
mod observe;
mod routes;

pub(crate) use connections::Acceptor;
pub(crate) use health::HealthBoard;
pub(crate) use routes::{add_client_routes, starting_routes};
