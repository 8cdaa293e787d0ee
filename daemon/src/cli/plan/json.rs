//! JSON as people write it by hand: with comments, trailing commas, bare keys or single quotes.

use jsonc_parser::ast::{ObjectProp, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::node::{Content, Node, Problem};

pub fn parse(text: &str) -> Result<Node, Problem> {
    let options = ParseOptions {
        // Either would let a slip in a prompt pass: a stray quote, or `\d` read as `d`.
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        allow_non_finite_numbers: false,
        ..ParseOptions::default()
    };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options).map_err(|error| {
        Problem::new(error.range().start, format!("Invalid JSON: {}.", error.kind()))
    })?;
    Ok(parsed.value.map_or(Node { offset: 0, content: Content::Table(Vec::new()) }, node))
}

fn node(value: Value) -> Node {
    let offset = value.start();
    let content = match value {
        Value::Object(object) => Content::Table(object.properties.into_iter().map(entry).collect()),
        Value::Array(array) => Content::List(array.elements.into_iter().map(node).collect()),
        scalar => Content::Scalar(scalar.into()),
    };
    Node { offset, content }
}

fn entry(property: ObjectProp) -> (String, Node) {
    let offset = property.start();
    (property.name.into_string(), Node { offset, ..node(property.value) })
}
