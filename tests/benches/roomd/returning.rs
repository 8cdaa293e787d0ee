//! Getting work back and tidying up, each on a small and a large input. Every figure is one run, and
//! includes the git that the simulator runs for the sandbox.

use roomd_tests::cloudroom::{CloudThread, Route};
use roomd_tests::git::{REPO, Repository};
use roomd_tests::{Agent, Cloud, Run, programs};
use serde_json::json;

use crate::checkout::{entries, files};
use crate::inputs::Inputs;
use crate::measure::{millis, row, table, timed};

struct Scene {
    cloud: Cloud,
    repo: Repository,
    project: String,
    agent: Agent,
}

pub fn run() {
    let mut inputs = Inputs::new();
    table(&["Measure", "Figure", "Target"]);
    for jobs in [3, 30] {
        Scene::new(&mut inputs).group(jobs);
    }
    let mut scene = Scene::new(&mut inputs);
    for count in [20, 500] {
        let thread = scene.cloud.cloudroom.add_thread(&scene.project);
        thread.checkout().apply(&entries(&files(count, &mut inputs)));
        thread.checkout().commit("Work");
        scene.diff(&thread, count);
    }
    for bytes in [1 << 10, 10 << 20] {
        scene.file(bytes, &mut inputs);
    }
}

/// Also says how many requests Cloudroom got meanwhile.
fn measure<T>(cloud: &Cloud, label: &str, work: impl FnOnce() -> T) -> T {
    let before = cloud.cloudroom.requests().len();
    let (took, result) = timed(work);
    let requests = cloud.cloudroom.requests().len() - before;
    row(label, format!("{:.0}, with {requests} requests", millis(took)), "");
    result
}

impl Scene {
    fn new(inputs: &mut Inputs) -> Self {
        let cloud = Cloud::new();
        cloud.world.set("CLOUDROOM_GITHUB_REPO", REPO);
        let repo = Repository::new(&cloud.world, &entries(&files(20, inputs)));
        cloud.cloudroom.add_origin(REPO, &repo.remote);
        let project = cloud.cloudroom.add_project(REPO);
        let agent = cloud.world.launch().directory(&repo.clone);
        let agent = agent.env("ROOMD_TOOLSETS", "threads,follow,batch,files").start();
        Self { cloud, repo, project, agent }
    }

    fn roomd(&self, label: &str, arguments: &[&str]) -> String {
        let mut roomd = self.cloud.world.command(programs::roomd());
        roomd.current_dir(&self.repo.clone).args(arguments);
        measure(&self.cloud, label, || Run::of(&mut roomd).ok())
    }

    fn group(&mut self, count: usize) {
        self.cloud.cloudroom.set_work(|sandbox, prompt| {
            sandbox.write("result", prompt);
            sandbox.commit("Work");
            sandbox.push();
        });
        let job =
            |number| json!({"name": format!("job{number}"), "prompt": format!("Do {number}")});
        let jobs = Vec::from_iter((0..count).map(job));
        let batch = self.agent.call("thread_batch", json!({ "jobs": jobs })).ok();
        let group = batch["group"].as_str().expect("a group");
        self.agent.call("thread_wait", json!({ "ids": [group] })).ok();

        self.roomd(&format!("`roomd checkout` of a group of {count}"), &["checkout", group]);
        assert_eq!(self.repo.git(&["worktree", "list"]).lines().count(), count + 1);
        self.roomd(&format!("`roomd archive` of those {count}"), &["archive", group, "--yes"]);
        assert_eq!(self.cloud.cloudroom.count(Route::Archive), count);
        self.roomd(&format!("`roomd clean` of those {count}"), &["clean", "--yes"]);
        assert_eq!(self.repo.git(&["worktree", "list"]).lines().count(), 1);
    }

    fn diff(&mut self, thread: &CloudThread, count: usize) {
        let label = format!("`roomd diff --patch` of {count} files");
        let whole = self.roomd(&label, &["diff", &thread.id, "--patch"]);

        let patches_before = self.cloud.cloudroom.count(Route::DiffPatch);
        let (mut arguments, mut pages) = (json!({ "thread_id": thread.id }), Vec::new());
        measure(&self.cloud, "Paging through the same with `thread_diff`", || {
            loop {
                let mut page = self.agent.call("thread_diff", arguments.clone()).ok();
                pages.push(page["patch"].as_str().expect("a patch").to_owned());
                arguments["offset"] = page["next_offset"].take();
                if arguments["offset"].is_null() {
                    break;
                }
            }
        });
        assert!(pages.concat() == whole, "the pages differ from the whole patch");
        let patches = self.cloud.cloudroom.count(Route::DiffPatch) - patches_before;
        let target = format!("{} for patches", count.div_ceil(20));
        row(
            "Its pages, and its requests for patches",
            format!("{}; {patches}", pages.len()),
            &target,
        );
    }

    fn file(&mut self, bytes: usize, inputs: &mut Inputs) {
        let thread = self.cloud.cloudroom.add_thread(&self.project);
        let mut content = vec![0; bytes];
        inputs.0.fill(&mut content);
        thread.checkout().write("output.bin", content);
        let arguments = json!({"thread_id": thread.id, "path": "output.bin"});
        let label = format!("`thread_file` of {} KiB", bytes >> 10);
        let saved = measure(&self.cloud, &label, || self.agent.call("thread_file", arguments).ok());
        assert_eq!(saved["size_bytes"], bytes);
    }
}
