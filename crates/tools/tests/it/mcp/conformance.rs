//! The client scenarios of the protocol's official conformance suite.

use std::{env, process::Command};

use serde_json::{Value, json};

use super::{connect, tool};
use crate::harness::Session;

const SUITE: &str = "@modelcontextprotocol/conformance@0.2.0-alpha.12";

/// Left out are OAuth, elicitation and the skills extension, which this client does not have.
const SCENARIOS: &[(&str, &[&str])] = &[
    ("2025-06-18", &["initialize", "tools_call"]),
    ("2025-11-25", &["initialize", "tools_call", "sse-retry", "json-schema-2020-12-preservation"]),
    (
        "2026-07-28",
        &[
            "tools_call",
            "request-metadata",
            "sep-2322-client-request-state",
            "http-standard-headers",
            "http-custom-headers",
            "http-invalid-tool-headers",
            "json-schema-ref-no-deref",
            "json-schema-2020-12-preservation",
        ],
    ),
];

#[test]
#[ignore = "needs Node 22, and installs the suite from npm"]
fn passes_the_official_suite() {
    // The suite adds the server's URL to the command, where it is a filter that matches no test.
    let program = env::current_exe().unwrap();
    let client = format!("{} --ignored --exact mcp::conformance::is_the_client", program.display());
    let mut failed = Vec::new();
    for (revision, scenarios) in SCENARIOS {
        for scenario in *scenarios {
            let mut suite = Command::new("npx");
            suite.args(["--yes", SUITE, "client", "--command", &client]);
            suite.args(["--spec-version", revision, "--scenario", scenario]);
            if !suite.status().unwrap().success() {
                failed.push((revision, scenario));
            }
        }
    }
    assert_eq!(failed, []);
}

/// Makes the calls that the scenario names, or else calls each tool once.
#[tokio::test]
#[ignore = "a subprocess of the conformance suite"]
async fn is_the_client() {
    let Ok(scenario) = env::var("MCP_CONFORMANCE_SCENARIO") else { return };
    let mcp = connect([("s", json!({"url": env::args().next_back()}))]).await;
    assert_eq!(mcp.failures(), []);
    let session = Session::new();
    let context = env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or_else(|_| "{}".into());
    let context: Value = serde_json::from_str(&context).unwrap();
    for offered in mcp.tools() {
        let name = offered.spec().name.strip_prefix("s__").unwrap();
        let mut calls = context["toolCalls"].as_array().into_iter().flatten();
        let arguments = match (calls.find(|call| call["name"] == name), name) {
            (Some(call), _) => call["arguments"].clone(),
            (None, "add_numbers") => json!({"a": 2, "b": 3}),
            (None, "json_schema_echo") => {
                json!({"schema": tool(&mcp, "s__json_schema_2020_12_tool").spec().input_schema})
            }
            // This scenario's server only lists.
            _ if scenario == "json-schema-ref-no-deref" => continue,
            _ => json!({}),
        };
        session.text(&offered, arguments).await;
    }
    mcp.close().await;
}
