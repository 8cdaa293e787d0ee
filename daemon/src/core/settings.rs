//! Reading one connection's variables. An error names the variable and the rule, never the value,
//! which may be a secret.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use roomd_proto::environment::Environment;
use roomd_proto::paths;

/// A row of a toolset's table of settings.
#[derive(Clone, Copy)]
pub struct Variable {
    pub name: &'static str,
    /// The text that stands in when it is not set. Empty if there is none.
    pub default: &'static str,
    pub about: &'static str,
    /// Its value is never shown, or copied into a client's file.
    pub secret: bool,
}

impl Variable {
    pub const fn new(name: &'static str, default: &'static str, about: &'static str) -> Self {
        Self { name, default, about, secret: false }
    }

    pub const fn secret(name: &'static str, about: &'static str) -> Self {
        Self { name, default: "", about, secret: true }
    }

    /// A name that ends in `*` stands for a family, whose members the person names.
    pub fn covers(self, name: &str) -> bool {
        self.name.strip_suffix('*').map_or(self.name == name, |prefix| name.starts_with(prefix))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadSetting(String);

#[derive(Clone, Copy)]
pub struct Settings<'a>(pub &'a Environment);

impl<'a> Settings<'a> {
    /// The caller's home folder, which need not be the daemon's.
    pub fn home(self) -> PathBuf {
        let theirs = self.0.get("HOME").map(PathBuf::from).filter(|home| home.is_absolute());
        theirs.or_else(|| paths::home().ok()).unwrap_or_else(|| "/".into())
    }

    /// The value exactly as it was given, else the default.
    pub fn raw(self, variable: Variable) -> &'a str {
        self.0.get(variable.name).unwrap_or(variable.default)
    }

    /// The trimmed value. A blank one counts as not set.
    pub fn text(self, variable: Variable) -> Option<&'a str> {
        [self.raw(variable).trim(), variable.default].into_iter().find(|text| !text.is_empty())
    }

    pub fn optional<T: FromStr<Err: Display>>(
        self,
        variable: Variable,
    ) -> Result<Option<T>, BadSetting> {
        self.text(variable).map(|text| self.parse(variable, text)).transpose()
    }

    pub fn required<T: FromStr<Err: Display>>(self, variable: Variable) -> Result<T, BadSetting> {
        self.optional(variable)?.ok_or_else(|| self.refuse(variable.name, "is required"))
    }

    /// Items between commas, trimmed, without the empty ones.
    pub fn list<T: FromStr<Err: Display>>(self, variable: Variable) -> Result<Vec<T>, BadSetting> {
        let items = self.text(variable).unwrap_or_default().split(',').map(str::trim);
        items.filter(|item| !item.is_empty()).map(|item| self.parse(variable, item)).collect()
    }

    /// A whole number, which may be written as `1e3`. A blank value is an error.
    pub fn number(self, variable: Variable, range: RangeInclusive<u64>) -> Result<u64, BadSetting> {
        let number = self.raw(variable).trim().parse::<f64>().ok();
        let whole = number.filter(|number| number.fract() == 0.0 && *number >= 0.0);
        whole.map(|number| number as u64).filter(|number| range.contains(number)).ok_or_else(|| {
            let rule = format!("must be a whole number from {} to {}", range.start(), range.end());
            self.refuse(variable.name, rule)
        })
    }

    pub fn flag(self, variable: Variable) -> Result<bool, BadSetting> {
        match self.text(variable).map(str::to_ascii_lowercase).as_deref() {
            Some("1" | "true") => Ok(true),
            Some("0" | "false") | None => Ok(false),
            Some(_) => Err(self.refuse(variable.name, "must be 1 or 0")),
        }
    }

    pub fn parse<T: FromStr<Err: Display>>(
        self,
        variable: Variable,
        text: &str,
    ) -> Result<T, BadSetting> {
        text.parse().map_err(|rule| self.refuse(variable.name, rule))
    }

    pub fn refuse(self, name: &str, rule: impl Display) -> BadSetting {
        BadSetting(match self.0.file_of(name) {
            Some(file) => format!("{name} (in {}): {rule}", file.display()),
            None => format!("{name}: {rule}"),
        })
    }
}
