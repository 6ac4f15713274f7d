use std::sync::Arc;

use abide_schema::{Blob, FailureKind, OutcomeStatus, Pdf, ToolOutput};

use super::check_pdf;
use crate::{
    Action, Block, Item, ModelSpec, ToolEnd,
    machine::testing::{Decided, Session, admission},
};

const WHOLE: &[u8] = b"%PDF-1.7\n1 0 obj\n<<>>\nendobj\nstartxref\n9\n%%EOF\r\n";

fn pdf(name: &str) -> Pdf {
    Pdf::new(&Blob::new(WHOLE), name)
}

fn attach(session: &mut Session) -> Decided {
    let mut admission = admission("p1");
    Arc::make_mut(&mut admission.prompt).pdfs.push(pdf("a.pdf"));
    session.act(Action::Admit(admission)).unwrap();
    session.run()
}

/// The names of the PDFs in the request, and how many notes stand for others.
fn sent(decided: &Decided) -> (Vec<String>, usize) {
    let items = Vec::from_iter(decided.request().unwrap().items());
    let pdfs = items.iter().flat_map(|item| match item {
        Item::User { pdfs, .. } => pdfs.clone(),
        Item::Assistant(blocks) => match blocks.last() {
            Some(Block::Call { pdfs, .. }) => pdfs.clone(),
            _ => Vec::new(),
        },
        Item::System(_) => Vec::new(),
    });
    (pdfs.map(|pdf| pdf.name).collect(), format!("{items:?}").matches("is left out").count())
}

#[test]
fn only_a_whole_pdf_within_the_limit_passes() {
    assert_eq!(check_pdf(WHOLE), Ok(()));
    let cause = |bytes: &[u8]| check_pdf(bytes).unwrap_err().to_string();
    assert!(cause(b"").contains("not a PDF") && cause(b"<html>").contains("not a PDF"));
    assert!(cause(&WHOLE[..25]).contains("cut off"));
    assert!(cause(&vec![0; Blob::MAX_BYTES + 1]).contains("larger than the limit"));
}

#[test]
fn a_model_that_takes_no_pdfs_gets_a_note() {
    let mut session = Session::new();
    session.agent.model.takes_pdfs = false;
    assert_eq!(sent(&attach(&mut session)), (vec![], 1));
}

#[test]
fn a_refusal_costs_only_the_pdfs_that_are_new_to_the_model() {
    for refusal in [FailureKind::InvalidRequest, FailureKind::Unknown] {
        let mut session = Session::new();
        assert_eq!(sent(&attach(&mut session)), (vec!["a.pdf".into()], 0));
        session.model_calls(&["lookup"]);
        session
            .tool_ends(0, ToolEnd::Returned(Ok(ToolOutput::from("Read").with_pdf(pdf("b.pdf")))));
        assert_eq!(sent(&session.model_fails(refusal)), (vec!["a.pdf".into()], 1));

        session.model_fails(refusal);
        assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Failed, Some(refusal))));
    }
}

#[test]
fn a_pdf_that_alone_overflows_the_window_gives_way_to_a_note() {
    let mut session = Session::new();
    attach(&mut session);
    assert_eq!(sent(&session.model_fails(FailureKind::ContextOverflow)), (vec![], 1));
}

#[test]
fn another_model_still_gets_what_one_has_refused() {
    let mut session = Session::new();
    session.agent.fallbacks = vec![ModelSpec::new("test/second")];
    attach(&mut session);
    session.model_fails(FailureKind::InvalidRequest);
    assert_eq!(sent(&session.model_fails(FailureKind::Quota)), (vec!["a.pdf".into()], 0));
}
