//! A [`Write`] without its type, so that the write path is compiled once and not for each tool.

use std::any::Any;

use futures::future::{BoxFuture, FutureExt, TryFutureExt};
use serde_json::json;

use super::{Attempt, Reconciled, Retry, Write};
use crate::core::Result;
use crate::core::journal::{Entry, Journal, Outcome};

/// The [`Write::Output`] of the write that it came from.
pub(super) type AnyOutput = Box<dyn Any + Send + Sync>;

type Step<'a, T> = BoxFuture<'a, Result<T>>;

pub(super) trait AnyWrite: Send + Sync {
    fn retry(&self) -> Retry;
    fn replays(&self) -> bool;
    fn perform<'a>(&'a self, attempt: &'a Attempt) -> Step<'a, AnyOutput>;
    fn reconcile<'a>(&'a self, earlier: &'a Entry) -> Step<'a, Reconciled<AnyOutput>>;
    fn is_superseded<'a>(&'a self, earlier: &'a Entry) -> Step<'a, bool>;
    fn replay<'a>(&'a self, recorded: &'a AnyOutput, attempt: &'a Attempt) -> Step<'a, ()>;
    fn recorded<'a>(&'a self, entry: &'a Entry) -> BoxFuture<'a, ()>;
    fn read_output<'a>(&self, journal: &'a Journal, entry: &'a Entry) -> Step<'a, AnyOutput>;
    fn done(&self, output: &AnyOutput) -> Outcome;
}

impl<W: Write> AnyWrite for W {
    fn retry(&self) -> Retry {
        W::RETRY
    }

    fn replays(&self) -> bool {
        W::REPLAYS
    }

    fn perform<'a>(&'a self, attempt: &'a Attempt) -> Step<'a, AnyOutput> {
        Box::pin(async move { Ok(erase(Write::perform(self, attempt).await?)) })
    }

    fn reconcile<'a>(&'a self, earlier: &'a Entry) -> Step<'a, Reconciled<AnyOutput>> {
        Box::pin(async move {
            Ok(match Write::reconcile(self, earlier).await? {
                Reconciled::Happened(output) => Reconciled::Happened(erase(output)),
                Reconciled::NeverHappened => Reconciled::NeverHappened,
                Reconciled::SafeToRepeat => Reconciled::SafeToRepeat,
                Reconciled::Unknown(what_to_check) => Reconciled::Unknown(what_to_check),
            })
        })
    }

    fn is_superseded<'a>(&'a self, earlier: &'a Entry) -> Step<'a, bool> {
        Write::is_superseded(self, earlier).boxed()
    }

    fn replay<'a>(&'a self, recorded: &'a AnyOutput, attempt: &'a Attempt) -> Step<'a, ()> {
        Write::replay(self, output_of::<W>(recorded), attempt).boxed()
    }

    fn recorded<'a>(&'a self, entry: &'a Entry) -> BoxFuture<'a, ()> {
        Write::recorded(self, entry).boxed()
    }

    fn read_output<'a>(&self, journal: &'a Journal, entry: &'a Entry) -> Step<'a, AnyOutput> {
        journal.result::<W::Output>(entry).map_ok(erase).boxed()
    }

    fn done(&self, output: &AnyOutput) -> Outcome {
        done::<W>(output_of::<W>(output))
    }
}

pub(super) fn done<W: Write>(output: &W::Output) -> Outcome {
    let permanent = json!(W::permanent_record(output));
    Outcome::Done { whole: json!(output), permanent, target: W::created(output) }
}

pub(super) fn into_output<W: Write>(output: AnyOutput) -> W::Output {
    *output.downcast().expect("a write is given only its own output")
}

fn output_of<W: Write>(output: &AnyOutput) -> &W::Output {
    output.downcast_ref().expect("a write is given only its own output")
}

fn erase(output: impl Any + Send + Sync) -> AnyOutput {
    Box::new(output)
}
