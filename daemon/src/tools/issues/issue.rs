//! An issue that has been filed on GitHub.

use super::text::Text;
use crate::backends::cloudroom::names::GithubRepo;
use crate::backends::github;

pub struct Issue<'a> {
    pub repo: &'a GithubRepo,
    pub number: u64,
    pub text: &'a Text,
}

impl Issue<'_> {
    pub fn url(&self) -> String {
        format!("https://{}/{}/issues/{}", github::HOST, self.repo, self.number)
    }
}
