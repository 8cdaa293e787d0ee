//! Controls for work that outlives a turn, and for threads that come from another.

use std::time::Duration;

use super::CloudThread;
use crate::cloudroom::model::thread::Thread;
use crate::cloudroom::model::work::Work;
use crate::cloudroom::*;

/// Background tasks, goals and late steers. Each leads to a turn that the agent opens itself.
impl CloudThread {
    /// The running turn starts a background task. Returns the task's id.
    pub fn start_background(&self, kind: Background, description: &str) -> String {
        self.change(|agent| agent.start_task(kind, description))
    }

    /// The task ends. Its job goes on until the turn of [`Self::begin_auto_turn`] has ended.
    pub fn end_background(&self, task_id: &str) {
        self.change(|agent| agent.end_task(task_id));
    }

    /// Every background task is stopped, as when the agent's process exits. No turn follows.
    pub fn lose_background(&self) {
        self.change(|agent| agent.lose_tasks());
    }

    /// Sets Codex's goal. An `active` one holds the running turn's job until it has another
    /// status, such as `complete`, `paused` or `budgetLimited`.
    pub fn set_goal(&self, objective: &str, status: &str) {
        self.change(|agent| agent.set_goal(objective, status));
    }

    /// The agent opens an `auto_*` turn, which runs until the test ends it. It carries on the jobs
    /// of ended background tasks, of an active goal and of [`Steers::Late`] steers.
    pub fn begin_auto_turn(&self) {
        self.change(|agent| agent.begin_auto_turn());
    }
}

/// Child threads and forks.
impl CloudThread {
    /// The running turn starts a child thread, whose turns run until the test ends them.
    pub fn start_child(&self, title: &str) -> CloudThread {
        let child = self.start_child_under(Some(self.id.clone()), title);
        self.change(|agent| agent.open_work(Work::Child { thread_id: child.id.clone() }));
        child
    }

    /// The running turn starts a child through Cloudroom's website, as on a newer Cloudroom. It is
    /// not listed under this thread until [`Self::list_child`].
    pub fn start_unlisted_child(&self, title: &str) -> CloudThread {
        self.run_command(&format!("room-cli thread spawn --prompt '{title}'"), "Started", 0);
        let child = self.start_child_under(None, title);
        self.change(|agent| agent.open_work(Work::Child { thread_id: child.id.clone() }));
        child
    }

    /// The app has asked its website for the newest threads. No notice names the parent.
    pub fn list_child(&self, child: &CloudThread) {
        child.change(|agent| agent.thread.parent_id = Some(self.id.clone()));
    }

    fn start_child_under(&self, parent_id: Option<String>, title: &str) -> CloudThread {
        self.add_relative(title, |_, child| {
            child.parent_id = parent_id;
            child.title = Some(title.to_owned());
            child.turns = Some(Turns::Hold);
        })
    }

    /// Cloudroom tells this child's parent how its turn ended, in a `notice_*` message.
    pub fn report_to_parent(&self) {
        let last = self.instructions().pop().expect("a child has a message");
        assert!(last.fate.has_ended(), "the child has not ended");
        let (parent_id, title) = self.read(|child| (child.parent_id.clone(), child.title.clone()));
        let (title, answer) = (title.unwrap_or_default(), last.answer.unwrap_or_default());
        let parent = CloudThread::new(self.state.clone(), &parent_id.expect("a child thread"));
        parent.change(|agent| agent.take_child_report(&self.id, &title, last.fate, &answer));
    }

    /// Starts a thread with a copy of this one's finished turns, which keep their ids.
    pub fn fork(&self, prompt: &str) -> CloudThread {
        self.add_relative(prompt, |source, fork| {
            fork.source_id = Some(source.id.clone());
            let end = source.log.turn_end(None).expect("a finished turn to fork from");
            fork.log = source.log.copy_for_fork(end);
        })
    }

    /// Starts a hidden fork that works in this thread's own checkout.
    pub fn start_side_chat(&self, prompt: &str) -> CloudThread {
        let (chat, checkout) = (self.fork(prompt), self.read(|source| source.checkout.clone()));
        chat.change(|agent| (agent.thread.hidden, agent.thread.checkout) = (true, checkout));
        chat
    }

    /// Whether its last turn has ended, but the checkpoint that a fork of Codex needs is not saved yet.
    pub fn set_checkpoint_late(&self, is_late: bool) {
        self.change(|agent| agent.thread.is_checkpoint_late = is_late);
    }

    fn add_relative(&self, prompt: &str, prepare: impl FnOnce(&Thread, &mut Thread)) -> Self {
        let mut state = self.state.lock();
        let id = state.next_thread_id();
        let origin = state.thread(&self.id).expect("threads are never forgotten");
        let mut thread = Thread::new(id.clone(), &origin.project_id, origin.execution.clone());
        prepare(origin, &mut thread);
        state.insert(thread);
        state.change(&id, |agent| agent.launch(Kind::Foreign, None, prompt));
        CloudThread::new(self.state.clone(), &id)
    }
}

/// Hold-ups that Cloudroom gets over by itself.
impl CloudThread {
    /// The provider's plan limit fails the running turn, and Cloudroom promises to resume it.
    pub fn hit_plan_limit(&self) {
        self.change(|agent| agent.hit_plan_limit(true));
    }

    /// The same, but the limit resets so late that only a change of account resumes it.
    pub fn hit_long_plan_limit(&self) {
        self.change(|agent| agent.hit_plan_limit(false));
    }

    /// Sends the message that carries on after a plan limit.
    pub fn resume_after_limit(&self, resume: Resume) {
        self.change(|agent| agent.resume_after_limit(resume));
    }

    /// The thread reads `reconnecting` for this long. Its turn goes on.
    pub fn reconnect_for(&self, duration: Duration) {
        self.change(|agent| {
            agent.set_sandbox(Sandbox::Unreachable);
            agent.host.later(duration, &self.id, |agent| agent.set_sandbox(Sandbox::Ready));
        });
    }

    /// The running turn completes while the app is away, and the sandbox falls asleep. The thread
    /// is `idle` with its turn open, until a WebSocket subscribes to it or a send wakes it.
    pub fn complete_unseen_and_sleep(&self, answer: &str) {
        self.change(|agent| agent.complete_unseen(answer));
    }
}
