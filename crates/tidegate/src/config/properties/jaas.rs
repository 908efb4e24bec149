//! `sasl.jaas.config`: a class, a flag and options, as in `a.PlainLoginModule required username="me" password="x";`.

use std::collections::BTreeMap;

use super::unapplied;
use super::value::Problem;
use crate::config::security::Secret;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

/// The options of a login module. A mechanism takes those that it knows, and any left over are an error.
#[derive(Default)]
pub(super) struct Jaas {
    options: BTreeMap<String, Secret>,
    known: Vec<&'static str>,
}

impl Jaas {
    pub(super) fn parse(text: &str) -> Result<Self, Problem> {
        let mut lexer = Lexer(text);
        let _class = lexer.word();
        let flag = lexer.word();
        if !FLAGS.iter().any(|known| known.eq_ignore_ascii_case(flag)) {
            return Err("must begin with a login module and `required`".into());
        }
        let mut jaas = Self::default();
        while !lexer.eat(';') && !lexer.0.is_empty() {
            let name = lexer.word();
            if name.is_empty() || !lexer.eat('=') {
                return Err("must have options of the form name=\"value\"".into());
            }
            jaas.options.insert(name.to_owned(), lexer.value()?);
        }
        lexer.skip_blanks();
        if lexer.0.is_empty() {
            Ok(jaas)
        } else {
            Err("must have one login module, and end at its `;`".into())
        }
    }

    pub(super) fn take(&mut self, names: &[&'static str]) -> Option<Secret> {
        self.known.extend(names);
        names.iter().filter_map(|name| self.options.remove(*name)).last()
    }

    /// The options whose names begin with `prefix`, without it.
    pub(super) fn take_prefixed(&mut self, prefix: &str) -> Vec<(String, Secret)> {
        let taken = self.options.extract_if(.., |name, _| name.starts_with(prefix));
        taken.map(|(name, value)| (name[prefix.len()..].to_owned(), value)).collect()
    }

    /// What is wrong, if an option was not taken. With a quote out of place its name is part of a password, so only
    /// the name that it resembles is shown.
    pub(super) fn leftover(&self) -> Option<Problem> {
        let name = self.options.keys().next()?;
        let count = self.options.len();
        let (nearest, _) = unapplied::nearest(name, self.known.iter().copied());
        Some(format!(
            "has {count} option(s) that this mechanism does not take; the nearest to one of them is `{nearest}`"
        ))
    }
}

struct Lexer<'a>(&'a str);

impl<'a> Lexer<'a> {
    fn word(&mut self) -> &'a str {
        self.until(|c| c == '=')
    }

    /// Unlike Java, this takes a bare value whatever it begins with.
    fn value(&mut self) -> Result<Secret, Problem> {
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
        let (word, rest) = self.0.split_at(end);
        self.0 = rest;
        word
    }

    fn eat(&mut self, expected: char) -> bool {
        self.skip_blanks();
        let Some(rest) = self.0.strip_prefix(expected) else { return false };
        self.0 = rest;
        true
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
