//! TOML, through `toml_edit`.

use serde_json::Value;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike};

use super::{Malformed, Tree};

pub(super) fn parse(text: &str) -> Result<Box<dyn Tree>, Malformed> {
    match text.parse::<DocumentMut>() {
        Ok(document) => Ok(Box::new(document)),
        Err(error) => {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            Err(Malformed { line, problem: error.message().replace('\n', "; ") })
        }
    }
}

impl Tree for DocumentMut {
    fn value(&self) -> Value {
        read(self.as_item())
    }

    fn set(&mut self, tables: &[&str], key: &str, value: &Value) -> Option<()> {
        let mut parent = self.as_item_mut();
        for name in tables {
            let mut unwritten = Table::new();
            unwritten.set_implicit(true);
            parent = parent.as_table_like_mut()?.entry(name).or_insert(Item::Table(unwritten));
        }
        // A server gets a `[header]`, as its client would write it. All below that is inline.
        let headed = tables.len() == 1 && parent.is_table();
        let table = parent.as_table_like_mut()?;
        match (table.get_mut(key), write(value)?) {
            (Some(Item::Value(old)), mut new) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            (_, toml_edit::Value::InlineTable(new)) if headed => {
                table.insert(key, Item::Table(new.into_table()));
            }
            (_, new) => _ = table.insert(key, Item::Value(new)),
        }
        Some(())
    }

    fn remove(&mut self, tables: &[&str], key: &str) -> Option<()> {
        let top: &mut dyn TableLike = self.as_table_mut();
        let table =
            tables.iter().try_fold(top, |table, key| table.get_mut(key)?.as_table_like_mut())?;
        table.remove(key).map(drop)
    }

    fn text(&self) -> String {
        self.to_string()
    }
}

/// Dates and arrays of tables read as null: no server's entry has one.
fn read(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        return table.iter().map(|(key, item)| (key, read(item))).collect();
    }
    match item.as_value() {
        Some(toml_edit::Value::String(text)) => text.value().as_str().into(),
        Some(toml_edit::Value::Integer(number)) => (*number.value()).into(),
        Some(toml_edit::Value::Float(number)) => (*number.value()).into(),
        Some(toml_edit::Value::Boolean(flag)) => (*flag.value()).into(),
        Some(toml_edit::Value::Array(items)) => {
            items.iter().map(|value| read(&Item::Value(value.clone()))).collect()
        }
        _ => Value::Null,
    }
}

fn write(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64()?.into(),
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(write).collect::<Option<Array>>()?.into(),
        Value::Object(members) => {
            let members = members.iter().map(|(key, value)| Some((key, write(value)?)));
            members.collect::<Option<InlineTable>>()?.into()
        }
    })
}
