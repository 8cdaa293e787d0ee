//! The test's handle on the simulator: its lifetime, script, faults and record.

mod account;
mod autopilot;
mod checkout;
mod outages;
mod seed;
mod thread;
mod trace;
mod work;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::runtime::Runtime;

pub use autopilot::Autopilot;
pub use seed::NewThread;
pub use thread::CloudThread;

use super::model::State;
use super::model::hub::Target;
use super::net::Server;
use super::net::faults::{Barrier, Effect, Standing};
use super::net::listener::Port;
use super::{
    Fault, Gate, Harness, Instruction, Request, Route, Starts, Steers, Stop, Turns, Variant,
};

/// A running simulator, which stops when dropped. Threads can share it by reference.
/// Its methods block, so they are for plain tests and not for async ones.
pub struct Cloudroom {
    server: Arc<Server>,
    port: Mutex<Port>,
    runtime: Runtime,
}

/// The server's lifetime.
impl Cloudroom {
    /// Starts a server on a free loopback port, with only the Personal project and no threads.
    pub fn start(variant: Variant) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("cloudroom")
            .enable_all()
            .build()
            .expect("a runtime");
        let handle = runtime.handle().clone();
        let state = Arc::new_cyclic(|state| Mutex::new(State::new(variant, state.clone(), handle)));
        let server = Arc::new(Server::new(variant, state));
        let cloudroom = Cloudroom { server, port: Mutex::new(Port::reserve()), runtime };
        cloudroom.up();
        cloudroom
    }

    pub fn variant(&self) -> Variant {
        self.server.variant
    }

    /// `http://127.0.0.1:<port>`
    pub fn url(&self) -> String {
        format!("http://{}", self.port.lock().address)
    }

    /// Closes every connection, refuses new ones and voids all tokens. Remote turns go on.
    pub fn down(&self) {
        self.runtime.block_on(self.port.lock().close());
        self.server.callers.lock().forget();
        self.drop_sockets();
    }

    /// Serves again, on the same port and with the same threads.
    pub fn up(&self) {
        let mut port = self.port.lock();
        if !port.is_open() {
            self.state().change_all(
                |thread| !thread.queue.is_empty(),
                |agent| agent.withdraw_turn_requests(),
            );
            self.runtime.block_on(port.open(self.server.router()));
        }
    }

    pub fn restart(&self) {
        self.down();
        self.up();
    }

    /// Voids all tokens and leaves connections open, as when a token expires.
    pub fn expire_tokens(&self) {
        self.server.callers.lock().forget();
    }

    /// The tokens that are valid now.
    pub fn tokens(&self) -> Vec<String> {
        self.server.callers.lock().tokens()
    }

    /// Where callers have to put their proofs.
    pub fn proof_directory(&self) -> PathBuf {
        self.server.callers.lock().directory()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.server.state.lock()
    }
}

/// How remote agents behave.
impl Cloudroom {
    /// Applies to turns that begin from now on, unless their thread has a choice of its own.
    pub fn set_turns(&self, turns: Turns) {
        self.state().host.script.turns = turns;
    }

    /// Applies to new threads, to retried starts, and at once to starts that were held.
    pub fn set_starts(&self, starts: Starts) {
        let mut state = self.state();
        state.host.script.starts = starts;
        state.change_all(|thread| !thread.queue.is_empty(), |_| {});
    }

    pub fn set_steers(&self, steers: Steers) {
        self.state().host.script.steers = steers;
    }

    /// Limits a provider to these models, each with its reasoning levels.
    pub fn set_models(&self, provider: &str, models: &[(&str, &[&str])]) {
        let own = |(model, levels): &(&str, &[&str])| {
            (model.to_string(), levels.iter().map(|level| level.to_string()).collect())
        };
        self.edit_catalog(|catalog| {
            let harness = catalog.iter_mut().find(|harness| harness.provider == provider);
            harness.expect("a known provider").models = Some(models.iter().map(own).collect());
        });
    }

    /// By default every known provider takes any model, and can steer.
    pub fn edit_catalog(&self, edit: impl FnOnce(&mut Vec<Harness>)) {
        edit(&mut self.state().host.catalog);
    }
}

/// Faults.
impl Cloudroom {
    /// Makes one request go wrong. Several on one route meet its next requests in order.
    pub fn inject(&self, route: Route, fault: Fault) {
        self.server.faults.lock().once.push((route, Effect::Fault(fault)));
    }

    /// Makes every request on a route go wrong, until [`Self::clear_faults`].
    pub fn inject_always(&self, route: Route, fault: Fault) {
        self.inject_randomly(&[route], fault, 1.0, 0);
    }

    /// Makes a share of the requests on some routes go wrong, until [`Self::clear_faults`].
    pub fn inject_randomly(&self, routes: &[Route], fault: Fault, probability: f64, seed: u64) {
        let (routes, rng) = (routes.to_vec(), fastrand::Rng::with_seed(seed));
        self.server.faults.lock().standing.push(Standing { routes, fault, probability, rng });
    }

    /// Holds the route's next request before it is handled. On release it is handled, even if
    /// its client has left.
    pub fn hold_request(&self, route: Route) -> Gate {
        let (barrier, gate) = Barrier::new();
        self.server.faults.lock().once.push((route, Effect::HoldRequest(barrier)));
        gate
    }

    /// Handles the route's next request and holds the answer.
    pub fn hold_reply(&self, route: Route) -> Gate {
        let (barrier, gate) = Barrier::new();
        self.server.faults.lock().once.push((route, Effect::HoldReply(barrier)));
        gate
    }

    pub fn clear_faults(&self) {
        *self.server.faults.lock() = Default::default();
    }

    /// Cuts every WebSocket without a close frame.
    pub fn drop_sockets(&self) {
        self.state().host.hub.drop_all();
    }

    /// Leaves the open WebSockets open, but they get no more change notices or pongs. New ones work.
    pub fn freeze_sockets(&self) {
        self.state().host.hub.freeze_all();
    }

    /// Sends a frame to every WebSocket, subscribed or not, such as a `plugin-signal`.
    pub fn broadcast(&self, frame: &Value) {
        self.state().host.hub.live().for_each(|socket| socket.send(frame));
    }
}

/// What really happened.
impl Cloudroom {
    /// Every instruction that was accepted, in that order.
    pub fn instructions(&self) -> Vec<Instruction> {
        let state = self.state();
        let messages = state.threads.iter().flat_map(|thread| &thread.messages);
        let mut instructions: Vec<_> = messages.map(|message| message.truth.clone()).collect();
        instructions.sort_by_key(|instruction| instruction.order);
        instructions
    }

    /// How many times exactly this text reached a remote agent.
    pub fn times_ran(&self, text: &str) -> usize {
        let state = self.state();
        let messages = state.threads.iter().flat_map(|thread| &thread.messages);
        messages.filter(|message| message.truth.text == text && message.truth.ran()).count()
    }

    pub fn stops(&self) -> Vec<Stop> {
        self.state().host.record.stops.clone()
    }

    /// The repository of each registration that was handled.
    pub fn registrations(&self) -> Vec<String> {
        self.state().host.record.registrations.clone()
    }

    /// Every request since the last [`Self::forget_requests`], refused ones included.
    pub fn requests(&self) -> Vec<Request> {
        self.state().host.record.requests.clone()
    }

    /// The requests on one route that passed the guards.
    pub fn requests_to(&self, route: Route) -> Vec<Request> {
        let wanted = |request: &&Request| request.route == route && request.admitted;
        self.state().host.record.requests.iter().filter(wanted).cloned().collect()
    }

    /// How many requests on one route passed the guards.
    pub fn count(&self, route: Route) -> usize {
        self.state().host.record.counts.get(&route).copied().unwrap_or(0)
    }

    pub fn count_writes(&self) -> usize {
        Route::WRITES.into_iter().map(|route| self.count(route)).sum()
    }

    pub fn count_all(&self) -> usize {
        self.state().host.record.counts.values().sum()
    }

    /// Empties the request log and zeroes the counts.
    pub fn forget_requests(&self) {
        let record = &mut self.state().host.record;
        record.requests.clear();
        record.counts.clear();
    }

    /// From now on requests are counted but not logged. For benchmarks and soaks.
    pub fn stop_logging_requests(&self) {
        self.state().host.record.counts_only = true;
    }

    /// How many WebSockets are open and not frozen.
    pub fn socket_count(&self) -> usize {
        self.state().host.hub.live().count()
    }

    /// How many of those have a `thread-detail` subscription to this thread.
    pub fn watcher_count(&self, thread_id: &str) -> usize {
        let target = Target::ThreadDetail { thread_id: thread_id.to_owned() };
        self.state().host.hub.live().filter(|socket| socket.targets.contains(&target)).count()
    }
}
