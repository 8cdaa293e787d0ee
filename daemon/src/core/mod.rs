//! What every toolset is built on. Nothing here knows any toolset.
//!
//! A [`Toolset`] offers [`Tool`]s to a [`Caller`]. A tool gets a [`Call`], and makes its changes as
//! a [`Write`], which passes through the locks, consent and the journal. It answers with data that
//! has a [`View`](view::View), or with an [`Error`].

pub mod blocking;
pub mod call;
pub mod caller;
pub mod child;
pub mod clock;
pub mod consent;
pub mod deadline;
pub mod error;
pub mod events;
pub mod input;
pub mod journal;
pub mod lifetime;
pub mod locks;
pub mod log;
pub mod notify;
pub mod registry;
pub mod route;
pub mod schema;
pub mod secrets;
pub mod settings;
pub mod status;
pub mod store;
pub mod task;
pub mod tool;
pub mod toolset;
pub mod view;
pub mod wait_limits;
pub mod write;

use std::any::{Any, TypeId};
use std::collections::HashMap;

use parking_lot::Mutex;
use roomd_proto::paths::Paths;

pub use self::call::Call;
pub use self::caller::Caller;
pub use self::error::{Code, Error, Result};
pub use self::tool::{Effect, Tool};
pub use self::toolset::Toolset;
pub use self::write::Write;

/// The daemon's state. It lives as long as the process, so it is passed as `&'static Core`.
pub struct Core {
    pub paths: Paths,
    pub toolsets: &'static [&'static dyn Toolset],
    pub journal: journal::Journal,
    pub locks: locks::KeyedLocks,
    pub writes: write::Writes,
    pub callers: caller::Callers,
    pub lifetime: lifetime::Lifetime,
    pub program: lifetime::Program,
    pub events: events::EventBus,
    pub started_at: clock::Millis,
    shared: Mutex<HashMap<TypeId, &'static (dyn Any + Send + Sync)>>,
}

/// State that a toolset keeps for all of its callers. It is made on first use, so a toolset that
/// nobody has turned on costs nothing.
pub trait Shared: Any + Send + Sync {
    /// Must not call [`Core::shared`].
    fn create(core: &'static Core) -> Self;
}

/// State that does not need the core only has to implement `Default`.
impl<T: Default + Any + Send + Sync> Shared for T {
    fn create(_: &'static Core) -> Self {
        Self::default()
    }
}

impl Core {
    pub fn start(paths: Paths, toolsets: &'static [&'static dyn Toolset]) -> &'static Self {
        #[expect(deprecated, reason = "ring builds with a C compiler alone")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Box::leak(Box::new(Self {
            journal: journal::Journal::open(paths.journal()),
            paths,
            toolsets,
            locks: Default::default(),
            writes: Default::default(),
            callers: Default::default(),
            lifetime: Default::default(),
            program: lifetime::Program::current(),
            events: Default::default(),
            started_at: clock::now(),
            shared: Default::default(),
        }))
    }

    /// The kind of turn that a request of this tool starts, if any.
    pub fn turn_started_by(&self, tool: &str) -> Option<tool::Turn> {
        self.toolsets.iter().find_map(|toolset| toolset.turn_started_by(tool))
    }

    pub fn shared<T: Shared>(&'static self) -> &'static T {
        let mut shared = self.shared.lock();
        let made = shared.entry(TypeId::of::<T>());
        let state = *made.or_insert_with(|| Box::leak(Box::new(T::create(self))));
        state.downcast_ref().expect("state is filed under its own type")
    }
}
