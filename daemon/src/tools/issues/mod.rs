//! The `issues` toolset: an agent drafts, and the person files and starts.

mod draft;
mod file;
mod issue;
mod start;
mod text;

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::names::GithubRepo;
use crate::backends::cloudroom::settings::CloudroomSettings;
use crate::backends::github;
use crate::checked_text;
use crate::core::error::{CodeRow, codes};
use crate::core::input::keep_if;
use crate::core::settings::{BadSetting, Settings, Variable};
use crate::core::tool::Session;
use crate::core::toolset::{BoundToolset, Check};
use crate::core::{Caller, Effect, Tool, Toolset};

const START_REPOS: Variable = Variable::new(
    "ROOMD_START_REPOS",
    "",
    "The repositories where filing an issue may also start work on it",
);
const START_LABEL: Variable = Variable::new(
    "ROOMD_START_LABEL",
    "",
    "Start work by adding this label, such as `factory/ready`, and spawn no thread",
);

static TOOLS: LazyLock<[Tool<IssuesSession>; 2]> = LazyLock::new(|| {
    [
        Tool::new("issue_draft", Effect::Read, draft::ABOUT, draft::draft),
        Tool::new(file::FILE, Effect::Write, file::ABOUT, file::file),
    ]
});

#[derive(Clone, Copy, Debug, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum IssueCode {
    #[strum(message = "Take it out, and tell the person: a real one has to be revoked.")]
    SecretFound,
}

checked_text!(Label, |text| {
    let holds = text.chars().count() <= 50 && !text.contains(char::is_control);
    keep_if(holds, text, "must be a label of at most 50 characters")
});

pub struct Issues;

/// One connection's settings.
struct IssuesSession {
    session: Arc<CloudroomSession>,
    start: StartSettings,
}

/// Where and how filing an issue may start work on it.
struct StartSettings {
    repos: Vec<GithubRepo>,
    label: Option<Label>,
}

impl StartSettings {
    fn read(settings: Settings) -> Result<Self, BadSetting> {
        Ok(Self { repos: settings.list(START_REPOS)?, label: settings.optional(START_LABEL)? })
    }
}

impl Session for IssuesSession {
    fn timeout(&self) -> Duration {
        self.session.timeout()
    }
}

#[async_trait]
impl Toolset for Issues {
    fn name(&self) -> &'static str {
        "issues"
    }

    fn variables(&self) -> &'static [Variable] {
        &[START_REPOS, START_LABEL]
    }

    fn codes(&self) -> Vec<CodeRow> {
        let mut rows = codes::<IssueCode>();
        rows.extend(codes::<github::GithubCode>());
        rows
    }

    fn check_settings(&self, settings: Settings, _: &Path) -> Result<(), BadSetting> {
        CloudroomSettings::read(settings)?;
        StartSettings::read(settings).map(drop)
    }

    fn connect(&self, caller: &Arc<Caller>) -> Result<BoundToolset, BadSetting> {
        let issues = IssuesSession {
            session: CloudroomSession::connect(caller)?,
            start: StartSettings::read(caller.settings())?,
        };
        Ok(BoundToolset::new(Arc::new(issues), &*TOOLS, ""))
    }

    async fn checks(&self, caller: &Arc<Caller>) -> Vec<Check> {
        vec![match github::login(caller).await {
            Ok(login) => Check::ok("gh", format!("logged in as {login}")),
            Err(error) => Check::failed("gh", error, "Install gh, and run `gh auth login`."),
        }]
    }
}
