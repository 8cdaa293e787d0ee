//! Columns that hold JSON.

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Stores a value as JSON text: `Json(&value)` as a parameter, `row.get::<_, Json<T>>` to read it.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        match serde_json::to_string(&self.0) {
            Ok(text) => Ok(text.into()),
            Err(error) => Err(rusqlite::Error::ToSqlConversionFailure(error.into())),
        }
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(|error| {
            // The error's own message may quote the stored text, and faults are logged.
            let problem = format!("unexpected JSON at character {}", error.column());
            FromSqlError::Other(problem.into())
        })
    }
}

/// Decodes a JSON column of a row.
pub fn json_column<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> rusqlite::Result<T> {
    Ok(row.get::<_, Json<T>>(column)?.0)
}
