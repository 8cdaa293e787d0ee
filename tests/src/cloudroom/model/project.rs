//! Projects and their remotes.

use serde_json::{Value, json};

use super::{ids, now};

pub const PERSONAL: &str = "proj_personal";

#[derive(Clone, Debug)]
pub struct Project {
    pub id: String,
    pub name: String,
    pub remote: Option<String>,
    pub hidden: bool,
    pub(in crate::cloudroom) deleted: bool,
    created_at: u64,
}

pub struct Projects(Vec<Project>);

impl Default for Projects {
    fn default() -> Self {
        Projects(vec![Project::new(PERSONAL.to_owned(), "Personal", None)])
    }
}

impl Projects {
    pub fn add(&mut self, name: &str, remote: Option<&str>) -> String {
        let id = ids::opaque("proj", self.0.len());
        self.0.push(Project::new(id.clone(), name, remote));
        id
    }

    pub fn iter(&self) -> impl Iterator<Item = &Project> {
        self.0.iter().filter(|project| !project.deleted)
    }

    pub fn get(&self, id: &str) -> Option<&Project> {
        self.iter().find(|project| project.id == id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Project> {
        self.0.iter_mut().find(|project| project.id == id && !project.deleted)
    }
}

impl Project {
    fn new(id: String, name: &str, remote: Option<&str>) -> Self {
        let (name, remote) = (name.to_owned(), remote.map(str::to_owned));
        Project { id, name, remote, hidden: false, deleted: false, created_at: now() }
    }

    /// Whether Cloud takes the remote for the GitHub repository `owner/name`.
    pub fn is_on_github_as(&self, repo: &str) -> bool {
        let remote = self.remote.as_deref().unwrap_or_default();
        let prefixes = ["https://github.com/", "git@github.com:"];
        prefixes.iter().filter_map(|prefix| remote.strip_prefix(prefix)).any(|path| {
            path.trim_end_matches('/').trim_end_matches(".git").eq_ignore_ascii_case(repo)
        })
    }

    pub(in crate::cloudroom) fn to_json(&self) -> Value {
        json!({
            "id": self.id,
            "kind": if self.id == PERSONAL { "personal" } else { "standard" },
            "name": self.name,
            "gitRemoteUrl": self.remote,
            "sources": [],
            "createdAt": self.created_at,
            "updatedAt": self.created_at,
        })
    }
}
