//! Reading and identifying git's objects, many at a time.

use std::collections::HashMap;

use sha2::Digest;

use super::GitCode;
use super::command::Git;
use crate::core::{Error, Result};

/// Whether `id`, which may be shortened, is that of a blob with this content.
pub fn is_blob_id_of(id: &str, content: &[u8]) -> bool {
    fn hash<Algorithm: Digest>(content: &[u8]) -> String {
        let header = Algorithm::new_with_prefix(format!("blob {}\0", content.len()));
        hex::encode(header.chain_update(content).finalize())
    }
    hash::<sha1::Sha1>(content).starts_with(id) || hash::<sha2::Sha256>(content).starts_with(id)
}

/// The content of each blob, by its full id.
pub async fn read_blobs(git: &Git, ids: &[String]) -> Result<HashMap<String, Vec<u8>>> {
    let mut blobs = HashMap::new();
    if ids.is_empty() {
        return Ok(blobs);
    }
    let list = ids.join("\n") + "\n";
    let output = git.run_with(["cat-file", "--batch=%(objectsize)"], |git| git.input(list)).await?;
    let mut rest = output.as_slice();
    for id in ids {
        let missing = || Error::new(GitCode::GitFailed, format!("The clone lacks the blob {id}."));
        let (content, after) = split_record(rest).ok_or_else(missing)?;
        blobs.insert(id.clone(), content.to_vec());
        rest = after;
    }
    Ok(blobs)
}

/// Takes `<size>\n<content>\n` from the start.
fn split_record(records: &[u8]) -> Option<(&[u8], &[u8])> {
    let line_end = records.iter().position(|byte| *byte == b'\n')?;
    let size = str::from_utf8(&records[..line_end]).ok()?.parse().ok()?;
    let (content, rest) = records[line_end + 1..].split_at_checked(size)?;
    Some((content, rest.get(1..)?))
}

/// Those of the commits that the clone has, less any that is an ancestor of another.
pub async fn newest_known(git: &Git, commits: &[&str]) -> Result<Vec<String>> {
    // Without `--missing`, a partial clone would ask its remote for each one that it lacks.
    let filter = ["rev-list", "--missing=allow-any", "--ignore-missing", "--no-walk=unsorted"];
    let known = git.text([&filter[..], commits, &["--"]].concat()).await?;
    let known: Vec<&str> = known.lines().collect();
    if known.len() < 2 {
        return Ok(known.into_iter().map(str::to_owned).collect());
    }
    let newest = git.text([&["merge-base", "--independent"], &known[..]].concat()).await?;
    Ok(newest.lines().map(str::to_owned).collect())
}

/// The lines added to and deleted from each file that differs. A binary file has none of either.
pub async fn line_counts(git: &Git, from: &str, to: &str) -> Result<HashMap<String, (u64, u64)>> {
    let listing = git.diff_tree("--numstat", from, to).await?;
    let counts = |record: &str| {
        let (added, rest) = record.split_once('\t')?;
        let (deleted, path) = rest.split_once('\t')?;
        Some((path.to_owned(), (added.parse().unwrap_or(0), deleted.parse().unwrap_or(0))))
    };
    Ok(listing.split_terminator('\0').filter_map(counts).collect())
}
