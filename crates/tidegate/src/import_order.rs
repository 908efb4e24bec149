//! Checks that a module imports only from earlier rows, which are the paragraphs of `mod` declarations in `lib.rs`.
//!
//! There is no exception: not for two modules of one row, and not for unit tests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex_lite::Regex;

#[test]
fn every_module_imports_only_from_earlier_rows() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let layout = Layout::parse(&fs::read_to_string(src.join("lib.rs")).unwrap());
    let mut violations = Vec::new();
    let mut directories = vec![src.clone()];
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            let file = path.strip_prefix(&src).unwrap();
            if path.is_dir() {
                directories.push(path);
            } else if file.extension() == Some("rs".as_ref()) && file != Path::new("lib.rs") {
                violations.extend(layout.violations(file, &fs::read_to_string(&path).unwrap()));
            }
        }
    }
    assert!(violations.is_empty(), "see the rows in lib.rs:\n{}", violations.join("\n"));
}

const SAMPLE_LIB: &str = "mod low;\n\nmod middle;\npub mod peer;\n\nmod high;\n\n\
                          pub use high::{High, Inner as Renamed};\npub use low::Low;";

#[test]
fn an_import_from_the_same_or_a_later_row_is_caught_however_it_is_written() {
    let layout = Layout::parse(SAMPLE_LIB);
    for (file, code) in [
        ("middle.rs", "use crate::high::High;"),
        ("middle.rs", "use crate::peer;"),
        ("middle.rs", "fn f() { g::<crate::high::High>('\"', \"//\"); }"),
        ("middle.rs", "fn f<'a>(_: &'a crate::high::High<'a>) {}"),
        ("middle.rs", "macro_rules! m { () => { $crate::high::f() } }"),
        ("middle.rs", "use crate::{low::{a, b}, high::High};"),
        ("middle.rs", "use crate::High;"),
        ("middle.rs", "use crate::Renamed;"),
        ("middle.rs", "use crate::*;"),
        ("middle.rs", "use crate as root;"),
        ("middle.rs", "use crate::{self as root};"),
        ("middle/mod.rs", "use super::high;"),
        ("middle/a.rs", "use super::super::high;"),
        ("middle/a.rs", "use super::{b, super::{low, high}};"),
        ("middle.rs", "mod tests { use super::super::high; }"),
        ("middle.rs", "mod tests { fn f() {} } use self::super::high;"),
        ("unlisted.rs", ""),
    ] {
        assert_eq!(layout.violations(file.as_ref(), code).len(), 1, "{file}: {code}");
    }
}

#[test]
fn comments_strings_and_paths_that_stay_in_order_are_allowed() {
    let layout = Layout::parse(SAMPLE_LIB);
    for code in [
        "use crate::{Low, low::{a, high}, middle::b};",
        "/// [`High`](crate::High)\n/* crate::high */ pub(crate) fn f() {}",
        r##"const A: [&str; 2] = ["\" crate::high", r#"" crate::high"#];"##,
        "use super::high; pub(super) fn f() {} pub(in crate::middle) fn g() {}",
        "mod tests { use super::super::high; }",
    ] {
        assert_eq!(layout.violations("middle/a.rs".as_ref(), code), [""; 0], "{code}");
    }
}

/// What `lib.rs` declares.
#[derive(Default)]
struct Layout {
    rows: BTreeMap<String, usize>,
    /// The module behind each name that the root re-exports.
    reexports: BTreeMap<String, String>,
}

impl Layout {
    fn parse(lib: &str) -> Self {
        let mut layout = Self::default();
        let lib = lib.replace('\r', "");
        for (row, paragraph) in lib.split("\n\n").enumerate() {
            for statement in tokens(paragraph).split(|&token| token == ";") {
                if let [.., "mod", module] = statement {
                    layout.rows.insert((*module).to_owned(), row);
                } else if let Some(at) = statement.iter().position(|&token| token == "use") {
                    let module = statement[at + 1];
                    for &name in &statement[at + 2..] {
                        if name.starts_with(char::is_alphabetic) {
                            layout.reexports.insert(name.to_owned(), module.to_owned());
                        }
                    }
                }
            }
        }
        layout
    }

    /// `file` is relative to `src`.
    fn violations(&self, file: &Path, code: &str) -> Vec<String> {
        let path = file.with_extension("");
        let path: Vec<_> =
            path.iter().flat_map(|part| part.to_str()).filter(|&part| part != "mod").collect();
        let module = path[0];
        let file = file.display();
        let Some(row) = self.rows.get(module) else {
            return vec![format!("{file}: `{module}` has no row")];
        };
        let mut violations = Vec::new();
        for name in names_from_root(&tokens(code), path.len()) {
            let imported = match self.reexports.get(name) {
                Some(owner) if !self.rows.contains_key(name) => owner.as_str(),
                _ => name,
            };
            if imported != module && self.rows.get(imported).is_none_or(|other| other >= row) {
                violations.push(format!("{file}: `crate::{name}` is not from an earlier row"));
            }
        }
        violations
    }
}

/// The names that code takes from the crate's root, where its file is `depth` modules below the root.
fn names_from_root<'a>(tokens: &[&'a str], depth: usize) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    // For each open brace, whether it began an inline module.
    let mut braces = Vec::new();
    for (at, &token) in tokens.iter().enumerate() {
        match (&tokens[..at], token) {
            (before, "{") => braces.push(matches!(before, [.., "mod", _])),
            (_, "}") => {
                braces.pop();
            }
            ([.., "::"], _) => {}
            (_, "crate" | "super" | "self") => {
                let inline_modules = braces.iter().filter(|&&is_module| is_module).count();
                follow_path(&tokens[at..], depth + inline_modules, &mut names);
            }
            _ => {}
        }
    }
    names
}

/// Follows the path or group at the start of `tokens`, from a module that is `depth` below the root.
fn follow_path<'a>(tokens: &[&'a str], depth: usize, names: &mut BTreeSet<&'a str>) {
    match tokens {
        ["crate", "::" | "as", rest @ ..] => follow_path(rest, 0, names),
        ["super", "::" | "as", rest @ ..] => follow_path(rest, depth.saturating_sub(1), names),
        ["self", "::", rest @ ..] => follow_path(rest, depth, names),
        ["{", ..] => {
            let mut nesting = 0;
            for (at, &token) in tokens.iter().enumerate() {
                match token {
                    "{" => nesting += 1,
                    "}" if nesting == 1 => break,
                    "}" => nesting -= 1,
                    _ => {}
                }
                if nesting == 1 && matches!(token, "{" | ",") {
                    follow_path(&tokens[at + 1..], depth, names);
                }
            }
        }
        [name, ..] if depth == 0 && *name != "}" => {
            names.insert(*name);
        }
        _ => {}
    }
}

/// Splits code into words, literals, `::` and other signs, and drops its comments.
fn tokens(code: &str) -> Vec<&str> {
    let patterns = [
        r"//[^\n]*",
        r"/\*.*?\*/",
        r###"b?r##".*?"##"###,
        r##"b?r#".*?"#"##,
        r#"b?r"[^"]*""#,
        r#""(?:\\.|[^"\\])*""#,
        r"'(?:\\.[^']*|[^'\\])'",
        r"\w+|::|\S",
    ];
    let token = Regex::new(&format!("(?s){}", patterns.join("|"))).unwrap();
    let tokens = token.find_iter(code).map(|found| found.as_str());
    tokens.filter(|token| !token.starts_with("//") && !token.starts_with("/*")).collect()
}
