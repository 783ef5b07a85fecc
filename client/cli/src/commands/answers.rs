//! Printing the answers of `contains`.

use anyhow::{Result, ensure};
use bloomsmith_client::KeyBatch;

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
        self.has_keys |= !keys.is_empty();
        if let Some(header) = &texts.header {
            self.printer.line(if self.only.is_none() { "answer\t" } else { "" }, header);
        }
        for (text, maybe) in texts.of(keys).zip(answers) {
            let answer = if maybe { Answer::Maybe } else { Answer::No };
            self.unexpected_count += u64::from(self.expected.is_some_and(|it| it != answer));
            match self.only {
                None if maybe => self.printer.line("maybe\t", text),
                None => self.printer.line("no\t", text),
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
