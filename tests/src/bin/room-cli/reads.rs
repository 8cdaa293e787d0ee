//! Commands that put an answer together from several reads or filters.

use serde_json::{Value, json};

use crate::Failure;
use crate::args::Args;
use crate::client::Client;

const PAGE: u64 = 100;

pub fn show(client: &mut Client, args: &Args) -> Result<Value, Failure> {
    let id = args.id()?;
    let thread = client.get(&format!("/threads/{id}"))?;
    let timeline = client.get(&format!("/threads/{id}/timeline")).unwrap_or_default();
    let mut shown = json!({
        "thread": thread,
        "execution": null,
        "environment": null,
        "pendingTodos": timeline["pendingTodos"],
    });
    if thread["executionTarget"] == "cloud" {
        let cloud = client.get(&format!("/cloudroom/threads/{id}"))?;
        if cloud.is_object() {
            shown["execution"] =
                json!({"model": cloud["model"], "reasoningLevel": cloud["reasoning"]});
            shown["cloud"] =
                json!({"error": cloud["error"], "reconnecting": cloud["reconnecting"]});
        }
    }
    if thread["status"] == "error" {
        shown["lastError"] = client.get(&format!("/threads/{id}/output"))?["error"].take();
    }
    Ok(shown)
}

pub fn log(client: &mut Client, args: &Args) -> Result<Value, Failure> {
    let id = args.id()?;
    let limit = if args.has("all") { u64::MAX } else { args.number("limit")?.unwrap_or(PAGE) };
    let mut after = args.number("after-seq")?.unwrap_or(0);
    let (mut rows, mut page_size) = (Vec::new(), PAGE);
    // One row beyond the limit shows whether more exist.
    while rows.len() as u64 <= limit {
        let size = page_size.min((limit - rows.len() as u64).saturating_add(1));
        let page = match client.get(&format!("/threads/{id}/events?afterSeq={after}&limit={size}"))
        {
            Err(Failure::Http { status: 413, .. }) if size > 1 => {
                page_size = size / 2;
                continue;
            }
            page => page?,
        };
        let Value::Array(page) = page else { return Ok(page) };
        let exhausted = (page.len() as u64) < size;
        after = page.last().and_then(|row| row["seq"].as_u64()).unwrap_or(after);
        rows.extend(page);
        if exhausted {
            break;
        }
    }
    if rows.len() as u64 > limit {
        rows.truncate(limit as usize);
        eprintln!("Showing the first {limit} events; more exist.");
    }
    Ok(rows.into())
}

pub fn list(client: &mut Client, args: &Args) -> Result<Value, Failure> {
    let mut query = query(
        args,
        &[
            ("project", "projectId"),
            ("parent-thread", "parentThreadId"),
            ("status", "status"),
            ("provider", "providerId"),
            ("machine", "executionTarget"),
            ("archived", "archived"),
            ("include-hidden", "includeHidden"),
            ("sort", "sort"),
            ("limit", "limit"),
        ],
    );
    if !args.has("archived") && !args.has("include-archived") {
        query.push_str("&archived=false");
    }
    client.get(&format!("/threads?{query}"))
}

pub fn projects(client: &mut Client, args: &Args) -> Result<Value, Failure> {
    let query = query(args, &[("include-personal", "includePersonal"), ("hidden", "hidden")]);
    client.get(&format!("/projects?{query}"))
}

fn query(args: &Args, names: &[(&str, &str)]) -> String {
    args.renamed(names).map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&")
}
