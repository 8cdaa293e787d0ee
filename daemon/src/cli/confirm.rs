//! Asking the person before a command acts on a list of things.

use anyhow::bail;

use super::output::{Output, ask, has_terminal};
use crate::core::view::View;

#[derive(clap::Args)]
pub struct Confirm {
    /// Go ahead without asking
    #[arg(short, long)]
    yes: bool,
}

impl Confirm {
    /// Shows `list` and asks `question`. Fails unless the person agrees.
    pub fn require(&self, output: &Output, list: &View, question: &str) -> anyhow::Result<()> {
        if self.yes {
            return Ok(());
        }
        output.aside(list)?;
        if !has_terminal() {
            bail!("there is no terminal to ask on, so nothing was changed. Add --yes to go ahead.");
        }
        if ask(question)? != Some(true) {
            bail!("declined. Nothing was changed.");
        }
        Ok(())
    }
}
