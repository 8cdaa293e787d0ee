//! TOML, through `toml_edit`.

use std::ops::Range;

use toml_edit::{Document, Item, TableLike, Value};

use super::node::{Content, Node, Problem};

pub fn parse(text: &str) -> Result<Node, Problem> {
    let document = Document::parse(text).map_err(|error| {
        let cause = error.message().replace('\n', "; ");
        Problem::new(start(error.span()), format!("Invalid TOML: {cause}."))
    })?;
    Ok(Node { offset: 0, content: table(document.as_table()) })
}

fn table(table: &dyn TableLike) -> Content {
    let entries = table.iter().filter_map(|(name, _)| table.get_key_value(name));
    let entries = entries.map(|(key, value)| {
        (key.get().to_owned(), Node { offset: start(key.span()), content: item(value) })
    });
    Content::Table(entries.collect())
}

fn item(item: &Item) -> Content {
    match item {
        Item::None => Content::Scalar(serde_json::Value::Null),
        Item::Value(inner) => value(inner),
        Item::Table(inner) => table(inner),
        Item::ArrayOfTables(tables) => {
            let nodes =
                tables.iter().map(|it| Node { offset: start(it.span()), content: table(it) });
            Content::List(nodes.collect())
        }
    }
}

fn value(parsed: &Value) -> Content {
    match parsed {
        Value::InlineTable(inner) => table(inner),
        Value::Array(items) => {
            let nodes =
                items.iter().map(|it| Node { offset: start(it.span()), content: value(it) });
            Content::List(nodes.collect())
        }
        Value::String(text) => Content::Scalar(text.value().as_str().into()),
        Value::Integer(number) => Content::Scalar((*number.value()).into()),
        Value::Boolean(flag) => Content::Scalar((*flag.value()).into()),
        Value::Datetime(date) => Content::Scalar(date.value().to_string().into()),
        Value::Float(number) if number.value().is_finite() => {
            Content::Scalar((*number.value()).into())
        }
        // JSON would have null for it, which reads as "not given".
        Value::Float(number) => Content::Scalar(number.value().to_string().into()),
    }
}

fn start(span: Option<Range<usize>>) -> usize {
    span.map_or(0, |span| span.start)
}
