//! `roomd serve`: claims the socket, serves until told to exit, and starts any successor.

mod allocators;
mod detach;
mod instance;
mod logging;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use backon::{ExponentialBuilder, Retryable};
use futures::future::join_all;
use roomd_proto::environment::Environment;
use roomd_proto::paths::{Paths, STATE_DIR_VARIABLE};
use roomd_proto::sys::BoundSocket;
use roomd_shim::launch::StartLock;
use roomd_shim::service::Service;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use self::instance::Instance;
use crate::core::lifetime::Exit;
use crate::core::task::spawn_task;
use crate::core::{Core, events, notify};
use crate::{api, tools};

/// How long an exit waits for the answers to writes that were sent. The next daemon reconciles the
/// rest.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

/// The most that macOS allows. Its default of 256 would not serve 200 agents.
const DESCRIPTORS: u64 = 10240;

#[derive(clap::Args)]
pub struct Serve {
    /// Go to the background, and close stderr once the socket is bound
    #[arg(long, hide = true)]
    detach: bool,

    /// The second half of --detach
    #[arg(long, hide = true)]
    detached: bool,

    /// Started by systemd or launchd, which also starts any successor
    #[arg(long)]
    managed: bool,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        if self.detach {
            return detach::fork().context("cannot start the daemon");
        }
        allocators::restart_if_unset().context("cannot start the daemon")?;
        // Told where to serve, it starts even while the person's settings file is half edited.
        let paths = match std::env::var_os(STATE_DIR_VARIABLE).map(PathBuf::from) {
            Some(state) if state.is_absolute() => Paths::prepare_at(&state)?,
            _ => Paths::prepare(&Environment::load(None)?)?,
        };
        anyhow::ensure!(
            self.managed || Service::find(&paths).is_none(),
            "a service manager runs the daemon here; run `roomd service uninstall` first"
        );
        let Some((mut instance, listener)) = Instance::claim(&paths)? else {
            anyhow::ensure!(self.detached, "a daemon already serves {}", paths.socket().display());
            return Ok(());
        };
        // systemd, which passes the socket, keeps what goes to stderr. launchd does not.
        let logs_to_file = self.detached || (self.managed && instance.owns_socket());
        let log = logging::start(logs_to_file.then(|| paths.log()))?;
        raise_descriptor_limit();

        // The daemon must have one async thread. Several modules check a value and then act on it
        // with no `await` in between, such as the limit on running threads, and that would be a
        // race on more threads. One thread is also faster, since most of the work is waiting.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.spawn(log.report_left_out_lines());
        let core = Core::start(paths.clone(), tools::ALL);
        let successor = runtime.block_on(self.serve(core, &instance, listener))?;

        // With the start lock held, old shims wait for the successor and cannot start their own.
        let handover = successor.map(|program| (StartLock::take(&paths), program));
        instance.unbind();
        runtime.shutdown_timeout(Duration::from_secs(1));
        drop(instance);
        if let Some((lock, program)) = handover
            && let Err(error) = lock.and_then(|lock| lock.start(&program))
        {
            tracing::error!(%error, "the successor did not start");
        }
        Ok(())
    }

    /// Serves until it is time to go. Returns the program that should take over, if any.
    async fn serve(
        &self,
        core: &'static Core,
        instance: &Instance,
        listener: BoundSocket,
    ) -> anyhow::Result<Option<PathBuf>> {
        for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
            let mut signals = signal(kind)?;
            spawn_task(async move {
                signals.recv().await;
                core.lifetime.ask(Exit::Now);
            });
        }
        spawn_task(api::http::serve(core, listener.into_listener()?));
        instance.watch(core);
        spawn_task(events::publish_stored(core));
        spawn_task(notify::run(core));
        spawn_task(run_maintenance(core));
        if self.detached {
            detach::report_ready()?;
        }
        sd_notify::notify(false, &[NotifyState::Ready])?;
        tracing::info!(version = %roomd_proto::version(), socket = %core.paths.socket().display(), "serving");

        let exit = core.lifetime.closing().await;
        tracing::info!(?exit, "closing");
        if let Err(cause) = sd_notify::notify(false, &[NotifyState::Stopping]) {
            tracing::warn!(%cause, "cannot tell systemd that the daemon is stopping");
        }
        if tokio::time::timeout(DRAIN_TIMEOUT, core.lifetime.drained()).await.is_err() {
            tracing::warn!("exiting before every write that was sent has been answered");
        }
        join_all(core.toolsets.iter().map(|toolset| toolset.stop(core))).await;
        core.journal.store.close().await;
        Ok(match exit {
            Exit::WhenIdle { successor } if !self.managed => successor,
            _ => None,
        })
    }
}

fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = Some(maximum.map_or(DESCRIPTORS, |most| most.min(DESCRIPTORS)));
    if let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::warn!(%cause, "cannot raise the limit on file descriptors");
    }
}

/// Storage faults are logged by the store, and reported to whoever next needs it.
async fn run_maintenance(core: &'static Core) {
    // The fault that ended the last daemon, a full disk say, may take a while to clear.
    let backoff = ExponentialBuilder::new().with_max_times(20);
    let _ = (|| core.journal.close_interrupted()).retry(backoff).await;
    for toolset in core.toolsets {
        spawn_task(toolset.recover(core));
    }
    loop {
        let _ = core.journal.forget_old_text().await;
        tokio::time::sleep(Duration::from_hours(1)).await;
    }
}
