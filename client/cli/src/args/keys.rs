//! The flags that say where keys are.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::failure::WrongUsage;
use crate::field_path::FieldPath;
use crate::input::{Column, Format, Keys, Origin};
use crate::output::warn;

#[derive(Args, Debug)]
pub struct KeyArgs {
    /// The keys. Without any, or with -, they are read from standard input, one a line
    #[arg(value_name = "KEY", allow_negative_numbers = true)]
    keys: Vec<OsString>,
    #[command(flatten)]
    files: FileArgs,
}

#[derive(Args, Debug)]
pub struct FileArgs {
    /// Read this file, or with - standard input. Repeat it for several. *.gz and *.zst are unpacked
    #[arg(long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Take each key from this column of a CSV record: a name in the header, or a number from 1
    #[arg(long, value_name = "COLUMN", value_parser = column)]
    csv: Option<String>,
    /// What separates the columns, such as ';' or tab [default: ,]
    #[arg(long, value_name = "C", requires = "csv", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The first record is a header, though the column is given by number
    #[arg(long, requires = "csv")]
    header: bool,
    /// Take each key from this field of a line of JSON, such as id or user.id
    #[arg(long, value_name = "PATH", conflicts_with_all = ["csv", "delimiter", "header"])]
    json_field: Option<FieldPath>,
    /// The keys are bytes in hexadecimal, in either case
    #[arg(long)]
    hex: bool,
}

impl KeyArgs {
    pub fn into_keys(self) -> Result<Keys, WrongUsage> {
        let Self { keys, files } = self;
        // After `--` it is a key like any other, which clap does not tell.
        let has_dash = std::env::args_os().take_while(|word| word != "--").any(|word| word == "-");
        let names_stdin = has_dash && keys.iter().any(|key| key == "-");
        let refuse = |cause: &str| Err(WrongUsage(cause.into()));
        if !keys.is_empty() && !files.files.is_empty() {
            return refuse("keys cannot be given beside --file: for several files, repeat --file");
        }
        if names_stdin && keys.len() > 1 {
            return refuse(
                "- is standard input, and cannot be among keys: for the key, put -- first",
            );
        }
        if keys.is_empty() || names_stdin {
            return Ok(files.into_keys());
        }
        if files.csv.is_some() || files.json_field.is_some() {
            return refuse("records come from standard input or --file, and not from arguments");
        }
        if let [only] = &keys[..]
            && Path::new(only).is_file()
        {
            warn(format!("{only:?} is taken as a key: to read that file, give --file"));
        }
        Ok(Keys { origin: Origin::Arguments(keys), is_hex: files.hex })
    }
}

impl FileArgs {
    pub fn into_keys(self) -> Keys {
        let Self { mut files, csv, delimiter, header, json_field, hex } = self;
        if files.is_empty() {
            files.push("-".into());
        }
        let format = match (csv, json_field) {
            (Some(given), _) => Format::Csv(Column { given, delimiter, has_header: header }),
            (None, Some(path)) => Format::JsonLines(path),
            (None, None) => Format::Lines,
        };
        Keys { origin: Origin::Files(files, format), is_hex: hex }
    }
}

/// For a command that takes no keys as arguments.
pub fn only_dash(text: &str) -> Result<(), &'static str> {
    if text == "-" { Ok(()) } else { Err("lines come from standard input, or from --file FILE") }
}

fn column(text: &str) -> Result<String, &'static str> {
    match text {
        "" | "0" => Err("expected a column's name, or its number from 1"),
        _ => Ok(text.to_owned()),
    }
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.to_ascii_lowercase().as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [b'"' | b'\r' | b'\n'] => Err("a quote or a line ending cannot separate columns"),
        [_] => Ok(text.as_bytes()[0]),
        _ => Err("expected one ASCII character, or tab"),
    }
}
