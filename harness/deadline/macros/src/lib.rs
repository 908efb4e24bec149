//! The attribute of the `deadline` crate. It only rearranges tokens, so it needs no parser.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Runs an async test with deadlines. Each `name = value` calls that method of `deadline::Test`.
#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(arguments, item).unwrap_or_else(|problem| code(&format!("compile_error!({problem:?});")))
}

/// Turns `ATTRIBUTES async fn NAME..` into
/// `#[test] ATTRIBUTES fn NAME() { async fn NAME..; Test::default().SETTERS.run(NAME) }`.
fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream, &'static str> {
    const NOT_ASYNC: &str = "this attribute belongs on an `async fn`";

    let tokens = Vec::from_iter(item);
    let is_async =
        |token: &TokenTree| matches!(token, TokenTree::Ident(word) if word.to_string() == "async");
    let (attributes, function) =
        tokens.split_at(tokens.iter().position(is_async).ok_or(NOT_ASYNC)?);
    let [_async, _fn, name, ..] = function else { return Err(NOT_ASYNC) };

    let mut body = TokenStream::from_iter(function.iter().cloned());
    body.extend(code("::deadline::Test::default()"));
    body.extend(setters(arguments)?);
    body.extend(code(".run"));
    body.extend([group(Delimiter::Parenthesis, [name.clone()])]);

    let mut test = code("#[::core::prelude::v1::test]");
    test.extend(attributes.iter().cloned());
    test.extend(code("fn"));
    test.extend([name.clone(), group(Delimiter::Parenthesis, []), group(Delimiter::Brace, body)]);
    Ok(test)
}

/// Turns `a = 1, b = 2` into `.a(1).b(2)`.
fn setters(arguments: TokenStream) -> Result<TokenStream, &'static str> {
    let tokens = Vec::from_iter(arguments);
    let mut calls = TokenStream::new();
    for argument in tokens.split(|token| is_punct(token, ',')) {
        match argument {
            [] => {}
            [name, equals, value @ ..] if is_punct(equals, '=') => {
                calls.extend(code("."));
                calls.extend([name.clone(), group(Delimiter::Parenthesis, value.iter().cloned())]);
            }
            _ => return Err("expected `name = value`, as in `start_paused = true`"),
        }
    }
    Ok(calls)
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

fn group(delimiter: Delimiter, tokens: impl IntoIterator<Item = TokenTree>) -> TokenTree {
    Group::new(delimiter, tokens.into_iter().collect()).into()
}

fn code(source: &str) -> TokenStream {
    source.parse().expect("this crate's own fragments are valid tokens")
}
