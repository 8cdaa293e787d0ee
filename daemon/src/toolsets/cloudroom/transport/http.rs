//! Cloudroom's routes.

use std::collections::HashSet;

use async_trait::async_trait;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{NewMessage, NewSettings, NewThread, Page, Transport};
use crate::core::{Error, Result};
use crate::toolsets::cloudroom::Code;
use crate::toolsets::cloudroom::catalog::Catalog;
use crate::toolsets::cloudroom::client::{BODY_BYTES, Client};
use crate::toolsets::cloudroom::model::{
    Cloud, Delivery, Event, Interaction, Output, Project, Queued, Row, Shown, Thread, ThreadList,
    WholeThread,
};
use crate::toolsets::cloudroom::names::{Mode, ProjectId, ThreadId};
use crate::toolsets::cloudroom::settings::TransportKind;
use crate::toolsets::cloudroom::work::{
    ChangedFile, ChangedFiles, Outcome, Patch, Patches, Position, Status,
};

const EVENTS_PER_PAGE: usize = 100;
const THREADS_PER_PAGE: usize = 200;

#[async_trait]
impl Transport for Client {
    fn kind(&self) -> TransportKind {
        TransportKind::Http
    }

    fn nonsense(&self, what: &str) -> Error {
        Error::new(Code::InvalidCloudroomResponse, format!("Cloudroom answered with {what}."))
    }

    async fn show(&self, thread: &ThreadId) -> Result<Shown> {
        let (path, cloud_path) =
            (format!("/threads/{thread}"), format!("/cloudroom/threads/{thread}"));
        let (thread, cloud) = tokio::join!(self.get(&path), self.get::<Option<Cloud>>(&cloud_path));
        Ok(Shown { thread: thread?, cloud: cloud?.unwrap_or_default() })
    }

    async fn output(&self, thread: &ThreadId) -> Result<Output> {
        self.get(&format!("/threads/{thread}/output")).await
    }

    async fn queue(&self, thread: &ThreadId) -> Result<Vec<Queued>> {
        self.get(&format!("/threads/{thread}/queued-messages")).await
    }

    async fn interactions(&self, thread: &ThreadId) -> Result<Vec<Interaction>> {
        self.get(&format!("/threads/{thread}/interactions")).await
    }

    async fn events_after(
        &self,
        thread: &ThreadId,
        seq: u64,
        limit: Option<usize>,
    ) -> Result<Page> {
        let query = format!("/threads/{thread}/events?afterSeq={seq}");
        let (events, limit) = self.events(&query, limit.unwrap_or(EVENTS_PER_PAGE)).await?;
        Page::checked(self, events, seq, limit)
    }

    async fn events_before(&self, thread: &ThreadId, seq: Option<u32>) -> Result<Page> {
        let bound = seq.map(|seq| format!("&beforeSeq={seq}")).unwrap_or_default();
        let query = format!("/threads/{thread}/events?order=desc{bound}");
        let (mut events, limit) = self.events(&query, EVENTS_PER_PAGE).await?;
        if events.first().zip(seq).is_some_and(|(newest, bound)| newest.seq >= bound) {
            return Err(self.nonsense("events that were not asked for"));
        }
        events.reverse();
        Page::checked(self, events, 0, limit)
    }

    async fn threads(&self) -> Result<ThreadList> {
        let (mut list, mut seen) = (ThreadList::default(), HashSet::new());
        for offset in (0..).step_by(THREADS_PER_PAGE) {
            let query = format!(
                "/threads?executionTarget=cloud&sort=created&limit={THREADS_PER_PAGE}&offset={offset}"
            );
            let rows: Vec<Row<Thread>> = self.get(&query).await?;
            let (is_full, before) = (rows.len() >= THREADS_PER_PAGE, list.threads.len());
            let ThreadList { threads, skipped } = rows.into();
            list.threads
                .extend(threads.into_iter().filter(|thread| seen.insert(thread.id.clone())));
            list.skipped += skipped;
            // A server that ignores the offset repeats itself.
            if !is_full || list.threads.len() == before {
                break;
            }
        }
        Ok(list)
    }

    async fn project(&self, project: &ProjectId) -> Result<Project> {
        self.get(&format!("/projects/{project}")).await
    }

    async fn projects(&self) -> Result<Vec<Project>> {
        self.get("/projects").await
    }

    async fn catalog(&self) -> Result<Catalog> {
        self.get("/cloudroom").await
    }

    async fn spawn(&self, thread: NewThread<'_>) -> Result<WholeThread> {
        let body = without_nulls(json!({
            "requestId": thread.key,
            "projectId": thread.project,
            "origin": "cli",
            "executionTarget": "cloud",
            "environment": { "type": "project-default" },
            "providerId": thread.provider,
            "model": thread.model,
            "reasoningLevel": thread.reasoning_level,
            "title": thread.title,
            "baseBranch": thread.base_branch,
            "input": input(thread.prompt),
        }));
        self.write(Method::POST, "/threads", &body).await
    }

    async fn retry_start(&self, thread: &ThreadId) -> Result<()> {
        self.command(Method::POST, &format!("/cloudroom/threads/{thread}/retry-start"), json!({}))
            .await
    }

    async fn update(&self, thread: &ThreadId, settings: NewSettings<'_>) -> Result<()> {
        let NewSettings { provider, model, reasoning_level } = settings;
        let body =
            json!({ "providerId": provider, "model": model, "reasoningLevel": reasoning_level });
        self.command(Method::PATCH, &format!("/threads/{thread}"), without_nulls(body)).await
    }

    async fn tell(&self, thread: &ThreadId, message: NewMessage<'_>) -> Result<Value> {
        let mode = match message.mode {
            Mode::Queue => "queue-if-active",
            Mode::Steer => "steer-if-active",
            Mode::Auto => "auto",
        };
        let body = without_nulls(
            json!({ "mode": mode, "requestId": message.key, "input": input(message.prompt) }),
        );
        let answer = self.write(Method::POST, &format!("/threads/{thread}/send"), &body).await?;
        Ok(as_the_cli_prints(json!({ "threadId": thread, "mode": message.mode }), answer))
    }

    async fn stop(&self, thread: &ThreadId) -> Result<Value> {
        let answer =
            self.write(Method::POST, &format!("/threads/{thread}/stop"), &json!({})).await?;
        Ok(as_the_cli_prints(json!({ "threadId": thread }), answer))
    }

    async fn delivery(&self, thread: &ThreadId, key: &str) -> Result<Delivery> {
        match self.get(&format!("/cloudroom/threads/{thread}/delivery/{key}")).await {
            Ok(Value::Null) => Ok(Delivery::NeverSaved),
            Ok(answer) => Ok(Delivery::Saved(answer)),
            Err(error) => match error.field("upstream_code").and_then(Value::as_str) {
                Some("cloudroom_command_failed") => Ok(Delivery::Failed),
                Some("not_found" | "request_conflict") => Ok(Delivery::NotKnown),
                _ => Err(error),
            },
        }
    }

    async fn cancel_queued(&self, thread: &ThreadId, message: &str) -> Result<()> {
        let message = escaped(message);
        self.command(
            Method::DELETE,
            &format!("/threads/{thread}/queued-messages/{message}"),
            json!({}),
        )
        .await
    }

    async fn git_status(&self, thread: &ThreadId) -> Result<Status> {
        self.get::<Outcome<_>>(&format!("/environments/cloudgit_{thread}/status"))
            .await?
            .available()
    }

    async fn position(&self, thread: &ThreadId) -> Result<Option<Position>> {
        self.get(&format!("/cloudroom/threads/{thread}/workspace")).await
    }

    async fn changed_files(&self, thread: &ThreadId, base: &str) -> Result<ChangedFiles> {
        let query = format!("target=all&mergeBaseBranch={}", escaped(base));
        let path = format!("/environments/cloudgit_{thread}/diff/files?{query}");
        self.get::<Outcome<_>>(&path).await?.available()
    }

    async fn patches(
        &self,
        thread: &ThreadId,
        base: &str,
        files: &[ChangedFile],
    ) -> Result<Vec<Patch>> {
        let paths: Vec<&str> = files.iter().map(|file| file.path.as_str()).collect();
        let body = json!({ "target": { "type": "all", "mergeBaseBranch": base }, "paths": paths });
        let path = format!("/environments/cloudgit_{thread}/diff/patch");
        let response = self.request(Method::POST, &path, Some(&body), BODY_BYTES).await;
        // It is a POST, but only reads.
        let response = response.map_err(Error::without_doubt)?;
        Ok(response.decode::<Outcome<Patches>>(&path)?.available()?.patches)
    }
}

impl Client {
    async fn command(&self, method: Method, path: &str, body: Value) -> Result<()> {
        self.write::<IgnoredAny>(method, path, &body).await.map(drop)
    }

    /// Asks for fewer rows while the page is too large. Also gives the limit that was served.
    async fn events(&self, query: &str, mut limit: usize) -> Result<(Vec<Event>, usize)> {
        loop {
            match self.get(&format!("{query}&limit={limit}")).await {
                Err(error) if limit > 1 && error.http_status() == Some(413) => limit /= 2,
                page => return Ok((page?, limit)),
            }
        }
    }
}

fn escaped(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn input(prompt: &str) -> Value {
    json!([{ "type": "text", "text": prompt, "mentions": [] }])
}

/// Cloudroom refuses a `null`, or takes it as an order to clear the field.
fn without_nulls(mut body: Value) -> Value {
    if let Value::Object(fields) = &mut body {
        fields.retain(|_, value| !value.is_null());
    }
    body
}

fn as_the_cli_prints(mut ours: Value, theirs: Value) -> Value {
    if let (Value::Object(ours), Value::Object(theirs)) = (&mut ours, theirs) {
        ours.extend(theirs);
    }
    ours
}
