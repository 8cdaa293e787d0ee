//! JSON, with or without comments, through `jsonc-parser`'s concrete syntax tree.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::surrogates::Mask;
use super::{Malformed, Tree};

struct Json {
    root: CstRootNode,
    mask: Mask,
}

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
    let mask = Mask::for_text(text);
    let root = CstRootNode::parse(&mask.hide(text), &options).map_err(|error| Malformed {
        line: error.line_display(),
        problem: error.kind().to_string().to_lowercase(),
    })?;
    if root.value().is_some() && root.object_value().is_none() {
        return Err(Malformed { line: 1, problem: "expected an object".to_owned() });
    }
    Ok(Box::new(Json { root, mask }))
}

impl Tree for Json {
    fn value(&self) -> Value {
        self.root.to_serde_value().unwrap_or_default()
    }

    fn set(&mut self, tables: &[&str], key: &str, value: &Value) -> Option<()> {
        let top = self.root.object_value_or_create()?;
        let table = tables.iter().try_fold(top, inner_table)?;
        match table.get(key) {
            Some(member) => member.set_value(input(value)),
            None => _ = table.append(key, input(value)),
        }
        Some(())
    }

    fn remove(&mut self, tables: &[&str], key: &str) -> Option<()> {
        let top = self.root.object_value()?;
        let table = tables.iter().try_fold(top, |table, key| table.object_value(key))?;
        table.get(key)?.remove();
        Some(())
    }

    fn text(&self) -> String {
        self.mask.restore(&self.root.to_string())
    }
}

/// Makes it if it is absent or `null`.
fn inner_table(table: CstObject, key: &&str) -> Option<CstObject> {
    let value = table.get(key).and_then(|member| member.value());
    if value.is_some_and(|value| value.as_null_keyword().is_some()) {
        return Some(table.object_value_or_set(key));
    }
    table.object_value_or_create(key)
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
