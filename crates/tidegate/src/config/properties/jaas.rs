//! `sasl.jaas.config`: a class, a flag and options, as in `a.PlainLoginModule required username="me" password="x";`.

use std::collections::BTreeMap;

use super::foreign;
use super::value::Flaw;
use crate::config::security::Secret;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

/// The options of a login module. Whoever takes one gives it meaning.
#[derive(Default)]
pub(super) struct Jaas {
    options: BTreeMap<String, Secret>,
    asked: Vec<&'static str>,
}

impl Jaas {
    pub(super) fn parse(text: &str) -> Result<Self, Flaw> {
        let mut input = Input(text);
        let (_class, flag) = (input.word(), input.word());
        if !FLAGS.iter().any(|known| known.eq_ignore_ascii_case(flag)) {
            return Err("must begin with a login module and `required`".into());
        }
        let mut jaas = Self::default();
        while !input.eat(';') && !input.0.is_empty() {
            let name = input.word();
            if name.is_empty() || !input.eat('=') {
                return Err("must have options of the form name=\"value\"".into());
            }
            jaas.options.insert(name.to_owned(), input.value()?);
        }
        input.skip_blanks();
        if input.0.is_empty() {
            Ok(jaas)
        } else {
            Err("must have one login module, and end at its `;`".into())
        }
    }

    pub(super) fn take(&mut self, names: &[&'static str]) -> Option<Secret> {
        self.asked.extend(names);
        names.iter().filter_map(|name| self.options.remove(*name)).last()
    }

    /// The options whose names begin with `prefix`, without it.
    pub(super) fn take_prefixed(&mut self, prefix: &str) -> Vec<(String, Secret)> {
        let taken = self.options.extract_if(.., |name, _| name.starts_with(prefix));
        taken.map(|(name, value)| (name[prefix.len()..].to_owned(), value)).collect()
    }

    /// What is wrong, if an option was not taken. With a quote out of place its name is part of a password, so only
    /// the name that it resembles is told.
    pub(super) fn leftover(&self) -> Option<Flaw> {
        let (count, name) = (self.options.len(), self.options.keys().next()?);
        let (nearest, _) = foreign::nearest(name, self.asked.iter().copied());
        Some(format!(
            "has {count} option(s) that this mechanism does not take; the nearest to one of them is `{nearest}`"
        ))
    }
}

struct Input<'a>(&'a str);

impl<'a> Input<'a> {
    fn word(&mut self) -> &'a str {
        self.until(|c| c == '=')
    }

    /// Unlike Java, this takes a bare value whatever it begins with.
    fn value(&mut self) -> Result<Secret, Flaw> {
        self.0 = self.0.trim_start();
        let mut chars = self.0.chars();
        let Some(quote) = chars.next().filter(|c| ['"', '\''].contains(c)) else {
            return Ok(Secret::new(self.until(|_| false)));
        };
        let mut value = String::new();
        let mut next = || chars.next().ok_or("has a quote that is not closed");
        loop {
            value.push(match next()? {
                '\\' => match next()? {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    other => other,
                },
                c if c == quote => break,
                c => c,
            });
        }
        self.0 = chars.as_str();
        Ok(Secret::new(value))
    }

    fn until(&mut self, also_ends: impl Fn(char) -> bool) -> &'a str {
        self.skip_blanks();
        let end = self
            .0
            .find(|c: char| c.is_whitespace() || c == ';' || also_ends(c))
            .unwrap_or(self.0.len());
        let word;
        (word, self.0) = self.0.split_at(end);
        word
    }

    fn eat(&mut self, expected: char) -> bool {
        self.skip_blanks();
        self.0.strip_prefix(expected).map(|rest| self.0 = rest).is_some()
    }

    fn skip_blanks(&mut self) {
        self.0 = self.0.trim_start();
        while let Some((_, rest)) =
            self.0.strip_prefix("/*").and_then(|comment| comment.split_once("*/"))
        {
            self.0 = rest.trim_start();
        }
    }
}
