//! Finding the remote that stands for a GitHub repository, and its default branch.

use std::time::Duration;

use url::Url;

use super::command::{Config, Git};
use super::fetch;
use crate::core::Result;

const GITHUB_HOSTS: [&str; 3] = ["github.com", "www.github.com", "ssh.github.com"];
const SSH_TIMEOUT: Duration = Duration::from_secs(5);
const REMOTES_NAMED: usize = 5;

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

    async fn is_on_github(&self, git: &Git) -> bool {
        is_github(&self.host) || (self.over_ssh && is_alias_of_github(git, &self.host).await)
    }
}

/// The name of the remote for `repo`. Of several, `origin` or else the first.
pub async fn find(git: &Git, repo: &str) -> Option<String> {
    let mut candidates = addresses(&git.config);
    candidates.retain(|(_, address)| address.repo.eq_ignore_ascii_case(repo));
    candidates.sort_by_key(|(name, address)| (!is_github(&address.host), *name != "origin"));
    for (name, address) in candidates {
        if address.is_on_github(git).await {
            return Some(name.to_owned());
        }
    }
    None
}

/// The `owner/name` of the clone's main remote on GitHub: the one that `gh repo set-default` chose,
/// or else `origin`, or else the first.
pub async fn main_repo(git: &Git) -> Option<String> {
    let is_chosen = |name| git.config.named("remote", "gh-resolved").any(|it| it == (name, "base"));
    let mut candidates = addresses(&git.config);
    candidates.sort_by_key(|(name, _)| (!is_chosen(*name), *name != "origin"));
    for (_, address) in candidates {
        if address.is_on_github(git).await {
            return Some(address.repo);
        }
    }
    None
}

/// The GitHub remote whose `branch` is at exactly `commit`. GitHub redirects the old name of a
/// repository that was renamed or transferred, so its clones keep working under that name.
pub async fn find_by_commit(git: &Git, branch: &str, commit: &str) -> Option<String> {
    for (name, address) in addresses(&git.config) {
        if !address.is_on_github(git).await {
            continue;
        }
        match fetch::list(git, name).await {
            Ok(heads) if heads.get(branch).is_some_and(|head| head == commit) => {
                return Some(name.to_owned());
            }
            Ok(_) => {}
            Err(error) => tracing::debug!(code = error.code(), "cannot list a remote's branches"),
        }
    }
    None
}

/// A sentence that names the clone's remotes, without any credentials in their URLs.
pub fn describe_all(git: &Git) -> String {
    let describe = |(name, url): (&str, &str)| match Address::parse(url) {
        Some(Address { host, repo, .. }) => format!("{name} is {host}/{repo}"),
        None => format!("{name} is not on a server"),
    };
    let remotes = Vec::from_iter(urls(&git.config).into_iter().take(REMOTES_NAMED).map(describe));
    if remotes.is_empty() {
        return "It has no remote.".to_owned();
    }
    format!("Its remote {}.", remotes.join(", and "))
}

/// Fetches `branch`, and gives its commit. `None` if it is not there.
pub async fn fetch(git: &Git, remote: &str, branch: &str) -> Result<Option<String>> {
    Ok(fetch::branches(git, remote, &[branch]).await?.commit(branch).map(str::to_owned))
}

/// The remote's default branch, as the clone remembers it.
pub async fn default_branch(git: &Git, remote: &str) -> Result<Option<String>> {
    let prefix = format!("refs/remotes/{remote}/");
    let target = git.query(["symbolic-ref", "--quiet", &format!("{prefix}HEAD")]).await?;
    Ok(target.and_then(|target| target.strip_prefix(&prefix).map(str::to_owned)))
}

/// Each remote's name and first URL, which is the only one that git fetches from.
fn urls(config: &Config) -> Vec<(&str, &str)> {
    let mut urls: Vec<(&str, &str)> = Vec::new();
    for (name, url) in config.named("remote", "url") {
        if urls.iter().all(|(seen, _)| *seen != name) {
            urls.push((name, url));
        }
    }
    urls
}

/// Each remote's address as it is written, and as `insteadOf` rewrites it if that differs.
fn addresses(config: &Config) -> Vec<(&str, Address)> {
    let mut found = Vec::new();
    for (name, url) in urls(config) {
        let both = [Address::parse(url), Address::parse(&rewritten(config, url))];
        found.extend(both.into_iter().flatten().map(|address| (name, address)));
    }
    found.dedup();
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
