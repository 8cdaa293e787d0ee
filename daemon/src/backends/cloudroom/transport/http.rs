//! Cloudroom's routes.

use std::collections::HashSet;
use std::iter;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use uuid::Uuid;

use super::pages::Bound;
use super::retry::hedged;
use super::{NewMessage, NewSettings, NewThread, Transport, unconfirmed};
use crate::backends::cloudroom::account::{SignInAnswer, ThreadCredits};
use crate::backends::cloudroom::answers::{StopAnswer, TellAnswer};
use crate::backends::cloudroom::attachments::Part;
use crate::backends::cloudroom::catalog::Catalog;
use crate::backends::cloudroom::client::{BODY_BYTES, Client};
use crate::backends::cloudroom::model::{
    Child, Cloud, Delivery, Event, Interaction, Lineage, MaybeReadable, Output, Project, Queued,
    Thread, ThreadDetails, ThreadList, WholeThread,
};
use crate::backends::cloudroom::names::{Mode, ProjectId, ThreadId};
use crate::backends::cloudroom::settings::TransportKind;
use crate::backends::cloudroom::work::{
    self, ChangedFile, ChangedFiles, FileContent, Outcome, Patch, Patches, Position, ReadMode,
    Status,
};
use crate::backends::cloudroom::{Code, UpstreamCode};
use crate::core::blocking::blocking;
use crate::core::{Error, Result};

const EVENTS_PER_PAGE: usize = 100;
const THREADS_PER_PAGE: usize = 200;
/// Cloudroom gives files of up to 10 MiB, and JSON takes up to six bytes for one.
const FILE_BODY_BYTES: usize = 61 << 20;

/// Cloudroom answers most reads from its local database, in milliseconds.
const RETRY_AFTER: Duration = Duration::from_secs(2);
const STALL_LIMIT: Duration = Duration::from_secs(3);

#[async_trait]
impl Transport for Client {
    fn kind(&self) -> TransportKind {
        TransportKind::Http
    }

    fn invalid_response(&self, what: &str) -> Error {
        Error::new(Code::InvalidCloudroomResponse, format!("Cloudroom answered with {what}."))
    }

    fn stall_limit(&self) -> Duration {
        STALL_LIMIT
    }

    fn events_per_page(&self) -> usize {
        EVENTS_PER_PAGE
    }

    async fn show(&self, thread: &ThreadId) -> Result<ThreadDetails> {
        let (path, cloud_path) =
            (format!("/threads/{thread}"), format!("/cloudroom/threads/{thread}"));
        let (thread, cloud) =
            tokio::join!(self.read(&path), self.read::<Option<Cloud>>(&cloud_path));
        Ok(ThreadDetails { thread: thread?, cloud: cloud?.unwrap_or_default() })
    }

    async fn output(&self, thread: &ThreadId) -> Result<Output> {
        self.read(&format!("/threads/{thread}/output")).await
    }

    async fn queue(&self, thread: &ThreadId) -> Result<Vec<Queued>> {
        self.read(&format!("/threads/{thread}/queued-messages")).await
    }

    async fn interactions(&self, thread: &ThreadId) -> Result<Vec<Interaction>> {
        self.read(&format!("/threads/{thread}/interactions")).await
    }

    async fn event_rows(
        &self,
        thread: &ThreadId,
        bound: Bound,
        limit: usize,
    ) -> Result<Vec<MaybeReadable<Event>>> {
        let query = match bound {
            Bound::After(seq) => format!("afterSeq={seq}"),
            Bound::Before(Some(seq)) => format!("order=desc&beforeSeq={seq}"),
            Bound::Before(None) => "order=desc".to_owned(),
        };
        self.read(&format!("/threads/{thread}/events?{query}&limit={limit}")).await
    }

    async fn child_rows(&self, parent: &ThreadId) -> Result<Vec<MaybeReadable<Child>>> {
        let query = format!("parentThreadId={parent}&includeHidden=true&archived=false");
        self.read(&format!("/threads?{query}&limit={THREADS_PER_PAGE}")).await
    }

    async fn threads(&self) -> Result<ThreadList> {
        let (mut list, mut seen) = (ThreadList::default(), HashSet::new());
        for offset in (0..).step_by(THREADS_PER_PAGE) {
            let query = format!(
                "/threads?executionTarget=cloud&sort=created&limit={THREADS_PER_PAGE}&offset={offset}"
            );
            let rows: Vec<MaybeReadable<Thread>> = self.read(&query).await?;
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
        self.read(&format!("/projects/{project}")).await
    }

    async fn projects(&self) -> Result<Vec<Project>> {
        let rows: Vec<MaybeReadable<Project>> = self.read("/projects").await?;
        Ok(rows.into_iter().filter_map(MaybeReadable::readable).collect())
    }

    async fn catalog(&self) -> Result<Catalog> {
        self.get("/cloudroom").await
    }

    async fn sign_in(&self, account: &str) -> Result<SignInAnswer> {
        self.get(&format!("/cloudroom/account/{account}")).await
    }

    async fn credits(&self, thread: &ThreadId) -> Result<ThreadCredits> {
        self.get(&format!("/cloudroom/threads/{thread}/credits")).await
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
            "originKind": thread.fork.map(|_| "fork"),
            "sourceThreadId": thread.fork.map(|fork| &fork.source),
            "sourceSeqEnd": thread.fork.map(|fork| fork.last_seq),
            "input": input(thread.prompt, thread.parts),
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

    async fn tell(&self, thread: &ThreadId, message: NewMessage<'_>) -> Result<TellAnswer> {
        let mode = match message.mode {
            Mode::Queue => "queue-if-active",
            Mode::Steer => "steer-if-active",
            Mode::Auto => "auto",
        };
        let body = without_nulls(
            json!({ "mode": mode, "requestId": message.key, "input": input(message.prompt, message.parts) }),
        );
        let answer = self.write(Method::POST, &format!("/threads/{thread}/send"), &body).await?;
        let answer = as_the_cli_prints(json!({ "threadId": thread, "mode": message.mode }), answer);
        TellAnswer::parse(answer, thread).ok_or_else(|| unconfirmed(self, "message"))
    }

    async fn stop(&self, thread: &ThreadId) -> Result<StopAnswer> {
        let answer =
            self.write(Method::POST, &format!("/threads/{thread}/stop"), &json!({})).await?;
        let answer = as_the_cli_prints(json!({ "threadId": thread }), answer);
        StopAnswer::parse(answer, thread).ok_or_else(|| unconfirmed(self, "stop"))
    }

    async fn delivery(&self, thread: &ThreadId, key: &str) -> Result<Delivery> {
        match self.read(&format!("/cloudroom/threads/{thread}/delivery/{key}")).await {
            Ok(Value::Null) => Ok(Delivery::NeverSaved),
            Ok(answer) => Ok(Delivery::Saved(answer)),
            Err(error) => match UpstreamCode::of(&error) {
                Some(UpstreamCode::CloudroomCommandFailed) => Ok(Delivery::Failed),
                Some(UpstreamCode::NotFound | UpstreamCode::RequestConflict) => {
                    Ok(Delivery::NotKnown)
                }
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

    async fn side_chats(&self, source: &ThreadId) -> Result<Vec<ThreadId>> {
        let path = format!("/threads?sourceThreadId={source}&includeHidden=true&archived=false");
        let forks: Vec<Lineage> = self.read(&path).await?;
        Ok(forks.into_iter().filter(|it| it.is_side_chat_of(source)).map(|it| it.id).collect())
    }

    async fn set_archived(
        &self,
        thread: &ThreadId,
        archived: bool,
        force: bool,
    ) -> Result<Vec<ThreadId>> {
        #[derive(serde::Deserialize)]
        struct Changed {
            #[serde(default, rename = "archivedThreadIds", alias = "unarchivedThreadIds")]
            ids: Vec<ThreadId>,
        }
        let action = match (archived, force) {
            (true, false) => "archive-all",
            (true, true) => "archive-all?includeLive=true",
            (false, _) => "unarchive?withChildren=true",
        };
        let path = format!("/threads/{thread}/{action}");
        Ok(self.write::<Changed>(Method::POST, &path, &json!({})).await?.ids)
    }

    async fn git_status(&self, thread: &ThreadId) -> Result<Status> {
        let route = format!("/environments/cloudgit_{thread}/status");
        let status: Status = self.get::<Outcome<_>>(&route).await?.available()?;
        let Some(base) = status.base_to_fall_back_on() else { return Ok(status) };
        let path = format!("{route}?mergeBaseBranch={}", escaped(base));
        Ok(match self.get(&path).await? {
            Outcome::Available(compared) => compared,
            Outcome::NotApplicable | Outcome::Unavailable { .. } => status,
        })
    }

    async fn position(&self, thread: &ThreadId) -> Result<Option<Position>> {
        self.get(&format!("/cloudroom/threads/{thread}/workspace")).await
    }

    async fn changed_files(
        &self,
        thread: &ThreadId,
        base: &str,
        mode: ReadMode,
    ) -> Result<ChangedFiles> {
        let query = in_mode(format!("target=all&mergeBaseBranch={}", escaped(base)), mode);
        let path = format!("/environments/cloudgit_{thread}/diff/files?{query}");
        self.get::<Outcome<_>>(&path).await?.available()
    }

    async fn patches(
        &self,
        thread: &ThreadId,
        base: &str,
        files: &[ChangedFile],
        mode: ReadMode,
    ) -> Result<Vec<Patch>> {
        let mut paths: Vec<String> = files.iter().map(|file| file.path.clone()).collect();
        // The body may have no other field. A path that does not exist only gets an empty patch.
        if mode == ReadMode::Live {
            paths.push(Uuid::new_v4().to_string());
        }
        let body = json!({ "target": { "type": "all", "mergeBaseBranch": base }, "paths": paths });
        let path = format!("/environments/cloudgit_{thread}/diff/patch");
        let response = self.request(Method::POST, &path, Some(&body), BODY_BYTES).await;
        // It is a POST, but only reads.
        let response = response.map_err(Error::without_doubt)?;
        Ok(response.decode_large::<Outcome<Patches>>(&path).await?.available()?.patches)
    }

    async fn file(&self, thread: &ThreadId, path: &str, mode: ReadMode) -> Result<Vec<u8>> {
        let route = format!("/environments/cloudgit_{thread}/diff/file");
        let query = in_mode(format!("target=uncommitted&side=new&path={}", escaped(path)), mode);
        let url = format!("{route}?{query}");
        let response = self.request(Method::GET, &url, None, FILE_BODY_BYTES).await?;
        let decode = move || match response.decode::<FileContent>(&route) {
            Ok(file) => Ok(file.into_bytes()),
            // This route has no envelope, except for a folder that is no repository.
            Err(error) => match serde_json::from_slice::<Outcome<IgnoredAny>>(&response.body) {
                Ok(Outcome::NotApplicable) => Err(work::no_repository()),
                _ => Err(error),
            },
        };
        match blocking(decode).await {
            Ok(bytes) => bytes.ok_or_else(|| self.invalid_response("a damaged file")),
            Err(error) if UpstreamCode::of(&error) == Some(UpstreamCode::CloudGitUnavailable) => {
                Err(work::unreadable_sandbox(error.message()))
            }
            Err(error) => Err(error),
        }
    }
}

impl Client {
    async fn command(&self, method: Method, path: &str, body: Value) -> Result<()> {
        self.write::<IgnoredAny>(method, path, &body).await.map(drop)
    }

    /// A read that Cloudroom answers without asking a sandbox or its website.
    async fn read<T: DeserializeOwned + Send + 'static>(&self, path: &str) -> Result<T> {
        hedged(RETRY_AFTER, || self.get(path)).await
    }
}

/// Cloudroom ignores a parameter that it does not know, but remembers answers by the whole query.
fn in_mode(query: String, mode: ReadMode) -> String {
    match mode {
        ReadMode::Live => format!("{query}&nonce={}", Uuid::new_v4()),
        ReadMode::MayBeStale => query,
    }
}

fn escaped(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn input(prompt: &str, parts: &[Part]) -> Value {
    let text = |text: &str| json!({ "type": "text", "text": text, "mentions": [] });
    let others = parts.iter().map(|part| match part {
        Part::Text(more) => text(more),
        Part::File(path) => json!({ "type": "localFile", "path": path }),
        Part::Image(path) => json!({ "type": "localImage", "path": path }),
    });
    iter::once(text(prompt)).chain(others).collect()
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
