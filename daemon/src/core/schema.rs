//! Input schemas that every client and model API accepts: no `$ref`, unions, type arrays or integer
//! formats.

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
