//! Printing the answers of `contains` and `search`.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use bloomsmith_client::{Found, KeyBatch};

use crate::args::Answer;
use crate::describe;
use crate::failure::UnexpectedAnswers;
use crate::input::Texts;
use crate::output::{ClosedPipe, KeyPrinter, warn};

pub struct AnswerPrinter {
    printer: KeyPrinter,
    only: Option<Answer>,
    expected: Option<Answer>,
    unexpected_count: u64,
    has_keys: bool,
}

impl AnswerPrinter {
    pub fn new(only: Option<Answer>, expected: Option<Answer>) -> Self {
        Self { printer: KeyPrinter::new(), only, expected, unexpected_count: 0, has_keys: false }
    }

    /// `answers` has each key's "maybe".
    pub fn print(
        &mut self,
        keys: &KeyBatch,
        texts: &Texts,
        answers: impl Iterator<Item = bool>,
    ) -> Result<()> {
        let labelled = answers.map(|maybe| (maybe, if maybe { "maybe\t" } else { "no\t" }));
        self.print_labelled(keys, texts, "answer\t", labelled)
    }

    /// Has a column for the filters, which is empty where none is named.
    pub fn print_found(&mut self, keys: &KeyBatch, texts: &Texts, found: &Found) -> Result<()> {
        let labelled = found.maybe.iter().zip(found.filters_by_key()).map(|(&maybe, names)| {
            let label: Cow<'_, str> = match (maybe, names.is_empty()) {
                (false, _) => "no\t\t".into(),
                (true, true) => "maybe\t\t".into(),
                (true, false) => ["maybe\t", &names.join(" "), "\t"].concat().into(),
            };
            (maybe, label)
        });
        self.print_labelled(keys, texts, "answer\tfilters\t", labelled)
    }

    /// A label is what goes before a key, unless only one answer is printed.
    fn print_labelled(
        &mut self,
        keys: &KeyBatch,
        texts: &Texts,
        header_label: &str,
        answers: impl Iterator<Item = (bool, impl AsRef<str>)>,
    ) -> Result<()> {
        self.has_keys |= !keys.is_empty();
        if let Some(header) = &texts.header {
            self.printer.line(if self.only.is_none() { header_label } else { "" }, header);
        }
        for (text, (maybe, label)) in texts.of(keys).zip(answers) {
            let answer = if maybe { Answer::Maybe } else { Answer::No };
            self.unexpected_count += u64::from(self.expected.is_some_and(|it| it != answer));
            match self.only {
                None => self.printer.line(label.as_ref(), text),
                Some(wanted) if wanted == answer => self.printer.line("", text),
                Some(_) => {}
            }
        }
        match self.printer.flush() {
            // The exit status must still speak for every key.
            Err(error) if self.expected.is_some() && error.is::<ClosedPipe>() => Ok(()),
            flushed => flushed,
        }
    }

    pub fn finish(self) -> Result<()> {
        if self.expected.is_some() && !self.has_keys {
            warn("the input has no keys, so --expect checked nothing");
        }
        let count = self.unexpected_count;
        ensure!(count == 0, UnexpectedAnswers(describe::keys(count)));
        Ok(())
    }
}
