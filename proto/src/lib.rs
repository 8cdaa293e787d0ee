//! What the daemon and its clients must agree on: where files live, how settings are layered, how
//! a connection opens, and the protocol of the `roomd` command.

#[cfg(feature = "control")]
pub mod control;
pub mod environment;
#[cfg(feature = "control")]
pub mod event;
pub mod handshake;
#[cfg(feature = "control")]
pub mod job;
pub mod json;
pub mod limits;
pub mod paths;
pub mod sys;
#[cfg(feature = "control")]
pub mod view;

pub use semver::Version;

/// The release that this program was built from.
pub fn version() -> Version {
    // The label lets `strings` name a binary's release. `black_box` keeps it in the file.
    let labelled = std::hint::black_box(concat!("roomd-release:", env!("CARGO_PKG_VERSION")));
    let number = labelled.rsplit(':').next().unwrap_or_default();
    number.parse().expect("Cargo only accepts semantic versions")
}
