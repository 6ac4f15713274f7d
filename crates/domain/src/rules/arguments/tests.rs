use abide_schema::{FailureKind, Finish, RequestBody, Rule, Subject, ToolSpec};
use serde_json::{Value, json};

use super::mend_arguments;
use crate::machine::testing::{Session, call};

/// What becomes of `value` as the optional argument `it`, which has this schema.
fn mended(schema: Value, value: Value) -> Value {
    let definitions = json!({ "count": { "type": "integer" }, "loop": { "$ref": "#/$defs/loop" } });
    let root = json!({ "type": "object", "properties": { "it": schema }, "$defs": definitions });
    let mut input = json!({ "it": value });
    let changed = mend_arguments(&ToolSpec::new("tool", "", root), &mut input);
    assert_eq!(changed, input != json!({ "it": value }));
    input.get("it").cloned().unwrap_or_else(|| "absent".into())
}

fn of(kind: impl Into<Value>) -> Value {
    json!({ "type": kind.into() })
}

#[test]
fn a_value_with_one_meaning_gets_its_type() {
    let list = json!({ "type": "array", "items": { "properties": { "n": of("integer") } } });
    let tagged = |tag, kind| json!({ "properties": { "tag": { "const": tag }, "n": of(kind) } });
    let union = json!({ "oneOf": [tagged("a", "string"), tagged("b", "integer")] });
    for (schema, given, meant) in [
        (of("integer"), json!(" 2"), json!(2)),
        (of("integer"), json!(2.0), json!(2)),
        (of("integer"), json!("2.0"), json!(2)),
        (of("number"), json!("2.5"), json!(2.5)),
        (of("boolean"), json!("True"), json!(true)),
        (of("string"), json!(7), json!("7")),
        (of("string"), json!(null), json!("absent")),
        (of(["integer", "null"]), json!("null"), json!(null)),
        (json!({ "enum": [1, 2] }), json!("2"), json!(2)),
        (json!({ "anyOf": [{ "$ref": "#/$defs/count" }, of("null")] }), json!("2"), json!(2)),
        (list, json!(r#"[{"n": "2"}]"#), json!([{ "n": 2 }])),
        (union, json!({ "tag": "b", "n": "2" }), json!({ "tag": "b", "n": 2 })),
    ] {
        assert_eq!(mended(schema.clone(), given), meant, "{schema}");
    }
}

#[test]
fn a_valid_or_doubtful_value_stays_as_it_is() {
    for (schema, given) in [
        (of("string"), json!("2")),
        (of("string"), json!("[1]")),
        (of(["string", "integer"]), json!("2")),
        (of(["string", "null"]), json!("null")),
        (of(["string", "null"]), json!(null)),
        (of("number"), json!(2.0)),
        (json!({}), json!("2")),
        (json!(true), json!(null)),
        (json!({ "anyOf": [of("integer"), {}] }), json!("2")),
        (json!({ "$ref": "#/$defs/loop" }), json!("2")),
        (json!({ "prefixItems": [of("string")], "items": of("integer") }), json!(["2"])),
        (of("integer"), json!("2.5")),
        (of("integer"), json!("007")),
        (of("number"), json!("123456789012345678901234567890")),
        (of("string"), json!(1.10)),
        (of("string"), json!(["ls", "-l"])),
        (of("boolean"), json!(1)),
    ] {
        assert_eq!(mended(schema.clone(), given.clone()), given, "{schema}");
    }
}

#[test]
fn blanks_are_absent_only_where_the_tool_says_so_and_the_argument_is_optional() {
    let properties = json!({ "text": of("string"), "glob": of("string"), "path": of("string"), "n": of("integer") });
    let mut tool =
        ToolSpec::new("tool", "", json!({ "properties": properties, "required": ["text"] }));
    let mut input = json!({ "text": "", "glob": "", "path": "0", "n": 0 });
    assert!(!mend_arguments(&tool, &mut input));
    tool.blank_is_absent = true;
    assert!(mend_arguments(&tool, &mut input));
    assert_eq!(input, json!({ "text": "", "path": "0" }));
}

/// A session whose model has called `deploy`, which takes a number and needs approval.
fn deploying(arguments: &str, rule: Option<Rule>) -> Session {
    let mut session = Session::new();
    session.change_tool("deploy", |tool| {
        tool.input_schema = json!({ "properties": { "n": of("integer") }, "required": ["n"] });
        tool.subject = Some(Subject::Text("n".into()));
    });
    session.agent.rules.extend(rule);
    let mut session = session.asking();
    session.model_ends(call("deploy", arguments), Ok(Finish::ToolCalls));
    session
}

#[test]
fn a_person_approves_the_arguments_that_will_run() {
    for arguments in [r#"{"n": "7"}"#, r#""{\"n\": 7}""#] {
        let mut session = deploying(arguments, None);
        let shown = &session.pending_requests()[0].body;
        assert_eq!(*shown, RequestBody::approval("deploy", json!({ "n": 7 })));
        session.answer(abide_schema::Answer::Allow);
        assert_eq!(session.run().started()[0].input, json!({ "n": 7 }));
    }
}

#[test]
fn a_rule_judges_the_arguments_that_will_run() {
    let session = deploying(r#"{"n": " 666"}"#, Some(Rule::deny("deploy").matching("666")));
    assert_eq!(session.failure_of_call(0).kind, FailureKind::Denied);
}

#[test]
fn nobody_is_asked_to_approve_arguments_that_cannot_fit() {
    for arguments in [r#"{"n": "seven"}"#, "{}"] {
        let session = deploying(arguments, None);
        assert_eq!(session.failure_of_call(0).kind, FailureKind::InvalidCall);
        assert!(session.rows.requests.is_empty());
    }
}
