//! Domains, and the DNS credentials that a call only names.

use roomd_tests::cloudron::{Cloudron, DNS_TOKEN, TOKEN};
use roomd_tests::json::merged;
use serde_json::{Value, json};

use crate::{WAIT_MS, column, refused, says, setting, start};

fn stored(cloudron: &Cloudron, name: &str) -> Value {
    let found =
        cloudron.with(|server| server.domains.iter().find(|d| d["domain"] == name).cloned());
    found.expect("the domain")
}

#[test]
fn domains_are_listed_and_one_is_shown_with_its_tls() {
    let (_cloudron, _world, mut agent) = start();
    let list = agent.call("cloudron_list_domains", json!({})).ok();
    assert_eq!(column(&list["domains"], "provider"), ["cloudflare"]);
    let one = agent.call("cloudron_list_domains", json!({"domain": "example.com"})).ok();
    let expected = json!({
        "domain": "example.com", "provider": "cloudflare", "zone": "example.com",
        "tls": "letsencrypt-staging", "wildcard": true,
    });
    assert_eq!(one, expected);
}

#[test]
fn a_domain_is_added_with_no_credential_a_token_or_a_set_of_fields() {
    let (cloudron, world) = setting(Cloudron::start());
    let keys = json!({"accessKeyId": "AKIDEXAMPLE", "secretAccessKey": DNS_TOKEN});
    world.set("ROOMD_CLOUDRON_DNS_MAIN", DNS_TOKEN).set("ROOMD_CLOUDRON_DNS_AWS", keys.to_string());
    let mut agent = world.agent();
    for (domain, provider, credential, config) in [
        ("a.example", "manual", None, json!({})),
        (
            "b.example",
            "cloudflare",
            Some("main"),
            json!({"tokenType": "ApiToken", "token": DNS_TOKEN}),
        ),
        ("c.example", "route53", Some("ROOMD_CLOUDRON_DNS_AWS"), keys.clone()),
    ] {
        let arguments = json!({"domain": domain, "provider": provider, "credential": credential});
        assert_eq!(agent.call("cloudron_add_domain", arguments).ok()["tls"], "letsencrypt-prod");
        assert_eq!(stored(&cloudron, domain)["config"], config);
    }
    let again = json!({"domain": "a.example", "provider": "manual"});
    refused(agent.call("cloudron_add_domain", again), "cloudron_conflict");
}

#[test]
fn only_a_variable_set_aside_for_dns_can_be_a_credential() {
    let (cloudron, world) = setting(Cloudron::start());
    world.set("ROOMD_CLOUDRON_DNS_MAIN", DNS_TOKEN).set("OTHER_SECRET", DNS_TOKEN);
    let mut agent = world.agent();
    let domain = json!({"domain": "example.org", "provider": "hetzner"});
    for credential in [Some("CLOUDRON_API_TOKEN"), Some("OTHER_SECRET"), Some(TOKEN), None] {
        let arguments = merged(domain.clone(), json!({"credential": credential}));
        let reply = agent.call("cloudron_add_domain", arguments);
        assert!(!reply.message.to_string().to_lowercase().contains(TOKEN));
        says(&refused(reply, "invalid_input")["guidance"], "These are set: MAIN.");
    }
    let lone_token = merged(domain, json!({"provider": "route53", "credential": "MAIN"}));
    says(
        &refused(agent.call("cloudron_add_domain", lone_token), "invalid_input")["message"],
        "JSON",
    );
    assert!(cloudron.writes().is_empty());
}

#[test]
fn changing_one_setting_keeps_the_secret_and_the_others() {
    let (cloudron, _world, mut agent) = start();
    let mut expected = stored(&cloudron, "example.com");
    let change = json!({"domain": "example.com", "tls": "letsencrypt-prod"});
    assert_eq!(agent.call("cloudron_configure_domain", change).ok()["wildcard"], true);
    expected["tlsConfig"]["provider"] = json!("letsencrypt-prod");
    assert_eq!(stored(&cloudron, "example.com"), expected);
}

#[test]
fn another_provider_starts_from_a_clean_config_and_keeps_the_tls() {
    let (cloudron, world) = setting(Cloudron::start());
    let mut agent = world.launch().env("ROOMD_CLOUDRON_DNS_MAIN", DNS_TOKEN).start();
    let change = json!({"domain": "example.com", "provider": "hetzner"});
    refused(agent.call("cloudron_configure_domain", change.clone()), "invalid_input");
    agent.call("cloudron_configure_domain", merged(change, json!({"credential": "MAIN"}))).ok();

    let domain = stored(&cloudron, "example.com");
    assert_eq!(domain["config"], json!({"token": DNS_TOKEN}));
    assert_eq!(domain["tlsConfig"], json!({"provider": "letsencrypt-staging", "wildcard": true}));
}

#[test]
fn a_wildcard_certificate_is_given_up_where_cloudron_would_refuse_it() {
    for change in [json!({"provider": "manual"}), json!({"tls": "fallback"})] {
        let (cloudron, _world, mut agent) = start();
        let change = merged(change, json!({"domain": "example.com"}));
        assert_eq!(agent.call("cloudron_configure_domain", change).ok()["wildcard"], false);
        assert_eq!(stored(&cloudron, "example.com")["tlsConfig"]["wildcard"], false);
    }
}

#[test]
fn settings_that_cannot_be_read_are_not_reset() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| server.domains[0].as_object_mut().unwrap().remove("tlsConfig"));
    let change = json!({"domain": "example.com", "zone": "example.com"});
    refused(agent.call("cloudron_configure_domain", change), "cloudron_bad_response");
    assert!(cloudron.writes().is_empty());
}

#[test]
fn a_sync_is_always_for_one_domain() {
    let (cloudron, _world, mut agent) = start();
    refused(agent.call("cloudron_sync_dns", json!({})), "invalid_input");
    refused(
        agent.call("cloudron_sync_dns", json!({"domain": "example.net"})),
        "cloudron_not_found",
    );
    let arguments = json!({"domain": "example.com", "mail_only": true, "wait_ms": WAIT_MS});
    assert_eq!(agent.call("cloudron_sync_dns", arguments).ok()["state"], "done");
    let bodies: Vec<_> = cloudron.writes().into_iter().map(|write| write.body).collect();
    assert_eq!(bodies, [json!({"domain": "example.com", "type": "mail"})]);
}
