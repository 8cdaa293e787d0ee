//! Desktop notifications. Events that come close together make one notice.

mod notice;
mod notifier;

use std::time::Duration;

use parking_lot::Mutex;
use roomd_proto::environment::Environment;
use roomd_proto::event::Event;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, timeout_at};

use self::notice::Notice;
use self::notifier::{BUS_VARIABLE, Notifier};
use super::settings::SettingsFile;
use crate::core::Core;
use crate::core::lifetime::Work;
use crate::core::task::spawn_task;

/// A burst ends when no event has come for this long, or when it has lasted [`LONGEST_BURST`].
const BURST_GAP: Duration = Duration::from_secs(1);
const LONGEST_BURST: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Desktop {
    /// The session bus of the last caller that had one. A daemon inherits no environment.
    callers_bus: Mutex<Option<String>>,
    /// Set while the latest notice is one that could not be shown.
    last_failure: Mutex<Option<String>>,
}

/// Remembers how to reach the desktop on which a caller runs.
pub fn note_session(core: &'static Core, environment: &Environment) {
    // Other kinds of address name a host to connect to, or a program to run.
    let is_local = |address: &&str| address.starts_with("unix:") && !address.contains(';');
    if let Some(address) = environment.get(BUS_VARIABLE).filter(is_local) {
        *core.shared::<Desktop>().callers_bus.lock() = Some(address.to_owned());
    }
}

/// Returns where to send the events.
pub(super) fn start(core: &'static Core) -> UnboundedSender<Event> {
    let (sender, mut events) = mpsc::unbounded_channel();
    spawn_task(async move {
        while let Some(first) = events.recv().await {
            // The journal no longer has these events as due, so an exit waits for their notice.
            let _busy = core.lifetime.busy(Work::Write).await;
            let mut burst = vec![first];
            tokio::select! {
                biased;
                () = gather(&mut burst, &mut events) => {}
                _ = core.lifetime.closing() => {}
            }
            if let Err(error) = core.shared::<Desktop>().show(burst).await {
                tracing::warn!(%error, "a desktop notification was not shown");
            }
        }
    });
    sender
}

async fn gather(burst: &mut Vec<Event>, events: &mut UnboundedReceiver<Event>) {
    let latest_end = Instant::now() + LONGEST_BURST;
    let end = || latest_end.min(Instant::now() + BURST_GAP);
    while let Ok(Some(event)) = timeout_at(end(), events.recv()).await {
        burst.push(event);
    }
}

impl Desktop {
    /// `None` on a machine without a desktop.
    pub(super) async fn notifier(&self, file: &SettingsFile) -> Option<Notifier> {
        let callers_bus = self.callers_bus.lock().clone();
        Notifier::find(file, callers_bus).await
    }

    pub(super) fn last_failure(&self) -> Option<String> {
        self.last_failure.lock().clone()
    }

    async fn show(&self, mut burst: Vec<Event>) -> anyhow::Result<()> {
        let file = SettingsFile::read().await?;
        let wanted = file.notified_events()?;
        burst.retain(|event| wanted.iter().any(|name| name == event.name()));
        let Some(notice) = Notice::of(&burst) else { return Ok(()) };
        let Some(notifier) = self.notifier(&file).await else { return Ok(()) };
        let outcome = notifier.show(&notice, &file).await;
        *self.last_failure.lock() = outcome.as_ref().err().map(ToString::to_string);
        outcome
    }
}
