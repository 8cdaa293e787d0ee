//! The git checkout inside a sandbox, as a test describes it.

#[derive(Clone, Debug)]
pub struct Workspace {
    /// `None` for a detached head.
    pub branch: Option<String>,
    /// `None` if the folder is no repository, as in Personal.
    pub head: Option<String>,
    pub default_branch: String,
    /// The hash and subject of each commit ahead of the default branch.
    pub commits: Vec<(String, String)>,
    pub files: Vec<ChangedFile>,
}

#[derive(Clone, Debug)]
pub struct ChangedFile {
    pub path: String,
    /// A unified diff. Its lines give the file's counts of additions and deletions.
    pub patch: String,
    pub committed: bool,
}

impl Workspace {
    /// A clean checkout of `branch` at `head`, in a repository whose default branch is `main`.
    pub fn new(branch: &str, head: &str) -> Self {
        Workspace {
            branch: Some(branch.to_owned()),
            head: Some(head.to_owned()),
            default_branch: "main".to_owned(),
            commits: Vec::new(),
            files: Vec::new(),
        }
    }
}

impl ChangedFile {
    pub fn committed(path: &str, patch: &str) -> Self {
        ChangedFile { path: path.to_owned(), patch: patch.to_owned(), committed: true }
    }

    pub fn uncommitted(path: &str, patch: &str) -> Self {
        ChangedFile { committed: false, ..Self::committed(path, patch) }
    }

    pub fn additions(&self) -> usize {
        self.lines_marked('+', "+++ ")
    }

    pub fn deletions(&self) -> usize {
        self.lines_marked('-', "--- ")
    }

    fn lines_marked(&self, mark: char, header: &str) -> usize {
        self.patch
            .lines()
            .filter(|line| line.starts_with(mark) && !line.starts_with(header))
            .count()
    }
}
