//! Opening, checkpointing, shrinking and deleting the files of a database. All of it blocks.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, ffi};
use rusqlite_migration::{M, Migrations};

use super::fault::Fault;
use super::schema::Schema;

/// 64 MiB, in pages of the default size.
const PAGES_IN_MEMORY: i64 = 16_384;

/// Less free space than this is not worth rewriting a file for.
const MIN_RECLAIMED_BYTES: i64 = 1 << 20;

pub(super) struct Space {
    pub total_bytes: i64,
    pub free_bytes: i64,
}

/// A connection to write with and one to read with. `check` runs before anything is written.
pub(super) fn open(
    path: &Path,
    schema: &Schema,
    check: impl FnOnce(&Connection) -> Result<(), Fault>,
) -> Result<(Connection, Connection), Fault> {
    let mut writer = connect(path, OpenFlags::default())?;
    check_format(&writer, schema)?;
    check(&writer)?;
    writer.execute_batch(schema.pragmas)?;
    writer.execute_batch("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608")?;
    migrate(&mut writer, schema)?;

    let reader = connect(path, OpenFlags::default())?;
    reader.execute_batch(schema.pragmas)?;
    // This first read opens the log, so both connections have the same one.
    check_format(&reader, schema)?;
    Ok((writer, reader))
}

/// Sharing a database takes a -shm file, for which a full disk has no room. A connection that keeps
/// the database to itself needs none.
pub(super) fn open_exclusively_to_read(path: &Path, schema: &Schema) -> Result<Connection, Fault> {
    let db = connect_to_existing(path)?;
    db.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA query_only = ON")?;
    check_format(&db, schema)?;
    Ok(db)
}

pub(super) fn open_in_memory(schema: &Schema) -> Result<Connection, Fault> {
    let mut db = Connection::open_in_memory()?;
    db.set_prepared_statement_cache_capacity(64);
    db.pragma_update(None, "max_page_count", PAGES_IN_MEMORY)?;
    db.execute_batch(schema.pragmas)?;
    migrate(&mut db, schema)?;
    Ok(db)
}

pub(super) fn connect_to_existing(path: &Path) -> rusqlite::Result<Connection> {
    connect(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(path, flags)?;
    // A file that turns out to be corrupt must not be changed, not even by a checkpoint.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // Otherwise SQLite compiles many cached statements again for each new value that is bound.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.busy_timeout(Duration::from_secs(2))?;
    db.set_prepared_statement_cache_capacity(64);
    Ok(db)
}

fn check_format(db: &Connection, schema: &Schema) -> Result<(), Fault> {
    let format: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if format > schema.migrations.len() as i64 { Err(Fault::Newer(format)) } else { Ok(()) }
}

fn migrate(db: &mut Connection, schema: &Schema) -> Result<(), Fault> {
    let steps = schema.migrations.iter().map(|sql| M::up(sql)).collect();
    Ok(Migrations::new(steps).to_latest(db)?)
}

/// Moves all that the write-ahead log holds into the main file.
pub(super) fn checkpoint(db: &Connection) -> rusqlite::Result<()> {
    let was_blocked: bool =
        db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    if was_blocked {
        return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_BUSY), None));
    }
    Ok(())
}

pub(super) fn space(db: &Connection) -> rusqlite::Result<Space> {
    let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let page_bytes = pragma("page_size")?;
    Ok(Space {
        total_bytes: pragma("page_count")? * page_bytes,
        free_bytes: pragma("freelist_count")? * page_bytes,
    })
}

/// Shrinks the file if a quarter of it is free. That rewrites the whole file, and later writes reuse a
/// smaller amount of free space anyway.
pub(super) fn shrink(db: &Connection) -> rusqlite::Result<()> {
    let Space { total_bytes, free_bytes } = space(db)?;
    if free_bytes >= MIN_RECLAIMED_BYTES && free_bytes >= total_bytes / 4 {
        db.execute_batch("VACUUM")?;
        checkpoint(db)?;
    }
    Ok(())
}

/// The last connection to close this way also removes the -wal and -shm files.
pub(super) fn close_cleanly(db: Connection) -> rusqlite::Result<()> {
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    checkpoint(&db)
}

pub(super) fn log_of(path: &Path) -> PathBuf {
    with_suffix(path, "-wal")
}

pub(super) fn delete(path: &Path) {
    for suffix in ["", "-wal", "-shm", "-journal"] {
        let file = with_suffix(path, suffix);
        if let Err(error) = fs::remove_file(&file)
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!(file = %file.display(), %error, "cannot delete");
        }
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
