//! A parsed plan of either format, in which each value knows where it stands in the file.

use serde_json::{Map, Value};

use crate::jobs::JobName;

/// A sound plan has four levels: the plan, its jobs, a job, and a list such as `after`.
const MAX_DEPTH: usize = 8;

pub struct Node {
    /// The byte at which its key begins, or the value itself if it has no key.
    pub offset: usize,
    pub content: Content,
}

pub enum Content {
    Table(Vec<(String, Node)>),
    List(Vec<Node>),
    Scalar(Value),
}

/// What is wrong with a file, and where.
pub struct Problem {
    pub offset: usize,
    pub message: String,
    pub job: Option<JobName>,
}

impl Problem {
    pub fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into(), job: None }
    }
}

impl Node {
    /// Empty unless it is a table.
    pub fn entries(&self) -> &[(String, Node)] {
        match &self.content {
            Content::Table(entries) => entries,
            _ => &[],
        }
    }

    /// Empty unless it is a list.
    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    pub fn remove(&mut self, key: &str) {
        if let Content::Table(entries) = &mut self.content {
            entries.retain(|(name, _)| name != key);
        }
    }

    /// `None` unless it is a job with a valid name.
    pub fn job_name(&self) -> Option<JobName> {
        let Content::Scalar(name) = &self.get("name")?.content else { return None };
        name.as_str()?.parse().ok()
    }

    /// The nodes on the way to a field such as `jobs[3].after`, as far as the file has them.
    pub fn path_to(&self, field: &str) -> Vec<&Node> {
        let steps = field.split(['.', '[', ']']).filter(|step| !step.is_empty());
        let path = steps.scan(self, |node, step| {
            *node = match step.parse::<usize>() {
                Ok(index) => node.items().get(index)?,
                Err(_) => node.get(step)?,
            };
            Some(*node)
        });
        path.collect()
    }

    pub fn to_value(&self) -> Result<Value, Problem> {
        self.to_value_at(0)
    }

    fn to_value_at(&self, depth: usize) -> Result<Value, Problem> {
        if depth > MAX_DEPTH {
            return Err(Problem::new(self.offset, "This value is nested too deeply for a plan."));
        }
        match &self.content {
            Content::Scalar(value) => Ok(value.clone()),
            Content::List(items) => items.iter().map(|item| item.to_value_at(depth + 1)).collect(),
            Content::Table(entries) => {
                let entries = entries.iter().map(|(key, node)| {
                    node.to_value_at(depth + 1).map(|value| (key.clone(), value))
                });
                entries.collect::<Result<Map<_, _>, _>>().map(Value::Object)
            }
        }
    }
}
