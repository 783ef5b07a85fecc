//! The arguments of the commands that concern replicas.

use clap::Args;

#[derive(Args, Debug)]
pub struct Status {
    /// Exit with status 1, and say why, unless every replica of every shard is ready and has no
    /// problem or warning
    #[arg(long)]
    pub check: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Debug)]
pub struct RemoveReplicas {
    /// The replicas to remove, as `status` shows them
    #[arg(value_name = "ADDR", required = true, value_delimiter = ',')]
    pub addresses: Vec<String>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Debug)]
pub struct Recover {
    /// Go on, although keys may be lost
    #[arg(long)]
    pub accept_loss: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}
