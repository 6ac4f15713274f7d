//! `question`, `todo`, and which tools ask for approval.

use abide_domain::ports::ToolError;
use abide_schema::{EffectClass, TodoStatus};
use abide_tools::{Builtins, Question, Todo};
use serde_json::json;

use crate::harness::Session;

#[test]
fn the_tools_that_change_things_ask_and_are_never_repeated() {
    let tools = Builtins::new().tools();
    let names: Vec<_> = tools.iter().map(|tool| &tool.spec().name).collect();
    assert_eq!(names, ["bash", "read", "write", "edit", "grep", "glob", "question", "todo"]);
    for spec in tools.iter().map(|tool| tool.spec()) {
        let changes = ["bash", "write", "edit"].contains(&spec.name.as_str());
        assert_eq!((spec.needs_approval, spec.effect == EffectClass::Unsafe), (changes, changes));
        assert!(spec.timeout.is_some() && spec.concurrency.is_some());
    }
}

#[tokio::test]
async fn a_question_is_asked_and_then_answered() {
    let (mut session, tool) = (Session::new(), Question::new());
    let input = json!({"question": "Which?", "options": ["a", "b"]});
    let question = abide_schema::Question::new("Which?").with_options(["a", "b"]);
    assert_eq!(session.call(&tool, input.clone()).await, Err(ToolError::Ask(question.clone())));
    session.answers.push((question, "neither".into()));
    assert_eq!(session.text(&tool, input).await, "neither");
    session.refuses(&tool, json!({"question": " "}), "blank").await;
}

#[tokio::test]
async fn todo_replaces_the_list() {
    let (session, tool) = (Session::new(), Todo::new());
    let list = |text, status| json!({"todos": [{"text": text, "status": status}]});
    let output = session.call(&tool, list("a", "in_progress")).await.unwrap();
    let todo = abide_schema::Todo::new("a", TodoStatus::InProgress);
    assert_eq!(output.todos, Some(vec![todo]));
    session.refuses(&tool, list("a", "done"), "todos[0].status: unknown variant").await;
    session.refuses(&tool, list("", "pending"), "todos[0].text").await;
}
