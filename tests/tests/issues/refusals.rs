//! What the agent is told when GitHub does not take an issue.

use roomd_tests::github::{Write, WriteFault};
use serde_json::json;

use crate::{cloud_and_github, file, issue};

#[test]
#[ignore = "needs gh"]
fn a_refusal_in_any_form_leaves_no_doubt_and_gives_githubs_reason() {
    let invalid = r#"{"message": "Validation Failed", "errors": [
        {"resource": "Issue", "field": "title", "code": "invalid"},
        {"resource": "Issue", "code": "custom", "message": "body is too long"}]}"#;
    let (cloud, github) = cloud_and_github();
    let mut agent = cloud.world.launch().forms().start();
    for (status, body, said) in [
        (400, "<html>Bad request</html>", "HTTP 400."),
        (403, "", "HTTP 403."),
        (400, r#"{"errors": "Not today"}"#, "HTTP 400: Not today"),
        (422, invalid, "Validation Failed; title: invalid; body is too long"),
        (307, r#"{"message": "Moved Permanently"}"#, "HTTP 307: Moved Permanently"),
    ] {
        github.inject(Write::Create, WriteFault::Answer(status, body));
        let error = file(&mut agent, issue(), false).1.error();
        assert_eq!((&error["outcome_unknown"], &error["filed"]), (&json!(false), &json!(false)));
        assert!(error["message"].as_str().unwrap().ends_with(said), "{error:#}");
        assert!(!error["guidance"].as_str().unwrap().contains("installed"), "{error:#}");
    }
    assert!(github.issues().is_empty());
}

#[test]
#[ignore = "needs gh"]
fn a_server_error_that_quotes_a_refusal_still_leaves_doubt() {
    let (cloud, github) = cloud_and_github();
    github.inject(Write::Create, WriteFault::Answer(502, r#"{"message": "Behind it (HTTP 404)"}"#));
    let (_, reply) = file(&mut cloud.world.launch().forms().start(), issue(), false);
    assert_eq!(reply.error()["outcome_unknown"], true);
}
