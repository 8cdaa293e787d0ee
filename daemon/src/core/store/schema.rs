//! What the owner of a store decides about it.

pub struct Schema {
    pub migrations: &'static [&'static str],
    /// Set on every connection, before the migrations.
    pub pragmas: &'static str,
    pub on_corruption: OnCorruption,
}

/// What happens to a file that is corrupt, is from a newer release, or cannot be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnCorruption {
    /// It is left untouched, and the store refuses what it cannot do.
    Refuse,
    /// It is deleted and rebuilt. While the disk cannot be written, it is kept in memory.
    Rebuild,
}
