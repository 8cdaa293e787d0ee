//! The route table. Each handler runs from start to end under the state's lock.

mod account;
mod archive;
pub mod attachments;
pub mod call;
pub mod events;
mod fork;
mod git;
mod projects;
mod queue;
mod send;
mod settings;
mod spawn;
mod threads;

use axum::http::Method;

use super::model::State;
use call::{Call, Reply};

/// A kind of request, to count or to aim a fault at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    Health,
    Version,
    /// `POST /caller-proofs`
    Challenge,
    /// `POST /caller-proofs/:id`
    Prove,
    /// The upgrade request of `/ws`.
    Socket,
    ListProjects,
    GetProject,
    Register,
    /// `POST /projects/:id/attachments`
    Upload,
    /// `GET /cloudroom`
    Catalog,
    SignIn,
    ThreadCredits,
    Spawn,
    RetryStart,
    ListThreads,
    GetThread,
    /// `GET /cloudroom/threads/:id`
    CloudState,
    /// `PATCH /threads/:id`
    Update,
    Send,
    /// The lookup of a message by its key.
    Delivery,
    ListQueue,
    CancelQueued,
    ResumeQueue,
    Stop,
    Archive,
    Unarchive,
    Events,
    WaitForEvent,
    Output,
    Timeline,
    Interactions,
    Workspace,
    GitStatus,
    DiffFiles,
    DiffPatch,
    DiffFile,
    PullRequest,
    /// Any other path or method.
    Unknown,
}

impl Route {
    /// The routes that change something.
    pub const WRITES: [Route; 11] = [
        Route::Upload,
        Route::Register,
        Route::Spawn,
        Route::RetryStart,
        Route::Update,
        Route::Send,
        Route::CancelQueued,
        Route::ResumeQueue,
        Route::Stop,
        Route::Archive,
        Route::Unarchive,
    ];

    /// Whether a newer server answers without a token.
    pub(super) fn is_open(self) -> bool {
        use Route::*;
        let about_a_thread = matches!(self, GetThread | Events | WaitForEvent | Output | Timeline);
        about_a_thread
            || matches!(self, Health | Version | Challenge | Prove | GetProject | ListThreads)
    }

    pub(super) fn is_only_newer(self) -> bool {
        matches!(self, Route::Challenge | Route::Prove | Route::Delivery | Route::ThreadCredits)
    }
}

#[derive(Clone, Copy)]
pub enum Handler {
    State(fn(&mut State, &Call) -> Reply),
    // These need more than the state, or let go of it midway.
    Challenge,
    Prove,
    Register,
    Upload,
    WaitForEvent,
}

pub use projects::register;

/// Every route under `/api/v1`.
#[rustfmt::skip]
pub fn table() -> Vec<(Route, Method, &'static str, Handler)> {
    use Handler::State as With;
    let (get, post) = (|| Method::GET, || Method::POST);
    vec![
        (Route::Version, get(), "/system/version", With(settings::version)),
        (Route::Challenge, post(), "/caller-proofs", Handler::Challenge),
        (Route::Prove, post(), "/caller-proofs/{id}", Handler::Prove),
        (Route::ListProjects, get(), "/projects", With(projects::list)),
        (Route::GetProject, get(), "/projects/{id}", With(projects::show)),
        (Route::Register, post(), "/cloudroom/account/repo-suggestions/github", Handler::Register),
        (Route::Upload, post(), "/projects/{id}/attachments", Handler::Upload),
        (Route::Catalog, get(), "/cloudroom", With(settings::catalog)),
        (Route::SignIn, get(), "/cloudroom/account/{key}", With(account::sign_in)),
        (Route::ThreadCredits, get(), "/cloudroom/threads/{id}/credits", With(account::thread_credits)),
        (Route::Spawn, post(), "/threads", With(spawn::spawn)),
        (Route::RetryStart, post(), "/cloudroom/threads/{id}/retry-start", With(spawn::retry_start)),
        (Route::ListThreads, get(), "/threads", With(threads::list)),
        (Route::GetThread, get(), "/threads/{id}", With(threads::show)),
        (Route::CloudState, get(), "/cloudroom/threads/{id}", With(threads::cloud_state)),
        (Route::Update, Method::PATCH, "/threads/{id}", With(settings::update)),
        (Route::Send, post(), "/threads/{id}/send", With(send::send)),
        (Route::Delivery, get(), "/cloudroom/threads/{id}/delivery/{key}", With(send::delivery)),
        (Route::ListQueue, get(), "/threads/{id}/queued-messages", With(queue::list)),
        (Route::CancelQueued, Method::DELETE, "/threads/{id}/queued-messages/{key}", With(queue::cancel)),
        (Route::ResumeQueue, post(), "/threads/{id}/queued-messages/{key}/send", With(queue::resume)),
        (Route::Stop, post(), "/threads/{id}/stop", With(queue::stop)),
        (Route::Archive, post(), "/threads/{id}/archive-all", With(archive::archive)),
        (Route::Unarchive, post(), "/threads/{id}/unarchive", With(archive::unarchive)),
        (Route::Events, get(), "/threads/{id}/events", With(events::page)),
        (Route::WaitForEvent, get(), "/threads/{id}/events/wait", Handler::WaitForEvent),
        (Route::Output, get(), "/threads/{id}/output", With(events::output)),
        (Route::Timeline, get(), "/threads/{id}/timeline", With(threads::timeline)),
        (Route::Interactions, get(), "/threads/{id}/interactions", With(threads::interactions)),
        (Route::Workspace, get(), "/cloudroom/threads/{id}/workspace", With(git::workspace)),
        (Route::GitStatus, get(), "/environments/{id}/status", With(git::status)),
        (Route::DiffFiles, get(), "/environments/{id}/diff/files", With(git::files)),
        (Route::DiffPatch, post(), "/environments/{id}/diff/patch", With(git::patch)),
        (Route::DiffFile, get(), "/environments/{id}/diff/file", With(git::file)),
        (Route::PullRequest, get(), "/environments/{id}/pull-request", With(git::pull_request)),
    ]
}
