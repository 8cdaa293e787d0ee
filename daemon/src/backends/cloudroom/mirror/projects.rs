//! Which repository each project stands for. The allowlist is judged by this, so any change to any
//! project voids all of it.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::stalled;

use crate::backends::cloudroom::model::Project;
use crate::backends::cloudroom::names::{GithubRepo, ProjectId};
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::{Server, is_outage};
use crate::core::{Error, Result};

pub type Repos = HashMap<ProjectId, Option<GithubRepo>>;

#[derive(Default)]
pub struct Projects {
    known: Mutex<Known>,
    /// Held while a reader asks, so that those behind it need not.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    invalidated_at: Option<Instant>,
    /// With when each reading began.
    repos: HashMap<ProjectId, (Instant, Option<GithubRepo>)>,
    listed_at: Option<Instant>,
}

impl Projects {
    pub(super) fn invalidate(&self) {
        self.known.lock().invalidated_at = Some(Instant::now());
    }
}

impl Server {
    /// Asks Cloudroom. `None` for Personal, and for a project that is not on GitHub.
    pub async fn read_repo(
        &self,
        transport: &dyn Transport,
        id: &ProjectId,
    ) -> Result<Option<GithubRepo>> {
        if id.is_personal() {
            return Ok(None);
        }
        let began = Instant::now();
        let project = transport.project(id).await?;
        if project.id != *id {
            return Err(transport.invalid_response("another project than the one asked for"));
        }
        let repo = project.repo();
        self.remember(began, vec![project]).await;
        Ok(repo)
    }

    /// Like [`Self::read_repo`], from memory while that is fresh. If Cloudroom cannot be read, gives
    /// what was last seen, and the error.
    pub async fn repo(
        &self,
        transport: &dyn Transport,
        id: &ProjectId,
    ) -> Result<(Option<GithubRepo>, Option<Error>)> {
        if id.is_personal() {
            return Ok((None, None));
        }
        let arrived = Instant::now();
        let remembered = || {
            let known = self.projects.known.lock();
            let (began, repo) = known.repos.get(id)?;
            (*began > arrived || self.is_current(&known, *began)).then(|| repo.clone())
        };
        if let Some(repo) = remembered() {
            return Ok((repo, None));
        }
        let ask = async {
            let _alone = self.projects.asking.lock().await;
            match remembered() {
                Some(repo) => Ok(repo),
                None => self.read_repo(transport, id).await,
            }
        };
        let outage = match timeout(transport.stall_limit(), ask).await {
            Ok(Err(error)) if is_outage(&error) => error,
            Ok(repo) => return Ok((repo?, None)),
            Err(_) => stalled(),
        };
        self.last_seen_repo(id).await.map(|repo| (repo, Some(outage.clone()))).ok_or(outage)
    }

    /// `None` if the project has never been read.
    pub async fn last_seen_repo(&self, id: &ProjectId) -> Option<Option<GithubRepo>> {
        if id.is_personal() {
            return Some(None);
        }
        self.last_known_repos().await.ok()?.remove(id)
    }

    /// Every listed project.
    pub async fn repos(&self, transport: &dyn Transport) -> Result<Repos> {
        let listed_at = {
            let known = self.projects.known.lock();
            known.listed_at.filter(|began| self.is_current(&known, *began))
        };
        let began = listed_at.unwrap_or_else(Instant::now);
        if listed_at.is_none() {
            self.remember(began, transport.projects().await?).await;
            self.projects.known.lock().listed_at = Some(began);
        }
        let known = self.projects.known.lock();
        let current = known.repos.iter().filter(|(_, (read, _))| *read >= began);
        Ok(current.map(|(id, (_, repo))| (id.clone(), repo.clone())).collect())
    }

    /// For when Cloudroom cannot be read. Memory has what a cache that was emptied has lost.
    pub async fn last_known_repos(&self) -> Result<Repos> {
        let mut repos = self.cache().repos(self.name()).await?;
        let known = self.projects.known.lock();
        repos.extend(known.repos.iter().map(|(id, (_, repo))| (id.clone(), repo.clone())));
        Ok(repos)
    }

    fn is_current(&self, known: &Known, began: Instant) -> bool {
        Some(began) > known.invalidated_at && self.push.is_live()
    }

    async fn remember(&self, began: Instant, mut projects: Vec<Project>) {
        projects.retain(|project| {
            let repos = &mut self.projects.known.lock().repos;
            if repos.get(&project.id).is_some_and(|(later, _)| *later > began) {
                return false;
            }
            let before = repos.insert(project.id.clone(), (began, project.repo()));
            before.is_none_or(|(_, before)| before != project.repo())
        });
        if !projects.is_empty() {
            let _ = self.cache().save_projects(self.name(), projects).await;
        }
    }
}
