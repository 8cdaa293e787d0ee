//! The step of an attempt that needs the person's yes.

use roomd_proto::event::{Announcement, Event};
use roomd_proto::job::State;
use serde_json::{Value, json};

use super::{Attempt, digest};
use crate::core::consent::{self, Pending, Question, Verdict};
use crate::core::journal::{RequestId, Stage};
use crate::core::store::Durability;
use crate::core::{Code, Error, Result, clock};

pub struct Approval {
    /// Whether the person also ticked the question's second box.
    pub extra: bool,
}

impl Attempt {
    /// Passes if the person has agreed to exactly this. Otherwise it fails, the API asks, and
    /// `perform` runs again from the top.
    pub async fn consent(&self, question: Question) -> Result<Approval> {
        let (draft, store) = (self.draft(), &self.core().journal.store);
        let activity = &self.core().journal.activity;
        let id = draft.id.lowercase();
        let digest = digest(json!([id, draft.fingerprint, draft.directory, question]).to_string());
        let asked = digest.clone();
        match (store.read(move |db| consent::verdict(db, activity, &asked)).await?, self.seq()) {
            (Some(Verdict::Yes { extra }), _) => return Ok(Approval { extra }),
            (Some(Verdict::No), Some(seq)) => {
                store.write(Durability::Written, move |db| consent::spend(db, seq)).await?;
                return Err(Error::new(
                    Code::ConsentDeclined,
                    "The person said no. Nothing was done.",
                ));
            }
            _ => {}
        }
        let pending = Pending {
            request_id: id.clone(),
            tool: draft.tool.to_owned(),
            client: draft.client.clone(),
            directory: draft.directory.clone(),
            question,
            digest,
            expires_at: clock::after(consent::LIFETIME),
        };
        // An entry that is in doubt keeps its stage, or it would look as if nothing had been sent.
        let entry_in_doubt = if self.in_doubt() { self.seq() } else { None };
        let (stored, events) = (pending.clone(), &self.core().events);
        let ask = move |db: &_| {
            consent::forget_expired(db, activity)?;
            let seq = match entry_in_doubt {
                Some(seq) => seq,
                None => draft.save(db, activity, Stage::Waiting, &Value::Null)?,
            };
            if consent::ask(db, activity, seq, &stored)? {
                events.announce(db, consent_event(&stored))?;
            }
            Ok(seq)
        };
        let seq = store.write(Durability::Written, ask).await?;
        self.state.lock().seq = Some(seq);
        self.state.lock().question = Some(pending);
        self.announce(Stage::Waiting);
        Err(needs_confirmation(&id))
    }
}

fn consent_event(pending: &Pending) -> Event {
    Event::Consent(Announcement {
        state: State::NeedsInput,
        request_id: Some(pending.request_id.to_string()),
        title: Some(format!("{} from {}", pending.tool, pending.client)),
        ..Announcement::default()
    })
}

fn needs_confirmation(id: &RequestId) -> Error {
    let command = format!("roomd approve {id}");
    let guidance = format!(
        "Ask the person to run `{command}` in their own terminal, then repeat this call unchanged."
    );
    Error::new(Code::NeedsConfirmation, "This needs the person's consent. Nothing was done.")
        .with("command", command)
        .guide(guidance)
}
