//! Finds the paths by which a Rust file refers to the rest of its crate.
//!
//! It reads tokens and not syntax, so it also sees the paths inside macros.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A path from the crate's root, without the leading `crate`.
pub type ModulePath = Vec<String>;

/// Every path in `source` that starts with `crate`, `self` or `super`, made absolute. `module` is
/// the module that `source` defines. A glob is the segment `*`.
pub fn crate_paths(module: &[String], source: &str) -> Vec<ModulePath> {
    let mut found = Vec::new();
    scan(module, source.parse().expect("the source is valid Rust"), &mut found);
    found
}

fn scan(module: &[String], stream: TokenStream, found: &mut Vec<ModulePath>) {
    let tokens: Vec<TokenTree> = stream.into_iter().collect();
    let mut rest = tokens.as_slice();
    loop {
        rest = match rest {
            [] => return,
            // `pub(crate)` and `pub(super)` import nothing.
            [TokenTree::Ident(word), TokenTree::Group(scope), after @ ..]
                if word == "pub" && scope.delimiter() == Delimiter::Parenthesis =>
            {
                after
            }
            [
                TokenTree::Ident(word),
                TokenTree::Ident(name),
                TokenTree::Group(body),
                after @ ..,
            ] if word == "mod" => {
                scan(&[module, &[name.to_string()]].concat(), body.stream(), found);
                after
            }
            [TokenTree::Ident(word), after @ ..]
                if word == "crate"
                    || word == "super"
                    || (word == "self" && after_separator(after).is_some()) =>
            {
                read_path(module.to_vec(), rest, found)
            }
            [TokenTree::Group(group), after @ ..] => {
                scan(module, group.stream(), found);
                after
            }
            // Attributes name functions in strings, as in `#[serde(with = "crate::x")]`.
            [TokenTree::Literal(literal), after @ ..] => {
                let text = literal.to_string();
                if text.starts_with("\"crate::") || text.starts_with("\"super::") {
                    found.extend(crate_paths(module, text.trim_matches('"')));
                }
                after
            }
            [_, after @ ..] => after,
        };
    }
}

/// Appends the segments at the start of `tokens` to `path`, and returns the tokens after them. A
/// `{..}` list gives one path for each of its items.
fn read_path<'a>(
    mut path: ModulePath,
    tokens: &'a [TokenTree],
    found: &mut Vec<ModulePath>,
) -> &'a [TokenTree] {
    let Some((first, rest)) = tokens.split_first() else { return tokens };
    if let TokenTree::Group(list) = first {
        let list: Vec<TokenTree> = list.stream().into_iter().collect();
        for item in list.split(|token| is_punctuation(token, ',')) {
            read_path(path.clone(), item, found);
        }
        return rest;
    }
    match first.to_string().as_str() {
        "crate" => path.clear(),
        "super" => _ = path.pop(),
        "self" => {}
        segment => path.push(segment.to_owned()),
    }
    match after_separator(rest) {
        Some(next) => read_path(path, next, found),
        None => {
            found.push(path);
            rest
        }
    }
}

/// The tokens after a leading `::`.
fn after_separator(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    match tokens {
        [first, second, rest @ ..] if is_punctuation(first, ':') && is_punctuation(second, ':') => {
            Some(rest)
        }
        _ => None,
    }
}

fn is_punctuation(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punctuation) if punctuation.as_char() == character)
}
