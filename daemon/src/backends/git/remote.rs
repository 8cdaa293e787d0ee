//! Finding the remote that stands for a GitHub repository, and fetching one branch from it.

use std::time::Duration;

use url::Url;

use super::command::{self, Config, Git};
use crate::core::Result;

const GITHUB_HOSTS: [&str; 3] = ["github.com", "www.github.com", "ssh.github.com"];
const SSH_TIMEOUT: Duration = Duration::from_secs(5);

/// What a remote's URL says, in any of the spellings that git takes.
#[derive(Debug, PartialEq)]
struct Address {
    host: String,
    /// `owner/name`
    repo: String,
    over_ssh: bool,
}

impl Address {
    fn parse(url: &str) -> Option<Self> {
        let (host, path, over_ssh) = if url.contains("://") {
            let url = Url::parse(url).ok()?;
            (url.host_str()?.to_owned(), url.path().to_owned(), url.scheme().contains("ssh"))
        } else {
            let (login, path) = url.split_once(':').filter(|(login, _)| !login.contains('/'))?;
            (login.rsplit('@').next()?.to_owned(), path.to_owned(), true)
        };
        let path = path.trim_matches('/');
        Some(Self { host, repo: path.strip_suffix(".git").unwrap_or(path).to_owned(), over_ssh })
    }
}

/// The name of the remote for `repo`. Of several, `origin` or else the first.
pub async fn find(git: &Git, repo: &str) -> Option<String> {
    let mut candidates = candidates(&git.config, repo);
    candidates.sort_by_key(|(name, address)| (!is_github(&address.host), *name != "origin"));
    for (name, Address { host, over_ssh, .. }) in candidates {
        if is_github(&host) || (over_ssh && is_alias_of_github(git, &host).await) {
            return Some(name.to_owned());
        }
    }
    None
}

/// Fetches `branch` into its remote-tracking ref, and gives its commit. `None` if it is not there.
pub async fn fetch(git: &Git, remote: &str, branch: &str) -> Result<Option<String>> {
    let tracking = format!("refs/remotes/{remote}/{branch}");
    let refspec = format!("+refs/heads/{branch}:{tracking}");
    // Without `--refmap=`, the remote's own refspecs could move a local branch as well.
    let only_this = ["--refmap=", "--no-tags", "--no-prune", "--no-write-fetch-head"];
    let args = [&["fetch", "--quiet"], &only_this[..], &["--", remote, &refspec]].concat();
    let output = git.output(args).await?;
    if output.status.success() {
        git.commit(&tracking).await
    } else if output.stderr.contains("couldn't find remote ref") {
        Ok(None)
    } else {
        Err(command::failure(&output))
    }
}

/// The remote's default branch, as the clone remembers it.
pub async fn default_branch(git: &Git, remote: &str) -> Result<Option<String>> {
    let prefix = format!("refs/remotes/{remote}/");
    let target = git.query(["symbolic-ref", "--quiet", &format!("{prefix}HEAD")]).await?;
    Ok(target.and_then(|target| target.strip_prefix(&prefix).map(str::to_owned)))
}

/// The remotes whose path is `repo`, as they are written or as `insteadOf` rewrites them.
fn candidates<'a>(config: &'a Config, repo: &str) -> Vec<(&'a str, Address)> {
    let (mut found, mut seen) = (Vec::new(), Vec::new());
    for (name, url) in config.named("remote", "url") {
        // Git fetches from a remote's first URL only.
        if seen.contains(&name) {
            continue;
        }
        seen.push(name);
        let addresses = [Address::parse(url), Address::parse(&rewritten(config, url))];
        let addresses = addresses.into_iter().flatten();
        let matching = addresses.filter(|address| address.repo.eq_ignore_ascii_case(repo));
        found.extend(matching.map(|address| (name, address)));
    }
    found
}

fn rewritten(config: &Config, url: &str) -> String {
    let rules = config.named("url", "insteadof");
    let rewrites = rules.filter_map(|(base, prefix)| Some((base, url.strip_prefix(prefix)?)));
    let (base, rest) = rewrites.min_by_key(|(_, rest)| rest.len()).unwrap_or(("", url));
    format!("{base}{rest}")
}

fn is_github(host: &str) -> bool {
    GITHUB_HOSTS.iter().any(|known| known.eq_ignore_ascii_case(host))
}

/// People with two GitHub accounts give the host another name in their ssh configuration.
/// `ssh -G` prints that configuration and connects to nothing.
async fn is_alias_of_github(git: &Git, host: &str) -> bool {
    let output = match git.program("ssh").args(["-G", "--", host]).run(SSH_TIMEOUT).await {
        Ok(output) => output,
        Err(error) => {
            tracing::warn!(%error, "cannot ask ssh whether a remote's host is GitHub");
            return false;
        }
    };
    let settings = String::from_utf8_lossy(&output.stdout);
    settings.lines().filter_map(|line| line.strip_prefix("hostname ")).any(is_github)
}
