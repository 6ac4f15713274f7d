//! Which notices a decision leads to.

use abide_schema::{
    Answer, Notice, NoticeBody, Request, RequestBody, RequestEnd, RequestKind, Resolution,
};

use crate::{
    Event, EventBody as E, State,
    ports::{Location, NoticeRow},
    projection::Change,
};

/// The notices of a decision that made these `changes` and `events`, and has led to `state`.
pub(crate) fn of_decision(state: &State, changes: &[Change], events: &[Event]) -> Vec<NoticeRow> {
    let parkings = events.iter().filter_map(|event| match &event.body {
        E::Parked { reason } => Some(NoticeBody::session_parked(reason.clone())),
        _ => None,
    });
    let profile = &state.profile;
    let row = |body| {
        let mut notice = Notice::new(body, profile.id.clone(), state.time_updated);
        notice.root = profile.root().clone();
        notice.tenant.clone_from(&profile.tenant);
        NoticeRow { notice, location: Location::of(profile) }
    };
    changes.iter().filter_map(of_change).chain(parkings).map(row).collect()
}

/// A request's row is written when it opens and when it closes, and a prompt's once with its verdict.
fn of_change(change: &Change) -> Option<NoticeBody> {
    match change {
        Change::Request(request) => Some(of_request(request)),
        Change::Input(input) => input.verdict.as_ref().map(|verdict| {
            let error = verdict.error.as_ref().map(|error| error.kind);
            NoticeBody::prompt_ended(input.id.clone(), verdict.status, error)
        }),
        _ => None,
    }
}

fn of_request(Request { id, body, resolution, .. }: &Request) -> NoticeBody {
    let request = id.clone();
    let status = match resolution {
        None => {
            let (kind, tool) = match body {
                RequestBody::Approval { tool, .. } => (RequestKind::Approval, Some(tool.clone())),
                _ => (RequestKind::Question, None),
            };
            return NoticeBody::request_opened(request, kind, tool);
        }
        Some(Resolution::Answered { answer: Answer::Allow | Answer::AllowSession, .. }) => {
            RequestEnd::Allowed
        }
        Some(Resolution::Answered { answer: Answer::Text { .. }, .. }) => RequestEnd::Answered,
        Some(Resolution::Answered { .. }) => RequestEnd::Denied,
        Some(Resolution::Expired) => RequestEnd::Expired,
        Some(_) => RequestEnd::Withdrawn,
    };
    NoticeBody::request_closed(request, status)
}
