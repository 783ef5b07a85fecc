//! The errors of the S3 library, made short. Each of its layers repeats all that lies below it,
//! with the store's whole XML reply.

use anyhow::{Error, anyhow};
use url::Url;

/// Of what the store or the library says.
const MAX_CAUSE_CHARACTERS: usize = 200;

/// Who was asked, and the root cause.
pub fn shorten(error: impl Into<Error>) -> Error {
    let error = error.into();
    let asked = first_origin(&format!("{error:#}")).unwrap_or_else(|| "the store".into());
    let root = error.root_cause().to_string();
    let cause = refusal(&root).unwrap_or(root);
    let cause: String = cause.chars().take(MAX_CAUSE_CHARACTERS).collect();
    anyhow!("the request to {asked} failed: {cause}")
}

/// The error has the address, which is not the store's when it is credentials that were asked for.
fn first_origin(text: &str) -> Option<String> {
    let urls = text.split_whitespace().filter_map(|word| Url::parse(word).ok());
    let origin = urls.map(|url| url.origin()).find(url::Origin::is_tuple)?;
    Some(origin.ascii_serialization())
}

/// The HTTP status, with S3's own message if the reply has one.
fn refusal(root: &str) -> Option<String> {
    let status = between(root, "status code: ", ": ")?;
    Some(match between(root, "<Message>", "</Message>") {
        Some(message) => format!("{message} ({status})"),
        None => status.into(),
    })
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(start)?;
    let (inside, _) = rest.split_once(end)?;
    Some(inside)
}
