//! How Cloudroom derives one id from another.

use sha2::{Digest, Sha256};

/// This installation's mark on the message ids of a newer server.
const PREFIX: &str = "app_0123456789ab_";
const ALPHABET: &[u8; 32] = b"23456789abcdefghijkmnpqrstuvwxyz";

/// The `creq_…` under which a message appears in events.
pub fn client_request_id(message_id: &str) -> String {
    format!("creq_{}", base32_digest(message_id))
}

/// An id that looks random and is the same in every run.
pub fn opaque(kind: &str, number: usize) -> String {
    // The digest's first digit only ever takes eight values.
    let digits: String = base32_digest(&format!("{kind}{number}")).chars().rev().collect();
    format!("{kind}_{digits}")
}

/// The message id that a newer server makes of a caller's key.
pub fn tagged(key: &str) -> String {
    if key.starts_with(PREFIX) {
        return key.to_owned();
    }
    let is_uuid = key.len() == 36 && uuid::Uuid::try_parse(key).is_ok();
    let tail = if is_uuid { key.replace('-', "") } else { key.to_owned() };
    if PREFIX.len() + tail.len() > 64 {
        return format!("{PREFIX}{}", &hex_digest(key)[..47]);
    }
    format!("{PREFIX}{tail}")
}

/// The key under which a refused steer is queued as an ordinary message.
pub fn requeue_key(message_id: &str) -> String {
    format!("queued-{}", &hex_digest(message_id)[..32])
}

pub fn hex_digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn base32_digest(text: &str) -> String {
    let number = Sha256::digest(text)[..6].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    (0..10).rev().map(|digit| ALPHABET[(number >> (5 * digit)) as usize & 31] as char).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn client_request_ids_match_known_values() {
        assert_eq!(client_request_id("first_thr_example234"), "creq_88a58845xw");
        assert_eq!(client_request_id("job-0001"), "creq_4dtc4pg9u3");
        assert_eq!(client_request_id(&tagged("job-0001")), "creq_63mp9stnif");
    }
}
