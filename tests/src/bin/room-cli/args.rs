//! Arguments, read the way the real CLI's parser reads them and refused in its words.

use std::collections::HashMap;

use crate::{Failure, is_newer};

#[derive(Default)]
pub struct Args {
    options: HashMap<String, String>,
    pub positional: Vec<String>,
}

impl Args {
    pub fn parse(words: &[String], known: &str) -> Result<Args, Failure> {
        let offered = |option: &'_ str| is_newer() || !option.starts_with('+');
        let known = known.split(' ').chain(["json"]).filter(|option| offered(option));
        let known: Vec<_> = known.map(|option| option.trim_start_matches('+')).collect();

        let mut args = Args::default();
        let mut words = words.iter().cloned();
        while let Some(word) = words.next() {
            if word == "--" {
                args.positional.extend(&mut words);
            } else if word.starts_with('-') && word != "-" {
                let (flag, inline) =
                    word.split_once('=').map_or((&*word, None), |(f, v)| (f, Some(v)));
                let name = flag.strip_prefix("--").unwrap_or(flag);
                let value = if known.contains(&format!("{name}=").as_str()) {
                    let missing = || Failure::Usage(format!("option '{flag}' argument missing"));
                    inline.map(str::to_owned).or_else(|| words.next()).ok_or_else(missing)?
                } else if known.contains(&name) && inline.is_none() {
                    "true".to_owned()
                } else {
                    return Err(Failure::Usage(format!("unknown option '{word}'")));
                };
                args.options.insert(name.to_owned(), value);
            } else {
                args.positional.push(word);
            }
        }
        Ok(args)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.options.contains_key(name)
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>, Failure> {
        let invalid = |_| Failure::Other(format!("--{name} must be a non-negative integer."));
        self.get(name).map(str::parse).transpose().map_err(invalid)
    }

    pub fn id(&self) -> Result<&str, Failure> {
        let missing = || Failure::Usage("missing required argument 'id'".to_owned());
        Ok(self.positional.first().ok_or_else(missing)?.trim_start_matches("@thread:"))
    }

    /// The options that were given, under their names in the API.
    pub fn renamed<'a>(
        &'a self,
        names: &'a [(&str, &str)],
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        names.iter().filter_map(|&(option, field)| Some((field, self.get(option)?)))
    }
}
