//! Projects and threads that a test puts there, as if the person had made them in the app.

use super::{CloudThread, Cloudroom};
use crate::cloudroom::model::history::History;
use crate::cloudroom::model::log::Log;
use crate::cloudroom::model::thread::{Start, Status, Thread};
use crate::cloudroom::*;

/// A thread to add. The default is a Cloud thread in Personal, with [`Execution::default`].
#[derive(Clone, Debug)]
pub struct NewThread {
    pub project_id: String,
    pub execution: Execution,
    pub title: Option<String>,
    pub prompt: String,
    /// The id of the thread that started this one.
    pub parent_id: Option<String>,
    /// Runs on the person's machine, not in Cloud.
    pub local: bool,
}

impl Default for NewThread {
    fn default() -> Self {
        NewThread {
            project_id: PERSONAL.to_owned(),
            execution: Execution::default(),
            title: None,
            prompt: "Look around".to_owned(),
            parent_id: None,
            local: false,
        }
    }
}

/// Projects.
impl Cloudroom {
    /// Adds a project for the GitHub repository `owner/name`, and returns its id.
    pub fn add_project(&self, repo: &str) -> String {
        let name = repo.rsplit('/').next().unwrap_or(repo);
        self.add_project_with_remote(name, Some(&format!("https://github.com/{repo}.git")))
    }

    pub fn add_project_with_remote(&self, name: &str, remote: Option<&str>) -> String {
        let mut state = self.state();
        let id = state.projects.add(name, remote);
        state.host.hub.project_changed(&id, "project-created");
        id
    }

    /// All projects but Personal, hidden ones included.
    pub fn projects(&self) -> Vec<Project> {
        self.state().projects.iter().filter(|project| project.id != PERSONAL).cloned().collect()
    }

    pub fn set_remote(&self, project_id: &str, remote: Option<&str>) {
        self.edit_project(project_id, "project-updated", |p| p.remote = remote.map(str::to_owned));
    }

    /// Hides a project, which archives its threads.
    pub fn hide_project(&self, project_id: &str) {
        self.edit_project(project_id, "project-updated", |project| project.hidden = true);
        self.state().change_all(|thread| thread.project_id == project_id, |agent| agent.archive());
    }

    /// Deletes a project and its threads.
    pub fn delete_project(&self, project_id: &str) {
        self.edit_project(project_id, "project-deleted", |project| project.deleted = true);
        self.state().change_all(|thread| thread.project_id == project_id, |agent| agent.delete());
    }

    fn edit_project(&self, id: &str, change: &str, edit: impl FnOnce(&mut Project)) {
        let mut state = self.state();
        edit(state.projects.get_mut(id).expect("a known project"));
        state.host.hub.project_changed(id, change);
    }
}

/// Threads.
impl Cloudroom {
    /// The thread with this id, which has to exist or have existed.
    pub fn thread(&self, id: &str) -> CloudThread {
        assert!(self.state().thread(id).is_some(), "there is no thread {id}");
        CloudThread::new(self.server.state.clone(), id)
    }

    /// All threads in order of creation, deleted ones included.
    pub fn threads(&self) -> Vec<CloudThread> {
        let handle = |thread: &Thread| CloudThread::new(self.server.state.clone(), &thread.id);
        self.state().threads.iter().map(handle).collect()
    }

    /// Adds an idle Cloud thread with one completed turn, whatever the script says of turns.
    pub fn add_thread(&self, project_id: &str) -> CloudThread {
        self.add_thread_with(NewThread { project_id: project_id.to_owned(), ..Default::default() })
    }

    pub fn add_thread_with(&self, new: NewThread) -> CloudThread {
        let mut state = self.state();
        let id = state.next_thread_id();
        state.insert(Thread {
            title: new.title,
            parent_id: new.parent_id,
            local: new.local,
            turns: Some(Turns::Instant),
            ..Thread::new(id.clone(), &new.project_id, new.execution)
        });
        let starts = std::mem::take(&mut state.host.script.starts);
        state.change(&id, |agent| agent.launch(Kind::Foreign, None, &new.prompt));
        state.change(&id, |agent| agent.thread.turns = None);
        state.host.script.starts = starts;
        CloudThread::new(self.server.state.clone(), &id)
    }

    /// Adds idle Cloud threads in bulk and returns their ids. Each has `turns` completed turns of
    /// [`SEEDED_EVENTS_PER_TURN`] events, which take no memory, send no change notices and are not among
    /// the recorded instructions. Their texts are [`seeded_prompt`] and [`seeded_answer`].
    pub fn seed_threads(&self, project_id: &str, count: usize, turns: u64) -> Vec<String> {
        let mut state = self.state();
        let len = turns * SEEDED_EVENTS_PER_TURN;
        let add = |_| {
            let id = state.next_thread_id();
            let blank = Thread::new(id.clone(), project_id, Execution::default());
            let started_at = blank.created_at - len;
            state.insert(Thread {
                title: Some(seeded_prompt(&id, 0)),
                created_at: started_at,
                status: Status::Idle,
                start: Start::Done,
                turns_begun: turns,
                log: Log::seeded(History { thread_id: id.clone(), started_at, len }),
                ..blank
            });
            id
        };
        (0..count).map(add).collect()
    }
}
