//! An approval that expires, the warehouse's callback, and the sub-agent.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use abide_testkit::{CrashExplorer, Reply, Scenario, ScriptedProvider, last_result};
use serde_json::{Value, json};
use support_agent::{Payments, agent, inspect_tool, refund_tool};

use crate::MAIL;

/// Calls `tool` until it has a result that `is_final`, and tells the customer that result.
fn calling(tool: &'static str, input: Value, is_final: fn(&str) -> bool) -> ScriptedProvider {
    ScriptedProvider::responding(move |request| match last_result(request, tool) {
        _ if request.tools.is_empty() => Reply::new().text(r#"{"covered":true}"#),
        Some(Ok(text) | Err(text)) if is_final(&text) => Reply::new().text(text),
        _ => Reply::new().call(tool, input.clone()),
    })
}

#[tokio::test]
async fn a_refund_that_nobody_approves_expires_wherever_the_process_dies() {
    let set_up = async || {
        let payments = Payments::default();
        let input = json!({ "order": 7, "cents": 4500 });
        Scenario::new(calling("refund", input, |result| result.contains("expired")))
            .agent(agent(refund_tool(payments.clone()), inspect_tool(|_, _| ())))
            .prompt(MAIL.text)
            .act(async move |_, session| {
                assert!(session.outcome("action-1").await?.text.contains("expired"));
                assert_eq!(payments.paid(), []);
                Ok(())
            })
    };
    CrashExplorer::new().explore(set_up).await.unwrap();
}

#[tokio::test]
async fn a_return_is_inspected_once_wherever_the_process_dies() {
    let set_up = async || {
        let keys = Arc::new(Mutex::new(BTreeSet::new()));
        let (notified, known) = (keys.clone(), keys.clone());
        let inspect = inspect_tool(move |_, key| {
            notified.lock().unwrap().insert(key.to_owned());
        });
        Scenario::new(calling("inspect", json!({ "order": 7 }), |result| result == "Cracked"))
            .agent(agent(refund_tool(Payments::default()), inspect))
            .calling_back(move |key| {
                known.lock().unwrap().contains(key).then(|| Ok("Cracked".into()))
            })
            .prompt(MAIL.text)
            .act(async move |_, session| {
                assert_eq!(session.outcome("action-1").await?.text, "Cracked");
                assert_eq!(keys.lock().unwrap().len(), 1);
                Ok(())
            })
    };
    CrashExplorer::new().explore(set_up).await.unwrap();
}

#[tokio::test]
async fn one_sub_agent_judges_a_complaint_wherever_the_process_dies() {
    let set_up = async || {
        let input = json!({ "facts": "It arrived broken" });
        Scenario::new(calling("terms", input, |result| result.contains("covered")))
            .agent(agent(refund_tool(Payments::default()), inspect_tool(|_, _| ())))
            .prompt(MAIL.text)
            .act(async |_, session| {
                assert_eq!(session.outcome("action-1").await?.text, r#"{"covered":true}"#);
                assert_eq!(session.children(None, 10).await?.len(), 1);
                Ok(())
            })
    };
    CrashExplorer::new().explore(set_up).await.unwrap();
}
