//! `cargo demo`: a tour of the real shim and daemon against the Cloudroom simulator.
//!
//! It plays a coding agent on one side and the remote agents on the other. Every value that it
//! prints comes from a reply or from the simulator's own record, and a wrong one ends the tour.

use anyhow::{Context, Result, ensure};
use roomd_tests::cloudroom::{CloudThread, Cloudroom, Fate, Fault, Route, Turns};
use roomd_tests::{Agent, Cloud, World, eventually, eventually_some, new_request_id, programs};
use serde_json::{Value, json};

struct Tour<'a> {
    agent: Agent,
    cloudroom: &'a Cloudroom,
    world: &'a World,
    step: u32,
}

fn main() -> Result<()> {
    println!("Building roomd and room-mcp...");
    programs::roomd();
    println!("They are the real programs, in a throwaway home folder. Cloudroom is simulated.");

    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    let agent = cloud.agent();
    let mut tour = Tour { agent, cloudroom: &cloud.cloudroom, world: &cloud.world, step: 0 };

    let thread = tour.spawn_tell_get_stop()?;
    tour.parallel_jobs()?;
    tour.lost_reply(&thread)?;
    let request = tour.killed_daemon(&thread)?;
    tour.proved_answer(&thread, &request)?;
    tour.list()?;
    tour.unattended_chain()?;
    println!("\nEvery result was as expected.");
    Ok(())
}

impl Tour<'_> {
    fn spawn_tell_get_stop(&mut self) -> Result<CloudThread> {
        self.heading("Start a thread, queue a follow-up, read it and stop it");
        let (thread, _) = self.spawn("Fix the flaky login test")?;

        let told = self.tell(&json!({"thread_id": thread.id, "prompt": "Also rename it"}));
        expect(&told, json!({"delivery/delivery": "queued", "completion_verified": false}))?;

        let reported = "The test races with the session cache.";
        thread.say(reported);
        let got = self.call("thread_get", &thread.id, json!({"thread_id": thread.id}));
        expect(&got, json!({"queued_message_count": 1, "latest_available_output/text": reported}))?;

        let stop = json!({"thread_id": thread.id, "clear_queue": true});
        let stopped = self.call("thread_stop", &format!("{} clear_queue", thread.id), stop);
        expect(&stopped, json!({"queued_messages_cancelled": 1, "queued_messages_kept": 0}))?;

        let fates: Vec<Fate> = thread.instructions().iter().map(|sent| sent.fate).collect();
        simulator(&format!("the two instructions ended as {fates:?}"));
        ensure!(fates == [Fate::Interrupted, Fate::Cancelled], "the stop missed one");
        Ok(thread)
    }

    fn parallel_jobs(&mut self) -> Result<()> {
        self.heading("Hand off three jobs, and follow them with one call");
        let (docs, first) = self.spawn("Document the retry policy")?;
        let (upgrade, second) = self.spawn("Upgrade the HTTP client")?;
        let (profile, third) = self.spawn("Profile the importer")?;

        say("thread_wait", "on the three request ids");
        let wait = self.agent.start("thread_wait", json!({"ids": [first, second, third]}));
        let progress = self.agent.progress(wait);
        expect(
            &json!({"progress": progress["message"]}),
            json!({"progress": "3 of 3 still under way"}),
        )?;

        let answers = ["Wrote docs/retries.md.", "Most of the time goes to parsing dates."];
        profile.complete(answers[1]);
        upgrade.fail("The sandbox ran out of disk.");
        docs.complete(answers[0]);

        let reply = self.agent.finish(wait);
        quote(&reply.text());
        let outcomes = json!({
            "timed_out": false,
            "results/0/completion_verified": true,
            "results/0/answer/text": answers[0],
            "results/1/state": "failed",
            "results/2/completion_verified": true,
            "results/2/answer/text": answers[1],
        });
        check(&reply.ok(), &outcomes)
    }

    fn lost_reply(&mut self, thread: &CloudThread) -> Result<()> {
        self.heading("Lose Cloudroom's reply to a tell, and retry it without an id");
        let prompt = "Clear the cache between tests";
        let tell = json!({"thread_id": thread.id, "prompt": prompt});
        self.cloudroom.inject(Route::Send, Fault::DropReply);

        let lost = self.tell(&tell);
        expect(&lost, json!({"error/outcome_unknown": true}))?;
        let retried = self.tell(&tell);
        expect(&retried, json!({"replayed": true, "request_id": lost["error"]["request_id"]}))?;

        thread.complete("The cache is cleared now.");
        self.ran_once(prompt)
    }

    /// Returns the id of the tell, whose turn is left running.
    fn killed_daemon(&mut self, thread: &CloudThread) -> Result<Value> {
        self.heading("Kill the daemon while a tell is in flight");
        let prompt = "Run the test 100 times";
        let held_reply = self.cloudroom.hold_reply(Route::Send);
        say("thread_tell", &format!("{prompt:?}"));
        let tell =
            self.agent.start("thread_tell", json!({"thread_id": thread.id, "prompt": prompt}));
        held_reply.wait_for_request();

        let killed = self.world.daemon_pid().context("no daemon is running")?;
        self.world.kill_daemon();
        let told = self.agent.finish(tell).ok();
        let successor = self.world.daemon_pid().context("no daemon took over")?;
        println!("       SIGKILL to daemon {killed}; the same call is answered by {successor}");
        expect(&told, json!({"replayed": true}))?;
        self.ran_once(prompt)?;
        Ok(told["request_id"].clone())
    }

    fn proved_answer(&mut self, thread: &CloudThread, request: &Value) -> Result<()> {
        self.heading("Get that tell's own answer, though a later turn has spoken since");
        let (answer, later) = ("100 of 100 passed.", "It is called signs_in now.");
        thread.complete(answer);
        thread.send("A question typed in the Cloudroom app");
        thread.complete(later);

        let got = self.call("thread_get", &thread.id, json!({"thread_id": thread.id}));
        expect(&got, json!({"latest_available_output/text": later}))?;
        let waited =
            self.call("thread_wait", "on the tell's request id", json!({"ids": [request]}));
        expect(&waited["results"][0], json!({"completion_verified": true, "answer/text": answer}))
    }

    fn list(&mut self) -> Result<()> {
        self.heading("Find the work again from a new agent, which knows no id");
        self.agent = self.world.agent();
        say("thread_list", "");
        let reply = self.agent.call("thread_list", json!({}));
        quote(&reply.text());
        let listed = reply.ok();
        let threads = listed["threads"].as_array().into_iter().flatten();
        let mut states: Vec<_> = threads.filter_map(|thread| thread["state"].as_str()).collect();
        states.sort();
        ensure!(states == ["completed", "completed", "completed", "failed"], "wrong: {listed:#}");

        let query = "parsing dates";
        let found = self.call("thread_list", &format!("{query:?}"), json!({"query": query}));
        ensure!(found["threads"][1].is_null(), "the search found too much: {found:#}");
        expect(&found["threads"][0], json!({"title": "Profile the importer", "state": "completed"}))
    }

    fn unattended_chain(&mut self) -> Result<()> {
        self.heading("Hand over a chain and quit: the daemon finishes it alone");
        let steps = [
            ("Add a rate limit to the login route", "Added a limit of 5 tries a minute."),
            ("Review the change", "The counter is never reset."),
            ("Fix what the review found", "The counter now resets each minute."),
        ];
        let jobs = json!([
            {"name": "write", "prompt": steps[0].0},
            {"name": "review", "fork": "write", "prompt": steps[1].0},
            {"name": "fix", "tell": "write", "after": ["review"], "prompt": steps[2].0},
        ]);
        let batch = json!({"label": "rate-limit", "jobs": jobs});
        let started = self.call("thread_batch", "write, then review, then fix", batch);
        expect(&started, json!({"jobs/1/state": "queued", "jobs/2/state": "queued"}))?;

        self.agent.close_input();
        self.agent.exit_status();
        eventually("the agent has gone", || self.world.get("/v1/status").json()["clients"] == 0);
        println!("   The agent has quit, and the daemon has no client left.");

        let mut last_prompt = String::new();
        for (prompt, answer) in steps {
            let sent = eventually_some("the daemon starts the next step", || {
                self.cloudroom.instructions().into_iter().find(|sent| sent.text.starts_with(prompt))
            });
            simulator(&format!("{prompt:?} reached {}", sent.thread_id));
            self.cloudroom.thread(&sent.thread_id).complete(answer);
            last_prompt = sent.text;
        }
        simulator("the whole prompt of the last step was");
        quote(&last_prompt);
        ensure!(last_prompt.contains(steps[1].1), "the review did not reach the fix");
        self.ran_once(&last_prompt)?;

        self.agent = self.world.agent();
        say("thread_wait", "on the group, from a new agent");
        let reply = self.agent.call("thread_wait", json!({"ids": [started["group"]]}));
        quote(&reply.text());
        check(&reply.ok(), &json!({"counts/completed": 3, "results/2/answer/text": steps[2].1}))
    }
}

/// Acting as the agent.
impl Tour<'_> {
    fn heading(&mut self, title: &str) {
        self.step += 1;
        println!("\n{}. {title}", self.step);
    }

    /// The structured result, or error. `gist` is what is printed of the arguments.
    fn call(&mut self, tool: &str, gist: &str, arguments: Value) -> Value {
        say(tool, gist);
        self.agent.call(tool, arguments).result()["structuredContent"].clone()
    }

    /// The new thread, and the id of the request.
    fn spawn(&mut self, job: &str) -> Result<(CloudThread, String)> {
        let request = new_request_id();
        let arguments = json!({"request_id": request, "prompt": job, "title": job});
        let spawned = self.call("thread_spawn", &format!("{job:?}"), arguments);
        let thread = self.cloudroom.threads().pop().context("no thread was made")?;
        expect(&spawned, json!({"thread_id": thread.id}))?;
        Ok((thread, request))
    }

    fn tell(&mut self, arguments: &Value) -> Value {
        self.call("thread_tell", &arguments["prompt"].to_string(), arguments.clone())
    }

    fn ran_once(&self, prompt: &str) -> Result<()> {
        let times = self.cloudroom.times_ran(prompt);
        simulator(&format!("times that it reached the remote agent: {times}"));
        ensure!(times == 1, "it must run exactly once");
        Ok(())
    }
}

fn say(tool: &str, gist: &str) {
    println!("{}", format!("   > {tool} {gist}").trim_end());
}

fn simulator(fact: &str) {
    println!("   The simulator's record: {fact}");
}

/// Prints a view as the agent's model would get it.
fn quote(markdown: &str) {
    for line in markdown.lines().filter(|line| !line.is_empty()) {
        println!("       {line}");
    }
}

/// Like [`check`], but first prints what was found.
fn expect(result: &Value, expected: Value) -> Result<()> {
    let found: Vec<String> = fields(&expected)
        .map(|(path, _)| format!("{}: {}", path.replace('/', "."), at(result, path)))
        .collect();
    println!("       {}", found.join(", "));
    check(result, &expected)
}

/// `expected` maps paths such as `results/0/state` to their values.
fn check(result: &Value, expected: &Value) -> Result<()> {
    for (path, value) in fields(expected) {
        ensure!(!value.is_null() && at(result, path) == value, "{path} is not {value}: {result:#}");
    }
    Ok(())
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn at<'a>(result: &'a Value, path: &str) -> &'a Value {
    result.pointer(&format!("/{path}")).unwrap_or(&Value::Null)
}
