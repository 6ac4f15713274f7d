//! Every route, once. The router and the OpenAPI document are both made from these tables.

use std::sync::Arc;

use axum::{
    handler::Handler,
    middleware,
    routing::{MethodFilter, MethodRouter, on},
};

use crate::{
    TokenScope, ag_ui,
    api::{
        calls, control, events, feed, history, log, meta, metrics, prompts, requests, schedules,
        search, sessions, transfer, usage,
    },
    auth::{self, Needs},
    inspector,
    openapi::{Operation, Signature},
    state::ServerState,
};

pub(crate) struct Route {
    pub(crate) method: &'static str,
    pub(crate) path: &'static str,
    pub(crate) name: &'static str,
    pub(crate) summary: &'static str,
    /// Absent if it needs no token.
    pub(crate) needs: Option<Needs>,
    pub(crate) handler: MethodRouter<Arc<ServerState>>,
    pub(crate) describe: fn(&mut Operation),
}

macro_rules! routes {
    ($(#[doc = $summary:literal] $method:ident $path:literal $name:ident $(, $needs:ident)? => $handler:path;)*) => {
        vec![$(Route::new(
            (stringify!($method), MethodFilter::$method),
            $path,
            stringify!($name),
            $summary.trim(),
            $handler,
        )$(.needing($needs))?),*]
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

const ANY: Needs = Needs::AnyOf(TokenScope::ALL);
const READ: Needs = Needs::AnyOf(&[TokenScope::Read]);
const PROMPT: Needs = Needs::AnyOf(&[TokenScope::Prompt]);
const ANSWER: Needs = Needs::AnyOf(&[TokenScope::Answer]);
const WORK: Needs = Needs::AnyOf(&[TokenScope::Work]);
const MANAGE: Needs = Needs::AnyOf(&[TokenScope::Manage]);
const PROMPT_OR_MANAGE: Needs = Needs::AnyOf(&[TokenScope::Prompt, TokenScope::Manage]);
const OWN_TOKEN: Needs = Needs::OwnToken;

/// The routes that need a token, each with what a scoped one must have.
pub(crate) fn guarded() -> Vec<Route> {
    routes! {
        /// The agents and models that a request can choose from, and what its token allows
        GET "/v1/server" getServer, ANY => meta::info;

        /// Create a session, or adopt the one with this id as it is
        POST "/v1/sessions" createSession, PROMPT_OR_MANAGE => sessions::create;
        /// List or search sessions; by default the newest comes first
        GET "/v1/sessions" listSessions, READ => search::list;
        /// Get a session
        GET "/v1/sessions/{id}" getSession, READ => sessions::get;
        /// Delete a session that is not running, and its descendants, for good
        DELETE "/v1/sessions/{id}" deleteSession, MANAGE => sessions::delete;
        /// Use another agent from the next step on
        PUT "/v1/sessions/{id}/agent" switchAgent, MANAGE => sessions::switch_agent;
        /// Use another model from the next step on
        PUT "/v1/sessions/{id}/model" switchModel, PROMPT_OR_MANAGE => sessions::switch_model;
        /// Change the session's budgets; one that was spent and is raised lets it go on
        PUT "/v1/sessions/{id}/budget" setBudget, MANAGE => sessions::set_budget;
        /// Use this system text and these tools from the next step on
        PUT "/v1/sessions/{id}/definition" setDefinition, MANAGE => sessions::define;
        /// Get the session's own definition
        GET "/v1/sessions/{id}/definition" getDefinition, READ => sessions::definition;

        /// Admit a prompt, once for each id
        POST "/v1/sessions/{id}/prompts" sendPrompt, PROMPT => prompts::send;
        /// List the inbox: the prompts that have not yet entered the conversation
        GET "/v1/sessions/{id}/prompts" listPendingPrompts, READ => prompts::inbox;
        /// Get a prompt, or wait for its outcome
        GET "/v1/sessions/{id}/prompts/{prompt}" getPrompt, READ => prompts::get;
        /// Take a prompt out of the inbox
        DELETE "/v1/sessions/{id}/prompts/{prompt}" cancelPrompt, PROMPT => prompts::cancel;
        /// Run the failed last turn again, without repeating the user's text
        POST "/v1/sessions/{id}/retry" retryTurn, PROMPT => prompts::retry;

        /// Add a schedule, or replace the one of this name
        PUT "/v1/sessions/{id}/schedules/{name}" setSchedule, MANAGE => schedules::set;
        /// List the schedules, by name
        GET "/v1/sessions/{id}/schedules" listSchedules, READ => schedules::list;
        /// Get a schedule
        GET "/v1/sessions/{id}/schedules/{name}" getSchedule, READ => schedules::get;
        /// Remove a schedule
        DELETE "/v1/sessions/{id}/schedules/{name}" removeSchedule, MANAGE => schedules::remove;

        /// Read the transcript
        GET "/v1/sessions/{id}/messages" listMessages, READ => history::messages;
        /// Follow the events, and the output as it arrives
        GET "/v1/sessions/{id}/events" streamEvents, READ => events::stream;
        /// Read the events, a page at a time
        GET "/v1/sessions/{id}/log" listEvents, READ => log::list;
        /// Read the to-do list
        GET "/v1/sessions/{id}/todos" listTodos, READ => history::todos;
        /// Get an image, a PDF or a tool's long output
        GET "/v1/sessions/{id}/blobs/{blob}" getBlob, READ => history::blob;
        /// Get the body that the session would send to its model next
        POST "/v1/sessions/{id}/next-request" previewNextRequest, MANAGE => history::next_request;
        /// Export the session with its blobs, as JSON Lines
        GET "/v1/sessions/{id}/export" exportSession, READ => transfer::export;
        /// Create or extend the session from its export; it starts no work
        POST "/v1/sessions/{id}/import" importSession, MANAGE => transfer::import;

        /// Stop the current work
        POST "/v1/sessions/{id}/interrupt" interruptSession, PROMPT_OR_MANAGE => control::interrupt;
        /// Run all pending input, unpark the session, and end a wait before a retry
        POST "/v1/sessions/{id}/resume" resumeSession, PROMPT_OR_MANAGE => control::resume;
        /// Have older history summarized
        POST "/v1/sessions/{id}/compact" compactSession, PROMPT_OR_MANAGE => control::compact;
        /// Copy the conversation into a new session
        POST "/v1/sessions/{id}/fork" forkSession, MANAGE => control::fork;
        /// Go back to an earlier message; no file is restored
        POST "/v1/sessions/{id}/revert" revertSession, PROMPT_OR_MANAGE => control::revert;
        /// Drop a staged revert
        DELETE "/v1/sessions/{id}/revert" clearRevert, PROMPT_OR_MANAGE => control::clear_revert;

        /// List pending approvals and questions
        GET "/v1/requests" listRequests, READ => requests::list;
        /// Get an approval or a question, pending or not
        GET "/v1/requests/{id}" getRequest, READ => requests::get;
        /// Answer it; the first answer wins
        POST "/v1/requests/{id}" answerRequest, ANSWER => requests::answer;

        /// Claim calls that are offered to workers, oldest first
        POST "/v1/calls/claim" claimCalls, WORK => calls::claim;
        /// End a claimed call's guard stage
        POST "/v1/calls/{id}/verdict" sendVerdict, WORK => calls::verdict;
        /// Keep a claim, and learn whether its call has been cancelled
        POST "/v1/calls/{id}/heartbeat" sendHeartbeat, WORK => calls::heartbeat;
        /// Give up a claim, and have the call wait for a callback
        POST "/v1/calls/{id}/defer" deferCall, WORK => calls::defer;
        /// Give up a claim on a call that has not started, and have it offered again
        POST "/v1/calls/{id}/release" releaseCall, WORK => calls::release;
        /// Give a claimed or deferred call its result; the first result wins
        POST "/v1/calls/{id}/result" sendResult, WORK => calls::result;

        /// Follow the requests, outcomes and parkings of all sessions
        GET "/v1/feed" streamFeed, READ => feed::stream;
        /// Add up tokens and money by model, tenant or day
        GET "/v1/usage" getUsage, READ => usage::get;
        /// Run an AG-UI thread: admit its new messages and answers, and stream what follows
        POST "/v1/ag-ui" runAgUi, PROMPT => ag_ui::run;
        /// Figures for Prometheus
        GET "/metrics" getMetrics, OWN_TOKEN => metrics::get;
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
        Self {
            method,
            path,
            name,
            summary,
            needs: None,
            handler: on(filter, handler),
            describe: H::describe,
        }
    }

    fn needing(self, needs: Needs) -> Self {
        let authorize = middleware::from_fn_with_state(needs, auth::authorize);
        Self { needs: Some(needs), handler: self.handler.route_layer(authorize), ..self }
    }
}
