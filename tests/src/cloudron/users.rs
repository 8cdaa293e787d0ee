//! Users, invitations and groups.

use serde_json::{Value, json};
use uuid::Uuid;

use super::state::State;
use super::wire::{Outcome, Refusal, Reply, Request, bad, conflict, missing, reply};

/// The user whom the tokens belong to.
pub const CALLER: &str = "uid-00000000-0000-4000-8000-000000000001";

const RESERVED: [&str; 7] =
    ["admin", "admins", "users", "root", "no-reply", "postmaster", "mailer-daemon"];

impl State {
    pub fn add_user(&mut self, name: &str) -> &mut Value {
        self.users.push_mut(json!({
            "id": format!("uid-{}", Uuid::new_v4()), "username": name, "displayName": "",
            "email": format!("{name}@example.com"), "fallbackEmail": format!("{name}@example.net"),
            "role": "user", "active": true, "source": "", "groupIds": [], "inviteAccepted": true,
        }))
    }

    pub fn add_group(&mut self, name: &str) -> &mut Value {
        let id = format!("gid-{}", Uuid::new_v4());
        self.groups.push_mut(json!({ "id": id, "name": name, "source": "", "userIds": [] }))
    }
}

/// The tokens have the role `admin`, so they cannot make an owner.
fn check_role(role: &str) -> Result<(), Refusal> {
    match role {
        "admin" | "mailmanager" | "usermanager" | "user" => Ok(()),
        "owner" => Err(Refusal(403, "role 'owner' is required but you are only 'admin'".into())),
        _ => Err(bad(format!("Invalid role '{role}'"))),
    }
}

pub fn create(state: &mut State, request: &Request) -> Outcome {
    let body = &request.body;
    let email = request.required("email")?.to_lowercase();
    let username = body["username"].as_str().map(str::to_lowercase);
    let role = body["role"].as_str().unwrap_or("user");
    check_role(role)?;
    if username.as_deref().is_some_and(|name| RESERVED.contains(&name)) {
        return Err(bad("Username is reserved"));
    }
    if state.users.iter().any(|user| user["email"] == email) {
        return Err(conflict("email already exists"));
    }
    if username.as_ref().is_some_and(|name| state.users.iter().any(|u| u["username"] == *name)) {
        return Err(conflict("username already exists"));
    }

    let user = state.add_user("");
    user["email"] = json!(email);
    user["username"] = json!(username);
    user["displayName"] = body.get("displayName").cloned().unwrap_or(json!(""));
    user["role"] = json!(role);
    user["inviteAccepted"] = json!(false);
    reply(201, json!({ "id": user["id"] }))
}

pub fn invite(state: &mut State, id: &str, request: &Request) -> Outcome {
    state.user(id)?;
    state.invitations.push(request.required("email")?.to_owned());
    Ok(Reply::Empty(202))
}

pub fn set_role(state: &mut State, id: &str, request: &Request) -> Outcome {
    let role = request.required("role")?;
    check_role(role)?;
    if id == CALLER {
        return Err(conflict("Cannot set role flag on self"));
    }
    state.user(id)?["role"] = json!(role);
    Ok(Reply::Empty(204))
}

pub fn create_group(state: &mut State, request: &Request) -> Outcome {
    let name = request.required("name")?.to_lowercase();
    if state.groups.iter().any(|group| group["name"] == name) {
        return Err(conflict("Group already exists"));
    }
    reply(201, json!({ "id": state.add_group(&name)["id"], "name": name }))
}

pub fn set_members(state: &mut State, id: &str, request: &Request) -> Outcome {
    let members = request.body["userIds"].as_array().ok_or(bad("userIds must be an array"))?;
    for member in members {
        state.user(member.as_str().unwrap_or_default())?;
    }
    let group = state.groups.iter_mut().find(|group| group["id"] == id).ok_or(missing("Group"))?;
    group["userIds"] = json!(members);
    Ok(Reply::Empty(200))
}
