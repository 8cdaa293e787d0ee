//! Commands that change something.

use std::{env, fs, io};

use minreq::Method;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::args::Args;
use crate::client::Client;
use crate::{Failure, is_newer, print_json};

const SPAWN_ATTEMPTS: usize = 3;

const SETTINGS: &[(&str, &str)] = &[
    ("provider", "providerId"),
    ("model", "model"),
    ("reasoning-level", "reasoningLevel"),
    ("title", "title"),
    ("visibility", "visibility"),
    ("project", "projectId"),
    ("base-branch", "baseBranch"),
    ("service-tier", "serviceTier"),
];

pub fn spawn(client: &mut Client, args: &Args) -> Result<Value, Failure> {
    let mut body = message(args, args.get("prompt"), args.get("prompt-file"))?;
    body["origin"] = "cli".into();
    body["environment"] = json!({"type": "project-default"});
    body["requestId"] = request_id(args).into();
    if args.get("machine") == Some("cloud") {
        if !args.has("provider") || !args.has("model") {
            return Err(Failure::Other("Cloud threads need --provider and --model.".to_owned()));
        }
        body["executionTarget"] = "cloud".into();
    }
    if let Ok(launcher) = env::var("ROOM_THREAD_ID") {
        body["launcherThreadId"] = launcher.into();
    }
    let attempts = (0..SPAWN_ATTEMPTS).map(|_| client.write(Method::Post, "/threads", &body));
    let mut answered = attempts.filter(|attempt| !matches!(attempt, Err(Failure::Connection)));
    let answer = answered.next().unwrap_or(Err(Failure::Connection));
    answer.map_err(|failure| Failure::Other(format!("Failed to create thread: {}", failure.text())))
}

pub fn tell(client: &mut Client, args: &Args) -> Result<Value, Failure> {
    let id = args.id()?;
    let text = args.positional.get(1).map(String::as_str);
    let mut body = message(args, text, args.get("message-file"))?;
    if !args.has("mode") {
        client.get(&format!("/threads/{id}"))?;
    }
    let mode = args.get("mode").unwrap_or("queue");
    body["mode"] = match mode {
        "queue" => "queue-if-active",
        "steer" => "steer-if-active",
        "auto" => "auto",
        _ => return Err(Failure::Other(format!("Invalid message mode '{mode}'."))),
    }
    .into();
    if is_newer() {
        body["requestId"] = request_id(args).into();
    }
    if let Ok(sender) = env::var("ROOM_THREAD_ID") {
        body["senderThreadId"] = sender.into();
    }
    let answer = client.write(Method::Post, &format!("/threads/{id}/send"), &body);
    let answer = answer.inspect_err(|failure| report_failed_tell(id, &body, failure))?;
    Ok(merged([json!({"threadId": id}), answer, json!({"mode": mode})]))
}

fn report_failed_tell(id: &str, request: &Value, failure: &Failure) {
    let particulars = match failure {
        Failure::Http { status: 500.., .. } => {
            json!({"unconfirmed": true, "requestId": request["requestId"]})
        }
        Failure::Http { body, .. } if body["code"] == "thread_not_writable" => {
            json!({"code": body["code"], "details": body["details"]})
        }
        _ => return,
    };
    if is_newer() {
        let report = json!({"ok": false, "threadId": id, "error": failure.text()});
        print_json(&merged([report, particulars]));
    }
}

pub fn update(client: &mut Client, args: &Args) -> Result<Value, Failure> {
    client.write(Method::Patch, &format!("/threads/{}", args.id()?), &settings(args))
}

pub fn stop(client: &mut Client, args: &Args) -> Result<Value, Failure> {
    let id = args.id()?;
    let answer = client.write(Method::Post, &format!("/threads/{id}/stop"), &json!({}))?;
    Ok(merged([answer, json!({"threadId": id})]))
}

pub fn retry_start(client: &mut Client, args: &Args) -> Result<Value, Failure> {
    client.write(
        Method::Post,
        &format!("/cloudroom/threads/{}/retry-start", args.id()?),
        &json!({}),
    )
}

/// A request body with the settings given and a text from an argument or a file.
fn message(args: &Args, text: Option<&str>, file: Option<&str>) -> Result<Value, Failure> {
    let text = match (text, file) {
        (Some(text), None) => Ok(text.to_owned()),
        (None, Some("-")) => io::read_to_string(io::stdin())
            .map(|text| text.strip_suffix('\n').unwrap_or(&text).to_owned()),
        (None, Some(path)) => fs::read_to_string(path),
        _ => return Err(Failure::Other("Provide the text once, inline or as a file.".to_owned())),
    };
    let text = text.map_err(|error| Failure::Other(error.to_string()))?;
    let mut body = settings(args);
    body["input"] = json!([{"type": "text", "text": text, "mentions": []}]);
    Ok(body)
}

fn settings(args: &Args) -> Value {
    args.renamed(SETTINGS).collect()
}

fn request_id(args: &Args) -> String {
    args.get("request-id").map_or_else(|| Uuid::new_v4().to_string(), str::to_owned)
}

fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    objects.into_iter().filter_map(|object| object.as_object().cloned()).flatten().collect()
}
