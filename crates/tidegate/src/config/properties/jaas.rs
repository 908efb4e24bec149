//! `sasl.jaas.config`: a class, a flag and options, as in `a.PlainLoginModule required username="me" password="x";`.
//! A JAAS file has the same in a section, as `KafkaClient { ... };`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use super::value::Problem;
use super::{syntax, unapplied};
use crate::config::security::Secret;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

/// The options of a login module. A mechanism takes those that it knows, and any left over are an error.
#[derive(Clone, Default)]
pub(super) struct Jaas {
    module: Option<String>,
    options: BTreeMap<String, Secret>,
    known: Vec<&'static str>,
}

impl Jaas {
    pub(super) fn parse(text: &str) -> Result<Self, Problem> {
        let mut lexer = Lexer(text);
        let jaas = Self::parse_module(&mut lexer)?;
        if lexer.is_at_end() {
            Ok(jaas)
        } else {
            Err("must have one login module, and end at its `;`".into())
        }
    }

    /// Java also takes the path as a URL, and after a second `=`.
    pub(super) fn read_file(path: &str) -> Result<Self, Problem> {
        let path = path.trim().trim_start_matches('=');
        let path = path.strip_prefix("file://").or(path.strip_prefix("file:")).unwrap_or(path);
        let text = syntax::read(Path::new(path))
            .map_err(|error| format!("names a file that cannot be read: {error}"))?;
        Self::parse_file(text.expose()).map_err(|problem| format!("names a file that {problem}"))
    }

    fn parse_file(text: &str) -> Result<Self, Problem> {
        let mut lexer = Lexer(text);
        while !lexer.is_at_end() {
            let section = lexer.until(|c| c == '{').trim_matches('"');
            if !lexer.eat('{') {
                return Err("must have sections of the form Name { ... };".into());
            }
            let mut modules = Vec::new();
            while !lexer.eat('}') {
                modules.push(Self::parse_module(&mut lexer)?);
            }
            lexer.eat(';');
            if section == "KafkaClient" {
                let [module] = <[Self; 1]>::try_from(modules)
                    .map_err(|_| "must have one login module in its KafkaClient section")?;
                return Ok(module);
            }
        }
        Err("has no KafkaClient section".into())
    }

    fn parse_module(lexer: &mut Lexer<'_>) -> Result<Self, Problem> {
        let mut jaas = Self { module: Some(lexer.word().to_owned()), ..Self::default() };
        let flag = lexer.word();
        if !FLAGS.iter().any(|known| known.eq_ignore_ascii_case(flag)) {
            return Err("must begin with a login module and `required`".into());
        }
        while !lexer.eat(';') && !lexer.0.is_empty() {
            let name = lexer.word();
            if name.is_empty() || !lexer.eat('=') {
                return Err("must have options of the form name=\"value\"".into());
            }
            jaas.options.insert(name.to_owned(), lexer.value()?);
        }
        // Any module may have it, and it changes only what Java prints.
        jaas.options.remove("debug");
        Ok(jaas)
    }

    pub(super) fn may_be_kerberos(&self) -> bool {
        self.module.as_ref().is_none_or(|module| module.ends_with("Krb5LoginModule"))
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

/// With a quote out of place, any part may be a piece of a password.
impl fmt::Debug for Jaas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jaas").finish_non_exhaustive()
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
            if !self.0.starts_with("//") {
                self.skip_blanks();
            }
            return Ok(Secret::new(self.split_off(|_| false)));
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
        self.split_off(also_ends)
    }

    fn split_off(&mut self, also_ends: impl Fn(char) -> bool) -> &'a str {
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

    fn is_at_end(&mut self) -> bool {
        self.skip_blanks();
        self.0.is_empty()
    }

    fn skip_blanks(&mut self) {
        self.0 = self.0.trim_start();
        while let Some(rest) = self.after_comment() {
            self.0 = rest.trim_start();
        }
    }

    fn after_comment(&self) -> Option<&'a str> {
        if let Some(comment) = self.0.strip_prefix("//") {
            return Some(comment.split_once('\n').map_or("", |(_, rest)| rest));
        }
        Some(self.0.strip_prefix("/*")?.split_once("*/")?.1)
    }
}
