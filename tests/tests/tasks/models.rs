//! Which model the real Pi ends up with.

use roomd_tests::Agent;
use roomd_tests::json::merged;
use roomd_tests::model::Reply;
use roomd_tests::pi::{self, Lab, await_end, dispatch};
use serde_json::{Value, json};

use crate::assert_failed;

fn run_with(lab: &Lab, agent: &mut Agent, model: &str) -> Value {
    let id = dispatch(agent, merged(lab.task([Reply::say("Hi.")]), json!({"model": model})));
    await_end(agent, &id)
}

#[test]
#[ignore = "needs Pi"]
fn a_model_is_matched_exactly_and_never_replaced() {
    let lab = Lab::new();
    let mut agent = lab.world.agent();
    assert_failed(&run_with(&lab, &mut agent, "lab/think"), "model_unavailable", "lab/think");
    assert_failed(&run_with(&lab, &mut agent, "lab/absent"), "model_unavailable", "lab/absent");
    assert_failed(&run_with(&lab, &mut agent, "nobody/x"), "pi_failed", "nobody");

    pi::configure(&lab.world, json!({"defaultModel": "retired"}));
    assert_failed(&lab.run(&mut agent, []), "model_unavailable", "lab/retired");
    assert!(lab.model.requests().is_empty());
}

#[test]
#[ignore = "needs Pi"]
fn each_agent_has_its_own_default_model_which_a_task_can_override() {
    let lab = Lab::new();
    let mut thinking = lab.world.launch().env("PI_EXEC_MODEL", "lab/thinker").start();
    lab.run(&mut thinking, [Reply::say("Hi.")]);
    lab.run(&mut lab.world.agent(), [Reply::say("Hi.")]);
    run_with(&lab, &mut thinking, "lab/scripted-pro");
    let asked = lab.model.requests().into_iter().map(|request| request.conversation.model);
    assert_eq!(Vec::from_iter(asked), ["thinker", "scripted", "scripted-pro"]);
}

#[test]
#[ignore = "needs Pi"]
fn the_model_that_pi_starts_with_is_held_to_the_scope_and_the_allowlist() {
    let lab = Lab::new();
    pi::configure(&lab.world, json!({"enabledModels": ["lab/scripted"]}));
    let mut strict = lab.world.launch().env("PI_EXEC_STRICT_SCOPE", "1").start();
    let longer = run_with(&lab, &mut strict, "lab/scripted-pro");
    assert_failed(&longer, "model_not_allowed", "enabledModels");

    let mut listed = lab.world.launch().env("PI_EXEC_ALLOWED_MODELS", "lab/thinker").start();
    assert_failed(&lab.run(&mut listed, []), "model_not_allowed", "PI_EXEC_ALLOWED_MODELS");
    assert!(lab.model.requests().is_empty());
    assert_eq!(run_with(&lab, &mut listed, "lab/thinker")["state"], "done");
}

#[test]
#[ignore = "needs Pi"]
fn a_named_extension_can_supply_the_provider_and_cannot_hold_up_the_run() {
    let lab = Lab::new();
    let provider = json!({
        "baseUrl": format!("{}/v1", lab.model.url()),
        "api": "openai-completions",
        "apiKey": "dummy",
        "models": [{
            "id": "org/model", "name": "Model", "reasoning": false, "input": ["text"],
            "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0},
            "contextWindow": 100_000, "maxTokens": 1000,
        }],
    });
    let extension = format!(
        "export default (pi) => {{
            pi.registerProvider('own', {provider});
            pi.on('turn_start', (_, ctx) => ctx.ui.confirm('Go on?', 'Really?'));
        }};"
    );
    lab.world.write("provider.js", extension);
    let mut agent = lab.world.launch().env("ROOMD_PI_EXTENSIONS", "~/provider.js").start();
    let status = run_with(&lab, &mut agent, "own/org/model");
    assert_eq!(status["state"], "done", "{status:#}");
}
