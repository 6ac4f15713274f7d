//! Which notices a decision leads to.

use abide_schema::{
    Answer, Closing, Notice, NoticeBody, Request, RequestBody, RequestKind, Resolution,
};

use crate::{
    Event, EventBody as E, State,
    ports::{NoticeRow, Origin},
    projection::Change,
};

/// The notices of a decision that made these `changes` and `events`, and has led to `state`.
pub(crate) fn of_decision(state: &State, changes: &[Change], events: &[Event]) -> Vec<NoticeRow> {
    let parkings = events.iter().filter_map(|event| match &event.body {
        E::Parked { reason } => Some(NoticeBody::SessionParked { reason: reason.clone() }),
        _ => None,
    });
    let profile = &state.profile;
    let row = |body| {
        let mut notice = Notice::new(body, profile.id.clone(), state.time_updated);
        notice.root = profile.root().clone();
        notice.tenant.clone_from(&profile.tenant);
        NoticeRow { notice, origin: Origin::of(profile) }
    };
    changes.iter().filter_map(of_change).chain(parkings).map(row).collect()
}

/// A request's row is written when it opens and when it closes, and a prompt's once with its verdict.
fn of_change(change: &Change) -> Option<NoticeBody> {
    match change {
        Change::Request(request) => Some(of_request(request)),
        Change::Input(input) => input.verdict.as_ref().map(|verdict| NoticeBody::PromptEnded {
            prompt: input.id.clone(),
            status: verdict.status,
            error: verdict.error.as_ref().map(|error| error.kind),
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
            return NoticeBody::RequestOpened { request, kind, tool };
        }
        Some(Resolution::Answered { answer: Answer::Allow | Answer::AllowSession, .. }) => {
            Closing::Allowed
        }
        Some(Resolution::Answered { answer: Answer::Text { .. }, .. }) => Closing::Answered,
        Some(Resolution::Answered { .. }) => Closing::Denied,
        Some(Resolution::Expired) => Closing::Expired,
        Some(_) => Closing::Withdrawn,
    };
    NoticeBody::RequestClosed { request, status }
}
