//! JSON, with or without comments, through `jsonc-parser`'s concrete syntax tree.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::Value;

use super::{Malformed, Tree};

pub(super) fn parse(text: &str, comments: bool) -> Result<Box<dyn Tree>, Malformed> {
    // The library's defaults accept much that no client does.
    let options = ParseOptions {
        allow_comments: comments,
        allow_trailing_commas: comments,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    let root = CstRootNode::parse(text, &options).map_err(|error| Malformed {
        line: error.line_display(),
        problem: error.kind().to_string().to_lowercase(),
    })?;
    if root.value().is_some() && root.object_value().is_none() {
        return Err(Malformed { line: 1, problem: "expected an object".to_owned() });
    }
    Ok(Box::new(root))
}

impl Tree for CstRootNode {
    fn value(&self) -> Value {
        self.to_serde_value().unwrap_or_default()
    }

    fn set(&mut self, tables: &[&str], key: &str, value: &Value) -> Option<()> {
        let top = self.object_value_or_create()?;
        let table = tables.iter().try_fold(top, |table, key| table.object_value_or_create(key))?;
        match table.get(key) {
            Some(member) => member.set_value(input(value)),
            None => _ = table.append(key, input(value)),
        }
        Some(())
    }

    fn remove(&mut self, tables: &[&str], key: &str) -> Option<()> {
        let top = self.object_value()?;
        let table = tables.iter().try_fold(top, |table, key| table.object_value(key))?;
        table.get(key)?.remove();
        Some(())
    }

    fn text(&self) -> String {
        self.to_string()
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
