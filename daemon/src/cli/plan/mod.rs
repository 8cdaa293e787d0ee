//! A plan file: the arguments of `thread_batch` in TOML or JSON.
//!
//! The daemon checks the batch. This module reads the file, and says where in it an error lies.

mod files;
mod json;
mod keys;
mod node;
mod toml;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;
use serde_json::{Map, Value};

use self::node::{Node, Problem};
use crate::backends::cloudroom::names::Title;
use crate::core::{Code, Error};
use crate::jobs::JobName;

/// Escaping can double a text, and the request must still fit in one line to the daemon.
const FILE_BYTES: usize = 2_000_000;

pub struct Plan {
    source: Source,
    root: Node,
    pub arguments: Map<String, Value>,
}

struct Source {
    name: String,
    text: String,
}

impl Plan {
    /// `-` is standard input.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let source = Source::read(path)?;
        let is_json = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"))
            || source.text.trim_start().starts_with(['{', '/']);
        let parsed = if is_json { json::parse(&source.text) } else { toml::parse(&source.text) };
        let root = parsed.map_err(|problem| source.syntax_error(problem))?;
        match keys::check(&root).and_then(|()| root.to_value()) {
            Ok(Value::Object(arguments)) => Ok(Self { source, root, arguments }),
            Ok(_) => Err(source.error(Problem::new(root.offset, keys::NOT_A_PLAN)).into()),
            Err(problem) => Err(source.error(problem).into()),
        }
    }

    /// Sets a key from outside the file, so that an error about it points at no line.
    pub fn replace(&mut self, key: &str, value: String) {
        self.root.remove(key);
        self.arguments.insert(key.to_owned(), value.into());
    }

    /// Gives a plan that has no label its file's name, so that its group and threads can be found.
    /// One with a request id has to stay the same batch under any name.
    pub fn label_after(&mut self, path: &Path) {
        let keeps_label = ["label", "title", "group", "request_id"]
            .iter()
            .any(|key| self.arguments.contains_key(*key));
        let name = path.file_stem().and_then(|stem| stem.to_str()?.parse::<Title>().ok());
        // The name of a pipe says nothing.
        if let Some(name) = name.filter(|_| !keeps_label && path.extension().is_some()) {
            self.replace("label", name.to_string());
        }
    }

    /// Adds the file, the line and the job to an error that names a field of the plan.
    pub fn locate(&self, error: anyhow::Error) -> anyhow::Error {
        let located = error.downcast_ref::<Error>().and_then(|error| {
            let path = self.root.path_to(error.field("field")?.as_str()?);
            // Only `jobs` has tables within it.
            let job = path.get(1).and_then(|job| job.job_name());
            Some(self.source.place(with_job(error.clone(), job), path.last()?.offset))
        });
        located.map_or(error, Into::into)
    }
}

impl Source {
    fn read(path: &Path) -> anyhow::Result<Self> {
        let is_input = path == Path::new("-");
        let name = if is_input { "<stdin>".to_owned() } else { path.display().to_string() };
        let bytes = match is_input {
            true => read_past_limit(io::stdin()),
            false => File::open(path).and_then(read_past_limit),
        };
        let bytes = bytes.with_context(|| format!("cannot read the plan {name}"))?;
        if bytes.len() > FILE_BYTES {
            return Err(Error::invalid("plan", format!("{name} is larger than 2 MB")).into());
        }
        // A byte order mark overrides the encoding.
        let (text, _, has_bad_bytes) = encoding_rs::UTF_8.decode(&bytes);
        // Prompts must not depend on the editor's line endings.
        let source = Self { name, text: text.replace("\r\n", "\n").replace('\r', "\n") };
        let is_bad = |character| character == '\0' || (has_bad_bytes && character == '\u{fffd}');
        if let Some(offset) = source.text.find(is_bad) {
            let error = source.error(Problem::new(offset, "This line is not UTF-8 text."));
            return Err(error.guide("Save the plan as UTF-8.").into());
        }
        Ok(source)
    }

    fn error(&self, problem: Problem) -> Error {
        let error = Error::new(Code::InvalidInput, problem.message);
        self.place(with_job(error, problem.job), problem.offset)
    }

    /// Adds the likely cause, such as what a chat, a web page or a word processor leaves behind.
    fn syntax_error(&self, problem: Problem) -> Error {
        let line = self.text.lines().nth(self.line_at(problem.offset) - 1).unwrap_or_default();
        let error = self.error(problem);
        if line.starts_with("```") {
            error.guide("The plan is in a Markdown code fence. Remove the ``` lines.")
        } else if line.contains(['“', '”', '„', '‘', '’']) {
            error.guide("The line has curly quotes. Put straight ones (\") around a string.")
        } else if line.contains(['\u{a0}', '\u{200b}', '\u{202f}', '\u{3000}', '\u{feff}']) {
            error.guide("The line has a no-break or invisible space. Retype its spaces.")
        } else if line.contains('\\') {
            error.guide("Within double quotes, write a backslash as \\\\.")
        } else {
            error
        }
    }

    fn place(&self, error: Error, offset: usize) -> Error {
        let line = self.line_at(offset);
        error.preface(&format!("{}:{line}:", self.name)).with("file", &self.name).with("line", line)
    }

    fn line_at(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
    }
}

/// Names the job as the daemon does, unless the error names one already.
fn with_job(error: Error, job: Option<JobName>) -> Error {
    match job.filter(|_| error.field("job").is_none()) {
        Some(job) => error.preface(&format!("In job {job}:")).with("job", job),
        None => error,
    }
}

/// Reads one byte more than a plan may have, which is enough to refuse it.
fn read_past_limit(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
