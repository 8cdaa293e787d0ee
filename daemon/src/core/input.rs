//! Parses and validates the arguments that a model sent to a tool.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Error, Result};

/// Declares a string type whose every value has passed `$check`, a
/// `fn(String) -> Result<String, &'static str>` that may also normalise it. The error states the
/// rule, as in "must not be blank".
#[macro_export]
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(description = "")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = &'static str;

            fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
                let check: fn(String) -> std::result::Result<String, Self::Error> = $check;
                check(text).map(Self)
            }
        }

        impl std::str::FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
                text.to_owned().try_into()
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.write_str(&self.0)
            }
        }
    };
}

/// Returns `text` if it is valid, and otherwise the rule that it breaks.
pub fn keep_if(is_valid: bool, text: String, rule: &'static str) -> Result<String, &'static str> {
    if is_valid { Ok(text) } else { Err(rule) }
}

/// Reads arguments by their published schema, which also gives the bounds of numbers and lists.
/// Models quote numbers and send `null` for "not given", so both are understood.
pub(super) fn parse<I: DeserializeOwned>(
    schema: &Map<String, Value>,
    mut arguments: Map<String, Value>,
) -> Result<I> {
    let unlisted = check_fields(schema, &mut arguments, "")?;
    deserialize(Value::Object(arguments)).map_err(|error| unlisted.unwrap_or(error))
}

/// Its error names the field.
pub fn deserialize<I: DeserializeOwned>(value: Value) -> Result<I> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| Error::invalid(&error.path().to_string(), error.inner()))
}

/// Checks the arguments, or an object within them whose path is `prefix`. Gives the error to report
/// for a choice that the schema does not list, if deserialising refuses it too.
fn check_fields(
    schema: &Map<String, Value>,
    object: &mut Map<String, Value>,
    prefix: &str,
) -> Result<Option<Error>> {
    let no_fields = Map::new();
    let fields = schema.get("properties").and_then(Value::as_object).unwrap_or(&no_fields);
    object.retain(|_, value| !value.is_null());

    let mut unlisted = None;
    for (name, value) in object.iter_mut() {
        let path: String = prefix.chars().chain(name.chars().take(64)).collect();
        let Some(field) = fields.get(name) else {
            let known: Vec<&str> = fields.keys().map(String::as_str).collect();
            let what =
                if prefix.is_empty() { "an argument of this tool" } else { "a field of this item" };
            let rule = format!("is not {what}, which takes: {}", known.join(", "));
            return Err(Error::invalid(&path, rule));
        };
        coerce(field, value);
        match check_choice(field, value) {
            // Deserialising decides, since the type may accept a choice that the schema omits.
            Err(rule) if value.is_string() => unlisted = Some(Error::invalid(&path, rule)),
            Err(rule) => return Err(Error::invalid(&path, rule)),
            Ok(()) => check(field, value).map_err(|rule| Error::invalid(&path, rule))?,
        }
        check_items(field, value, &path)?;
    }
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
    match required.filter_map(Value::as_str).find(|name| !object.contains_key(*name)) {
        Some(name) => Err(Error::invalid(&format!("{prefix}{name}"), "is required")),
        None => Ok(unlisted),
    }
}

/// Checks each item of a list of objects whose fields the schema lists.
fn check_items(field: &Value, value: &mut Value, path: &str) -> Result<()> {
    let schema = field["items"].as_object().filter(|items| items.contains_key("properties"));
    let (Some(schema), Value::Array(items)) = (schema, value) else { return Ok(()) };
    for (index, item) in items.iter_mut().enumerate() {
        let path = format!("{path}[{index}]");
        let item =
            item.as_object_mut().ok_or_else(|| Error::invalid(&path, "must be of type object"))?;
        check_fields(schema, item, &format!("{path}."))?;
    }
    Ok(())
}

/// Reads `"20"` and `20.0` as 20, and a lone item as a list of one, where the field wants that.
fn coerce(field: &Value, value: &mut Value) {
    let kind = field["type"].as_str().unwrap_or("string");
    if let Value::String(text) = value
        && kind != "string"
    {
        match serde_json::from_str::<Value>(text) {
            Ok(parsed) if kind != "array" || parsed.is_array() => *value = parsed,
            _ if kind == "array" => *value = Value::Array(vec![value.take()]),
            _ => {}
        }
    }
    if let Some(number) = value.as_f64()
        && kind == "integer"
        && value.is_f64()
        && number.fract() == 0.0
    {
        *value = (number as i64).into();
    }
}

fn check_choice(field: &Value, value: &Value) -> Result<(), String> {
    if let Some(choices) = field["enum"].as_array()
        && !choices.contains(value)
    {
        let choices: Vec<&str> = choices.iter().filter_map(Value::as_str).collect();
        return Err(format!("must be one of: {}", choices.join(", ")));
    }
    Ok(())
}

/// The error states the rule that the value breaks.
fn check(field: &Value, value: &Value) -> Result<(), String> {
    let within = |size: f64, least: &str, most: &str, unit: &str| {
        let (least, most) = (&field[least], &field[most]);
        match (least.as_f64(), most.as_f64()) {
            (Some(low), Some(high)) if size < low || size > high => {
                Err(format!("must be from {least} to {most}{unit}"))
            }
            (Some(low), _) if size < low => Err(format!("must be at least {least}{unit}")),
            (_, Some(high)) if size > high => Err(format!("must be at most {most}{unit}")),
            _ => Ok(()),
        }
    };
    match (field["type"].as_str(), value) {
        (Some("integer"), Value::Number(number)) if !number.is_f64() => {
            within(number.as_f64().unwrap_or_default(), "minimum", "maximum", "")
        }
        (Some("array"), Value::Array(items)) => {
            within(items.len() as f64, "minItems", "maxItems", " items")
        }
        (Some("string"), Value::String(_))
        | (Some("boolean"), Value::Bool(_))
        | (Some("number"), Value::Number(_))
        | (Some("object"), Value::Object(_))
        | (None, _) => Ok(()),
        (Some(kind), _) => Err(format!("must be of type {kind}")),
    }
}
