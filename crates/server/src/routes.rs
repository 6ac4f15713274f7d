//! Every route, once. The router and the OpenAPI document are both made from these tables.

use std::sync::Arc;

use axum::{
    handler::Handler,
    routing::{MethodFilter, MethodRouter, on},
};

use crate::{
    api::{
        calls, control, events, history, log, meta, prompts, requests, schedules, sessions,
        transfer,
    },
    inspector,
    openapi::{Operation, Signature},
    state::ServerState,
};

pub(crate) struct Route {
    pub(crate) method: &'static str,
    pub(crate) path: &'static str,
    pub(crate) name: &'static str,
    pub(crate) summary: &'static str,
    pub(crate) handler: MethodRouter<Arc<ServerState>>,
    pub(crate) describe: fn(&mut Operation),
}

macro_rules! routes {
    ($(#[doc = $summary:literal] $method:ident $path:literal $name:ident => $handler:path;)*) => {
        vec![$(Route::new(
            (stringify!($method), MethodFilter::$method),
            $path,
            stringify!($name),
            $summary.trim(),
            $handler,
        )),*]
    };
}

/// The routes that need no token.
pub(crate) fn open() -> Vec<Route> {
    routes! {
        /// The inspector page
        GET "/" getInspector => inspector::page;
        /// Whether the process is alive
        GET "/healthz" getHealth => meta::health;
        /// Whether it can accept work: 503 while the store cannot be written, or at shutdown
        GET "/readyz" getReadiness => meta::readiness;
        /// This document
        GET "/openapi.json" getOpenApi => meta::spec;
    }
}

pub(crate) fn guarded() -> Vec<Route> {
    routes! {
        /// The agents and models that a request can choose from
        GET "/v1/server" getServer => meta::info;

        /// Create a session, or adopt the one with this id as it is
        POST "/v1/sessions" createSession => sessions::create;
        /// List sessions, newest first
        GET "/v1/sessions" listSessions => sessions::list;
        /// Get a session
        GET "/v1/sessions/{id}" getSession => sessions::get;
        /// Delete a session that is not running, and its descendants, for good
        DELETE "/v1/sessions/{id}" deleteSession => sessions::delete;
        /// Use another agent from the next step on
        PUT "/v1/sessions/{id}/agent" switchAgent => sessions::switch_agent;
        /// Use another model from the next step on
        PUT "/v1/sessions/{id}/model" switchModel => sessions::switch_model;
        /// Change the session's budgets; one that was spent and is raised lets it go on
        PUT "/v1/sessions/{id}/budget" setBudget => sessions::set_budget;
        /// Use this system text and these tools from the next step on
        PUT "/v1/sessions/{id}/definition" setDefinition => sessions::define;
        /// Get the session's own definition
        GET "/v1/sessions/{id}/definition" getDefinition => sessions::definition;

        /// Admit a prompt, once for each id
        POST "/v1/sessions/{id}/prompts" sendPrompt => prompts::send;
        /// List the inbox: the prompts that have not yet entered the conversation
        GET "/v1/sessions/{id}/prompts" listPendingPrompts => prompts::inbox;
        /// Get a prompt, or wait for its outcome
        GET "/v1/sessions/{id}/prompts/{prompt}" getPrompt => prompts::get;
        /// Take a prompt out of the inbox
        DELETE "/v1/sessions/{id}/prompts/{prompt}" cancelPrompt => prompts::cancel;
        /// Run the failed last turn again, without repeating the user's text
        POST "/v1/sessions/{id}/retry" retryTurn => prompts::retry;

        /// Add a schedule, or replace the one of this name
        PUT "/v1/sessions/{id}/schedules/{name}" setSchedule => schedules::set;
        /// List the schedules, by name
        GET "/v1/sessions/{id}/schedules" listSchedules => schedules::list;
        /// Get a schedule
        GET "/v1/sessions/{id}/schedules/{name}" getSchedule => schedules::get;
        /// Remove a schedule
        DELETE "/v1/sessions/{id}/schedules/{name}" removeSchedule => schedules::remove;

        /// Read the transcript
        GET "/v1/sessions/{id}/messages" listMessages => history::messages;
        /// Follow the events, and the output as it arrives
        GET "/v1/sessions/{id}/events" streamEvents => events::stream;
        /// Read the events, a page at a time
        GET "/v1/sessions/{id}/log" listEvents => log::list;
        /// Read the to-do list
        GET "/v1/sessions/{id}/todos" listTodos => history::todos;
        /// Get an image, a PDF or a tool's long output
        GET "/v1/sessions/{id}/blobs/{blob}" getBlob => history::blob;
        /// Get the body that the session would send to its model next
        GET "/v1/sessions/{id}/next-request" getNextRequest => history::next_request;
        /// Export the session with its blobs, as JSON Lines
        GET "/v1/sessions/{id}/export" exportSession => transfer::export;
        /// Create or extend the session from its export; it starts no work
        POST "/v1/sessions/{id}/import" importSession => transfer::import;

        /// Stop the current work
        POST "/v1/sessions/{id}/interrupt" interruptSession => control::interrupt;
        /// Run all pending input, unpark the session, and end a wait before a retry
        POST "/v1/sessions/{id}/resume" resumeSession => control::resume;
        /// Have older history summarized
        POST "/v1/sessions/{id}/compact" compactSession => control::compact;
        /// Copy the conversation into a new session
        POST "/v1/sessions/{id}/fork" forkSession => control::fork;
        /// Go back to an earlier message; no file is restored
        POST "/v1/sessions/{id}/revert" revertSession => control::revert;
        /// Drop a staged revert
        DELETE "/v1/sessions/{id}/revert" clearRevert => control::clear_revert;

        /// List pending approvals and questions
        GET "/v1/requests" listRequests => requests::list;
        /// Get an approval or a question, pending or not
        GET "/v1/requests/{id}" getRequest => requests::get;
        /// Answer it; the first answer wins
        POST "/v1/requests/{id}" answerRequest => requests::answer;

        /// Claim calls that are offered to workers, oldest first
        POST "/v1/calls/claim" claimCalls => calls::claim;
        /// End a claimed call's guard stage
        POST "/v1/calls/{id}/verdict" sendVerdict => calls::verdict;
        /// Keep a claim, and learn whether its call has been cancelled
        POST "/v1/calls/{id}/heartbeat" sendHeartbeat => calls::heartbeat;
        /// Give up a claim, and have the call wait for a callback
        POST "/v1/calls/{id}/defer" deferCall => calls::defer;
        /// Give up a claim on a call that has not started, and have it offered again
        POST "/v1/calls/{id}/release" releaseCall => calls::release;
        /// Give a claimed or deferred call its result; the first result wins
        POST "/v1/calls/{id}/result" sendResult => calls::result;
    }
}

impl Route {
    fn new<H, T: 'static, Inputs>(
        (method, filter): (&'static str, MethodFilter),
        path: &'static str,
        name: &'static str,
        summary: &'static str,
        handler: H,
    ) -> Self
    where
        H: Handler<T, Arc<ServerState>> + Signature<Inputs>,
    {
        Self { method, path, name, summary, handler: on(filter, handler), describe: H::describe }
    }
}
