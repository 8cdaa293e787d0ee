//! Which repository each project stands for. The allowlist is judged by this, so any change to any
//! project invalidates all of it.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::cache::Repos;
use super::context::Context;
use super::progress::stalled;
use crate::backends::cloudroom::is_outage;
use crate::backends::cloudroom::model::Project;
use crate::backends::cloudroom::names::{GithubRepo, ProjectId};
use crate::backends::cloudroom::transport::Transport;
use crate::core::{Error, Result};

pub struct Projects {
    context: &'static Context,
    known: Mutex<Known>,
    /// Held while a caller asks Cloudroom, so that the callers behind it can use its answer.
    read_lock: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    invalidated_at: Option<Instant>,
    /// With when each read began.
    repos: HashMap<ProjectId, (Instant, Option<GithubRepo>)>,
    listed_at: Option<Instant>,
}

impl Projects {
    pub fn new(context: &'static Context) -> Self {
        Self { context, known: Mutex::default(), read_lock: Default::default() }
    }

    pub fn invalidate(&self) {
        self.known.lock().invalidated_at = Some(Instant::now());
    }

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
            let known = self.known.lock();
            let (began, repo) = known.repos.get(id)?;
            if *began > arrived || self.is_current(&known, *began) {
                Some(repo.clone())
            } else {
                None
            }
        };
        if let Some(repo) = remembered() {
            return Ok((repo, None));
        }
        let ask = async {
            let _lock = self.read_lock.lock().await;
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
        match self.last_seen_repo(id).await {
            Some(repo) => Ok((repo, Some(outage))),
            None => Err(outage),
        }
    }

    /// `None` if the project has never been read.
    pub async fn last_seen_repo(&self, id: &ProjectId) -> Option<Option<GithubRepo>> {
        if id.is_personal() {
            return Some(None);
        }
        // The store logs a fault.
        self.last_known_repos().await.ok()?.remove(id)
    }

    /// Every listed project.
    pub async fn repos(&self, transport: &dyn Transport) -> Result<Repos> {
        let listed_at = {
            let known = self.known.lock();
            known.listed_at.filter(|began| self.is_current(&known, *began))
        };
        let began = listed_at.unwrap_or_else(Instant::now);
        if listed_at.is_none() {
            self.remember(began, transport.projects().await?).await;
            self.known.lock().listed_at = Some(began);
        }
        let known = self.known.lock();
        let current = known.repos.iter().filter(|(_, (read, _))| *read >= began);
        Ok(current.map(|(id, (_, repo))| (id.clone(), repo.clone())).collect())
    }

    /// For when Cloudroom cannot be read. Memory adds whatever a rebuilt cache has lost.
    pub async fn last_known_repos(&self) -> Result<Repos> {
        let mut repos = self.context.cache.repos(self.context.name()).await?;
        let known = self.known.lock();
        repos.extend(known.repos.iter().map(|(id, (_, repo))| (id.clone(), repo.clone())));
        Ok(repos)
    }

    fn is_current(&self, known: &Known, began: Instant) -> bool {
        known.invalidated_at.is_none_or(|at| at < began) && self.context.push.is_live()
    }

    async fn remember(&self, began: Instant, mut projects: Vec<Project>) {
        projects.retain(|project| {
            let repos = &mut self.known.lock().repos;
            if repos.get(&project.id).is_some_and(|(later, _)| *later > began) {
                return false;
            }
            let before = repos.insert(project.id.clone(), (began, project.repo()));
            before.is_none_or(|(_, before)| before != project.repo())
        });
        if !projects.is_empty() {
            // The store logs a fault.
            let _ = self.context.cache.save_projects(self.context.name(), projects).await;
        }
    }
}
