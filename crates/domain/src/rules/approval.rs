//! Approvals and questions. Each is bound to the call that asked it, and the first answer wins.
//! One that expires counts as denied.

use abide_schema::{
    Answer, PartIndex, Question, Request, RequestBody, RequestId, Resolution, Timestamp, ToolSpec,
};
use serde_json::Value;

use crate::{
    Decision, Effect, Event, EventBody as E, Lookup, Rejection, State,
    machine::evolve::Rows,
    projection::Change,
    rules::{call::Consent, deadline},
    text::{is_shallow, parse_arguments},
};

/// How many questions the application can have open in one session.
const MAX_OPEN_QUESTIONS: usize = 100;
const MAX_REASON_BYTES: usize = 16 << 10;

impl Decision {
    pub(crate) fn ask(&mut self, id: &RequestId, question: &Question) -> Result<(), Rejection> {
        let open = self.state.requests.iter().filter(|request| request.part.is_none()).count();
        if open >= MAX_OPEN_QUESTIONS {
            let message = format!("the session already has {open} open questions; answer some");
            return Err(Rejection::Conflict(message));
        }
        let expires_at = self.expiry(None);
        self.emit(E::QuestionAsked {
            id: id.clone(),
            part: None,
            question: question.clone(),
            expires_at,
        });
        Ok(())
    }

    /// Defers a call whose tool asks for approval. The error is what the model is told instead.
    pub(crate) fn escalate(&mut self, part: PartIndex, reason: String) -> Result<(), String> {
        // A tool whose reason keeps changing would otherwise ask for ever.
        if self.state.call_record(part).is_some_and(|record| record.escalation.is_some()) {
            return Err("The call was not run: it now needs approval for another reason than the \
                        one that was approved. Call the tool again."
                .into());
        }
        if reason.len() > MAX_REASON_BYTES {
            return Err(format!(
                "The tool's reason for approval is over {MAX_REASON_BYTES} bytes."
            ));
        }
        self.emit(E::ToolEscalated { part, reason });
        Ok(())
    }

    /// When a request that is made now expires.
    pub(crate) fn expiry(&self, tool: Option<&ToolSpec>) -> Option<Timestamp> {
        let timeout = tool.and_then(|tool| tool.approval_timeout).or(self.policy.approval_timeout);
        timeout.map(|timeout| deadline::after(self.now.time, timeout))
    }

    pub(crate) fn answer(
        &mut self,
        id: &RequestId,
        answer: &Answer,
        by: &str,
        lookup: &Lookup,
    ) -> Result<(), Rejection> {
        if let Some(request) = self.state.requests.iter().find(|request| request.id == *id) {
            // No runtime may have been up to record the expiry.
            if request.expires_at.is_some_and(|at| at <= self.now.time) {
                return Err(Rejection::AnswerConflict(id.clone()));
            }
            check_fit(request, answer)?;
            self.emit(E::RequestAnswered { id: id.clone(), answer: answer.clone(), by: by.into() });
        } else {
            let row = lookup.request.as_ref().ok_or_else(|| Rejection::NoRequest(id.clone()))?;
            match &row.resolution {
                None => return Err(Rejection::Stale),
                Some(Resolution::Answered { answer: first, .. }) if agree(first, answer) => {}
                Some(_) => return Err(Rejection::AnswerConflict(id.clone())),
            }
        }
        self.effects.push(Effect::Wake);
        Ok(())
    }
}

/// Whether the second answer asks for nothing that the first did not give.
fn agree(first: &Answer, second: &Answer) -> bool {
    first == second
        || matches!(
            (first, second),
            (Answer::Deny { .. }, Answer::Deny { .. }) | (Answer::AllowSession, Answer::Allow)
        )
}

fn check_fit(request: &Request, answer: &Answer) -> Result<(), Rejection> {
    let advice = match (&request.body, answer) {
        (RequestBody::Approval { .. }, Answer::Text { .. }) => "an approval: allow or deny it",
        (RequestBody::Approval { once: true, .. }, Answer::AllowSession) => {
            "of a tool that cannot be allowed for the session: allow or deny this call"
        }
        (RequestBody::Question(_), Answer::Allow | Answer::AllowSession) => {
            "a question: answer it with text, or deny it"
        }
        _ => return Ok(()),
    };
    Err(Rejection::Invalid(format!("{} is {advice}", request.id)))
}

fn put(request: &Request, rows: &mut Rows) {
    rows.put(|| Change::Request(Box::new(request.clone())));
}

impl State {
    /// The request that this call waits for.
    pub(crate) fn request_of(&self, part: PartIndex) -> Option<&Request> {
        self.requests.iter().find(|request| request.part == Some(part))
    }

    /// An earlier approval was given without this reason, so it no longer counts.
    pub(crate) fn on_escalated(&mut self, part: PartIndex, reason: &str) {
        if let Some(record) = self.call_record_mut(part) {
            record.escalation = Some(reason.into());
            record.consent = Consent::NotGiven;
        }
    }

    pub(crate) fn on_approval_asked(
        &mut self,
        event: &Event,
        id: &RequestId,
        part: PartIndex,
        expires_at: Option<Timestamp>,
        is_once: bool,
        rows: &mut Rows,
    ) {
        let Some(call) = self.open_call(part) else { return };
        let input = parse_arguments(&call.arguments).map(Value::Object).ok().filter(is_shallow);
        let mut body = RequestBody::approval(&call.name, input.unwrap_or_default());
        if let RequestBody::Approval { reason, once, .. } = &mut body {
            *once = is_once;
            *reason = self.reason_for_asking(part);
        }
        self.open_request(event, id, Some(part), body, expires_at, rows);
    }

    pub(crate) fn on_question_asked(
        &mut self,
        event: &Event,
        id: &RequestId,
        part: Option<PartIndex>,
        question: &Question,
        expires_at: Option<Timestamp>,
        rows: &mut Rows,
    ) {
        let part = part.filter(|part| self.call_record(*part).is_some());
        self.open_request(
            event,
            id,
            part,
            RequestBody::Question(question.clone()),
            expires_at,
            rows,
        );
    }

    fn open_request(
        &mut self,
        event: &Event,
        id: &RequestId,
        part: Option<PartIndex>,
        body: RequestBody,
        expires_at: Option<Timestamp>,
        rows: &mut Rows,
    ) {
        let session = self.profile.id.clone();
        let mut request = Request::new(id.clone(), session, event.seq, event.time, body);
        request.message = part.and(self.open_message());
        request.part = part;
        request.tenant.clone_from(&self.profile.tenant);
        request.expires_at = expires_at;
        put(&request, rows);
        self.requests.push(request);
    }

    pub(crate) fn on_answered(
        &mut self,
        id: &RequestId,
        answer: &Answer,
        by: &str,
        rows: &mut Rows,
    ) {
        let resolution = Resolution::answered(answer.clone(), by);
        let Some(request) = self.close_request(id, resolution, rows) else { return };
        if let (RequestBody::Approval { tool, .. }, Answer::AllowSession) = (&request.body, answer)
        {
            self.grants.insert(tool.clone());
        }
        let Some(record) = request.part.and_then(|part| self.call_record_mut(part)) else { return };
        match (request.body, answer) {
            (RequestBody::Approval { .. }, Answer::Allow | Answer::AllowSession) => {
                record.consent = Consent::Approved;
            }
            (RequestBody::Question(question), Answer::Text { text }) => {
                record.answers.push((question, text.clone()));
            }
            (body, refusal) => record.consent = Consent::Refused(refusal_text(&body, refusal)),
        }
    }

    pub(crate) fn on_expired(&mut self, id: &RequestId, rows: &mut Rows) {
        let Some(request) = self.close_request(id, Resolution::Expired, rows) else { return };
        let text = match request.body {
            RequestBody::Question(_) => "The question expired: nobody answered it in time.",
            _ => "The request for approval expired: nobody answered in time. The call was not run.",
        };
        if let Some(record) = request.part.and_then(|part| self.call_record_mut(part)) {
            record.consent = Consent::Refused(text.into());
        }
    }

    fn close_request(
        &mut self,
        id: &RequestId,
        resolution: Resolution,
        rows: &mut Rows,
    ) -> Option<Request> {
        let index = self.requests.iter().position(|request| request.id == *id)?;
        let mut request = self.requests.remove(index);
        request.resolution = Some(resolution);
        put(&request, rows);
        Some(request)
    }

    pub(crate) fn withdraw_requests(&mut self, ended: impl Fn(&Request) -> bool, rows: &mut Rows) {
        for mut request in self.requests.extract_if(.., |request| ended(request)) {
            request.resolution = Some(Resolution::Withdrawn);
            put(&request, rows);
        }
    }
}

fn refusal_text(asked: &RequestBody, answer: &Answer) -> String {
    let refusal = match asked {
        RequestBody::Question(_) => "The user declined to answer.",
        _ => "The user denied this call, and it was not run.",
    };
    match answer {
        Answer::Deny { reason: Some(reason) } => format!("{refusal} Their reason: {reason}"),
        _ => refusal.to_owned(),
    }
}

#[cfg(test)]
mod tests;
