//! Input schemas that every client and model API accepts: no `$ref`, unions, type arrays or integer
//! formats.

use std::sync::Arc;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

pub fn portable<I: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let generator = settings.with_transform(RecursiveTransform(flatten)).into_generator();
    let mut root = generator.into_root_schema_for::<I>();
    let mut root = std::mem::take(root.ensure_object());
    root.shift_remove("description");
    root.entry("properties").or_insert_with(|| json!({}));
    root.insert("additionalProperties".into(), false.into());
    root
}

/// Marks an input that exists only while the named toolset is on:
/// `#[schemars(extend("x-toolset" = "files"))]`.
const TOOLSET_KEY: &str = "x-toolset";

/// In place of a toolset's name, it marks an input that only the person's own commands have.
pub const TERMINAL: &str = "terminal";

/// Removes the marked inputs whose toolset is off, and the marks of the others.
pub fn restrict(schema: &mut Arc<Map<String, Value>>, toolsets: &[&str]) {
    // Most schemas have no mark, and need no copy.
    if schema.values().any(has_mark) {
        restrict_object(Arc::make_mut(schema), toolsets);
    }
}

fn has_mark(value: &Value) -> bool {
    value.as_object().is_some_and(|it| it.contains_key(TOOLSET_KEY) || it.values().any(has_mark))
}

fn restrict_object(object: &mut Map<String, Value>, toolsets: &[&str]) {
    object.shift_remove(TOOLSET_KEY);
    object.retain(|_, value| {
        value.get(TOOLSET_KEY).and_then(Value::as_str).is_none_or(|it| toolsets.contains(&it))
    });
    for inner in object.values_mut().filter_map(Value::as_object_mut) {
        restrict_object(inner, toolsets);
    }
}

fn flatten(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };

    // An optional field is one that may be left out, not one that may be null.
    if let Some(Value::Array(options)) = schema.shift_remove("anyOf")
        && let Some(Value::Object(first)) = options.into_iter().next()
    {
        for (key, value) in first {
            schema.entry(key).or_insert(value);
        }
    }
    if let Some(kind) = schema.get_mut("type")
        && let Some(first) = kind.get(0)
    {
        *kind = first.clone();
    }
    // Documented variants come as a union of constants.
    if let Some(Value::Array(variants)) = schema.shift_remove("oneOf") {
        let names = variants.iter().flat_map(|variant| match variant["enum"].as_array() {
            Some(names) => names.clone(),
            None => vec![variant["const"].clone()],
        });
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), names.collect());
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    schema.retain(|key, value| match key.as_str() {
        "title" | "format" => false,
        "default" => !value.is_null(),
        "description" => value != "",
        _ => true,
    });
}
