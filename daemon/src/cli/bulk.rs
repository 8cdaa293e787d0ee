//! The results of doing one thing to several ids. One that fails does not stop the rest.

use std::io;
use std::process::ExitCode;

use roomd_proto::control::Done;
use serde_json::{Value, json};

use super::output::{Output, describe};
use crate::core::view::View;

pub struct Outcomes {
    output: Output,
    results: Vec<Value>,
    has_failure: bool,
}

impl Outcomes {
    pub fn new(output: Output) -> Self {
        Self { output, results: Vec::new(), has_failure: false }
    }

    /// Text is printed at once. JSON is one object, so it waits for [`Self::finish`].
    pub fn add(&mut self, id: &str, outcome: anyhow::Result<Done>) -> io::Result<()> {
        self.has_failure |= outcome.is_err();
        match outcome {
            Ok(done) if self.output.json => self.results.push(done.data),
            Ok(done) => self.output.show(&done.data, &done.view)?,
            Err(error) => {
                let (error, view) = describe(&error);
                if self.output.json {
                    let mut result = json!(error.envelope());
                    result["id"] = id.into();
                    self.results.push(result);
                } else {
                    self.output.aside(&view)?;
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> anyhow::Result<ExitCode> {
        self.output.show(&json!({ "results": self.results }), &View::new())?;
        Ok(if self.has_failure { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
