//! The arguments of `template`.

use bloomsmith_client::Template;
use clap::{Args, Subcommand};

use super::policy::{PolicyArgs, cap};
use super::spec::SpecArgs;
use crate::values;

#[derive(Subcommand, Debug)]
pub enum TemplateCommand {
    /// Give a prefix a template, in place of any that it had
    ///
    /// Filters that exist keep their spec and policy, and count against its bounds.
    Set(SetTemplate),
    /// List the templates, and what each covers
    List(ListTemplates),
    /// Delete a template, and leave its filters
    Delete(DeleteTemplate),
}

#[derive(Args, Debug)]
pub struct SetTemplate {
    /// What the names start with. An empty one covers every name
    prefix: String,
    #[command(flatten)]
    spec: SpecArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    /// The most filters that it may cover, however they are made
    #[arg(long, value_name = "N", value_parser = values::count)]
    max_filters: Option<u64>,
    /// The most memory that its filters may take and reserve together, such as 4GiB
    #[arg(long, value_name = "SIZE", value_parser = cap)]
    max_total_bytes: Option<u64>,
    /// Print the result as JSON
    #[arg(long, display_order = 99)]
    pub json: bool,
}

impl SetTemplate {
    pub fn to_template(&self) -> Template {
        let mut template = Template::new(&self.prefix, self.spec.to_spec());
        template.max_filters = self.max_filters;
        template.max_total_bytes = self.max_total_bytes;
        template.policy(self.policy.to_policy())
    }
}

#[derive(Args, Debug)]
pub struct ListTemplates {
    /// List only those that may cover a name which starts with this
    pub prefix: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Debug)]
pub struct DeleteTemplate {
    /// The template's prefix
    pub prefix: String,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}
