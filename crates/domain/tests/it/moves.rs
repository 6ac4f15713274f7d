//! All that can happen to a session, in any order. Values come from small sets, so that they meet.

use std::{sync::Arc, time::Duration};

use abide_domain::{
    Action, Admission, GuardVerdict, Output, PartKind, Report, Signal, ToolEnd,
    ports::{Suspension, Task, ToolError},
};
use abide_schema::{
    Answer, Blob, Definition, Delivery, FailureKind, Finish, Pdf, Permission, Prompt,
    ProviderError, Question, RemoteTool, ReportedUsage, Schedule, Setup, StreamItem, Timestamp,
    ToolOutput,
};
use proptest::{collection::vec, option, prelude::*, sample::select};
use serde_json::{Value, json};

/// A number in a move picks among what there is when it is played.
#[derive(Debug, Clone)]
pub(crate) enum Move {
    Act(Action),
    Answer(usize, Answer),
    Ask,
    StageRevert(usize),
    /// A call that has started saves a file.
    SaveFile(usize),
    RevertWithFiles,
    /// The session gives way to its fork, at a message or at its end.
    Fork(Option<usize>),
    /// The open stream yields these, and maybe ends.
    Stream(Vec<StreamItem>, Option<Option<ProviderError>>),
    EndCall(usize, ToolEnd),
    /// A signal that may make no sense now.
    Signal(Signal),
    /// The context source reads as this from now on.
    Source(Result<Option<String>, String>),
    Wait(Duration),
    /// A callback for one of the calls that have started.
    CallBack(usize),
    /// A worker claims all that is on offer, or else reports on one of its claims.
    Work(usize, Report),
    /// Deadlines are acted on, and what is owed to children is delivered.
    Upkeep,
    /// A child finishes its task.
    EndChild,
    /// The children start, and the user then interrupts. Chance alone seldom gives that order.
    StopChildren,
    Crash,
}

/// Each move, with whether the owner gets to advance after it.
pub(crate) type Game = Vec<(Move, bool)>;

pub(crate) fn game(length: usize) -> impl Strategy<Value = Game> {
    vec((any_move(), prop::bool::weighted(0.85)), 1..length)
}

pub(crate) fn admit(id: &str, prompt: Prompt, delivery: Delivery, resume: bool) -> Action {
    Action::Admit(Admission { id: id.parse().unwrap(), prompt: Arc::new(prompt), delivery, resume })
}

pub(crate) fn part(
    id: &str,
    start: StreamItem,
    text: &str,
    opaque: Option<Value>,
) -> Vec<StreamItem> {
    let end = match &start {
        StreamItem::CallStart { name, .. } => {
            StreamItem::CallEnd { id: id.into(), name: name.clone(), opaque }
        }
        _ => StreamItem::End { id: id.into(), opaque },
    };
    vec![start, StreamItem::Delta { id: id.into(), text: text.into() }, end]
}

fn any_move() -> impl Strategy<Value = Move> {
    let answers = vec![
        Answer::Allow,
        Answer::AllowSession,
        Answer::Deny { reason: None },
        Answer::Text { text: "blue".into() },
    ];
    let sources =
        vec![Ok(None), Ok(Some("one".into())), Ok(Some("two".into())), Err("down".into())];
    prop_oneof![
        12 => admission().prop_map(Move::Act),
        8 => action().prop_map(Move::Act),
        8 => (0..8_usize, select(answers)).prop_map(|(n, answer)| Move::Answer(n, answer)),
        1 => Just(Move::Ask),
        2 => (0..16_usize).prop_map(Move::StageRevert),
        2 => (0..3_usize).prop_map(Move::SaveFile),
        1 => Just(Move::RevertWithFiles),
        1 => option::of(0..16_usize).prop_map(Move::Fork),
        30 => response(),
        12 => (0..4_usize, tool_end()).prop_map(|(n, end)| Move::EndCall(n, end)),
        4 => signal().prop_map(Move::Signal),
        2 => select(sources).prop_map(Move::Source),
        6 => select(vec![1, 60, 100_000]).prop_map(|s| Move::Wait(Duration::from_secs(s))),
        5 => Just(Move::Crash),
        2 => (0..3_usize).prop_map(Move::CallBack),
        8 => (0..3_usize, report()).prop_map(|(n, report)| Move::Work(n, report)),
        8 => Just(Move::Upkeep),
        2 => Just(Move::EndChild),
        6 => Just(Move::StopChildren),
    ]
}

/// `pay` is unsafe and defers, and `screen` is guarded and repeatable.
pub(crate) fn definition() -> Definition {
    let [mut pay, mut screen] = ["pay", "screen"].map(|it| RemoteTool::new(it, "", <_>::default()));
    (pay.defers, screen.guarded, screen.repeatable) = (true, true, true);
    (pay.timeout_ms, screen.timeout_ms) = (Some(90_000), Some(90_000));
    Definition::new([pay, screen])
}

fn report() -> impl Strategy<Value = Report> {
    let verdict = |permission| Report::Verdict(GuardVerdict::new(permission, None));
    select(vec![
        Report::Result(Ok("paid".into())),
        Report::Progress("paying".into()),
        Report::Defer(None),
        Report::Release,
        Report::Lost,
        verdict(Permission::Allow),
        verdict(Permission::Ask),
        verdict(Permission::Deny),
    ])
}

fn admission() -> impl Strategy<Value = Action> {
    (0..40_usize, prop::bool::weighted(0.85)).prop_map(|(n, resume)| {
        let mut prompt =
            Prompt::new(if n == 1 { " ".into() } else { "é\0 ".repeat(1 + n % 3 * 90) });
        prompt.output_schema = (n % 8 == 0).then(|| json!({ "type": "object" }));
        prompt.pdfs.extend((n % 5 == 0).then(|| Pdf::new(&Blob::new(*b"%PDF-"), "a.pdf")));
        prompt.at = (n % 7 == 3).then_some(Timestamp(90_000));
        let delivery = if n % 2 == 0 { Delivery::Steer } else { Delivery::Queue };
        admit(&format!("p{}", n % 32), prompt, delivery, resume)
    })
}

fn action() -> impl Strategy<Value = Action> {
    let configure = |budget| {
        let mut setup = Setup::default();
        setup.token_budget = budget;
        Action::Configure { from: Setup::default(), to: setup }
    };
    let name = || option::of(Just("other".to_owned()));
    prop_oneof![
        2 => (0..32).prop_map(|n| Action::Cancel(format!("p{n}").parse().unwrap())),
        3 => (0..32).prop_map(|n| Action::Retry(format!("r{n}").parse().unwrap())),
        2 => Just(Action::Define(Arc::new(definition()))),
        3 => Just(Action::Resume),
        3 => Just(Action::Interrupt),
        3 => Just(Action::Compact),
        3 => Just(Action::CommitRevert),
        2 => Just(Action::ClearRevert),
        1 => Just(Action::SetSchedule(Schedule::new("daily".into(), "@daily".into(), "UTC".into(), "Report".into(), Timestamp(1)))),
        1 => name().prop_map(Action::SwitchAgent),
        1 => name().prop_map(Action::SwitchModel),
        1 => option::of(Just(500)).prop_map(configure),
        1 => text().prop_map(Action::Synthetic),
        1 => text().prop_map(|output| Action::Shell { command: "ls".into(), output }),
    ]
}

fn text() -> impl Strategy<Value = String> {
    select(vec![String::new(), " \n".into(), "{}".into(), "é\0".into(), "long ".repeat(120)])
}

fn opaque() -> impl Strategy<Value = Value> {
    select(vec![json!(null), json!("signed"), json!({ "b": 0.1, "a": [u64::MAX, -1e300] })])
}

fn id() -> impl Strategy<Value = String> {
    select(vec!["a", "b", "c", "", "call_3_0", "not valid"]).prop_map(Into::into)
}

fn tool() -> impl Strategy<Value = String> {
    let names = vec![
        "charge",
        "charge",
        "lookup",
        "lookup",
        "deploy",
        "deploy",
        "task",
        "export",
        "pay",
        "screen",
        "no such tool",
    ];
    select(names).prop_map(Into::into)
}

fn finish() -> impl Strategy<Value = StreamItem> {
    use Finish::{Error, Length, Other, Pause, Refusal, Stop, ToolCalls};
    select(vec![Stop, Stop, Stop, Stop, ToolCalls, ToolCalls, Pause, Length, Refusal, Error, Other])
        .prop_map(|reason| StreamItem::Finish { reason })
}

fn error() -> impl Strategy<Value = ProviderError> {
    let error = |kind| ProviderError::new(kind, "it failed");
    select(vec![
        error(FailureKind::Transient),
        error(FailureKind::Transient).retry_after(Duration::ZERO),
        error(FailureKind::Transient).retry_after(Duration::MAX),
        error(FailureKind::ContextOverflow),
        error(FailureKind::ContextOverflow),
        error(FailureKind::InvalidRequest).refusing_reasoning(),
        error(FailureKind::InvalidRequest).refusing_images(),
        error(FailureKind::Auth),
        error(FailureKind::Quota),
    ])
}

fn any_item() -> impl Strategy<Value = StreamItem> {
    let count = || option::of(select(vec![0.0, 300.0, -1.0, f64::NAN, f64::MAX]));
    prop_oneof![
        id().prop_map(|id| StreamItem::TextStart { id }),
        id().prop_map(|id| StreamItem::ReasoningStart { id }),
        (id(), tool(), any::<bool>()).prop_map(|(id, name, hosted)| StreamItem::CallStart {
            id,
            name,
            hosted
        }),
        (id(), text()).prop_map(|(id, text)| StreamItem::Delta { id, text }),
        (id(), option::of(opaque())).prop_map(|(id, opaque)| StreamItem::End { id, opaque }),
        (id(), tool()).prop_map(|(id, name)| StreamItem::CallEnd { id, name, opaque: None }),
        (id(), opaque()).prop_map(|(id, opaque)| hosted_result(id, opaque)),
        opaque().prop_map(|opaque| StreamItem::Opaque { opaque }),
        (count(), count())
            .prop_map(|(input, output)| { StreamItem::Usage(ReportedUsage::new(input, output)) }),
        finish(),
    ]
}

fn hosted_result(id: String, opaque: Value) -> StreamItem {
    StreamItem::HostedResult { id, name: None, result: Ok("found".into()), opaque }
}

fn whole_part() -> impl Strategy<Value = Vec<StreamItem>> {
    let arguments = select(vec!["{}", "{}", "", r#"{"n":1}"#, r#"{"n":"#]);
    let call = |id: &str, name, hosted| StreamItem::CallStart { id: id.into(), name, hosted };
    prop_oneof![
        4 => (text(), option::of(opaque())).prop_map(|(text, opaque)| {
            part("t", StreamItem::TextStart { id: "t".into() }, &text, opaque)
        }),
        1 => (text(), option::of(opaque())).prop_map(|(text, opaque)| {
            part("r", StreamItem::ReasoningStart { id: "r".into() }, &text, opaque)
        }),
        5 => (id(), tool(), arguments).prop_map(move |(id, name, arguments)| {
            part(&id, call(&id, name, false), arguments, None)
        }),
        1 => (id(), option::of(opaque())).prop_map(move |(id, result)| {
            let mut items = part(&id, call(&id, "search".into(), true), "{}", None);
            items.extend(result.map(|opaque| hosted_result(id, opaque)));
            items
        }),
        2 => any_item().prop_map(|item| vec![item]),
    ]
}

fn response() -> impl Strategy<Value = Move> {
    let parts = || vec(whole_part(), 0..4).prop_map(|parts| parts.concat());
    prop_oneof![
        12 => (parts(), finish())
            .prop_map(|(items, end)| Move::Stream([items, vec![end]].concat(), Some(None))),
        3 => parts().prop_map(|items| Move::Stream(items, None)),
        3 => error().prop_map(|error| Move::Stream(Vec::new(), Some(Some(error)))),
        1 => error().prop_map(|error| {
            let usage = StreamItem::Usage(ReportedUsage::new(Some(300.0), None));
            Move::Stream(vec![usage], Some(Some(error)))
        }),
        1 => (parts(), option::of(error())).prop_map(|(items, end)| Move::Stream(items, Some(end))),
        1 => vec(any_item(), 0..8).prop_map(|items| Move::Stream(items, None)),
    ]
}

fn tool_end() -> impl Strategy<Value = ToolEnd> {
    let failure = |error| ToolEnd::Returned(Err(error));
    prop_oneof![
        4 => text().prop_map(|text| ToolEnd::Returned(Ok(text.into()))),
        2 => Just(failure(ToolError::Ask(Question::new("Which?")))),
        1 => Just(failure(ToolError::NeedsApproval("It is unusual".into()))),
        2 => Just(failure(ToolError::UnknownOutcome("the server died".into()))),
        5 => select(vec![
            Suspension::For(Duration::from_secs(60)),
            Suspension::Callback(None),
            Suspension::Child(Box::new(Task::new("Do it"))),
            Suspension::Child(Box::new(Task::new("Hurry").timeout(Duration::ZERO))),
        ])
        .prop_map(move |suspension| failure(ToolError::Suspend(suspension))),
        3 => select(vec![
            ToolEnd::Returned(Ok(ToolOutput::default().with_todos(Vec::new()))),
            failure(ToolError::new("")),
            failure(ToolError::InvalidInput("no".into())),
            ToolEnd::TimedOut(None),
            ToolEnd::Panicked("oops".into()),
            ToolEnd::Dropped,
        ]),
    ]
}

fn signal() -> impl Strategy<Value = Signal> {
    prop_oneof![
        Just(Signal::Drain),
        Just(Signal::Abort),
        Just(Signal::Advance),
        (0..3_usize, text()).prop_map(|(part, text)| Signal::Progress(part, text)),
        (100..102_usize, tool_end()).prop_map(|(part, end)| Signal::ToolEnded(part, end)),
        Just(Signal::Output(Output::Started(usize::MAX, PartKind::Text))),
    ]
}
