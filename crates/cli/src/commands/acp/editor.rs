//! The sessions that one editor has open, and its requests to open, list and change them.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use abide_runner::{Scope, SessionId, SessionInfo};
use agent_client_protocol::{schema::ProtocolVersion, v1::schema as acp};
use futures_util::future::join_all;

use super::{Connection, servers, settings, thread::Thread};
use crate::{
    database::Database,
    drive::Plan,
    error::{Error, Result},
    folders, listing,
    options::SessionOptions,
};

/// Each has a runtime and MCP servers of its own.
const MAX_OPEN: usize = 256;
const PAGE: usize = 100;

pub(super) struct Editor {
    database: Database,
    options: SessionOptions,
    threads: Mutex<BTreeMap<SessionId, Arc<Thread>>>,
    /// Held while a session is opened or closed, so that it never has two runtimes.
    opening: tokio::sync::Mutex<()>,
}

pub(super) fn capabilities() -> acp::InitializeResponse {
    let sessions = acp::SessionCapabilities::new()
        .list(acp::SessionListCapabilities::new())
        .resume(acp::SessionResumeCapabilities::new())
        .close(acp::SessionCloseCapabilities::new());
    let capabilities = acp::AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(acp::McpCapabilities::new().http(true))
        .session_capabilities(sessions);
    acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(acp::Implementation::new("abide", env!("CARGO_PKG_VERSION")).title("Abide"))
}

impl Editor {
    pub(super) fn new(database: Database, options: SessionOptions) -> Self {
        Self { database, options, threads: Mutex::default(), opening: Default::default() }
    }

    pub(super) async fn begin(
        &self,
        request: acp::NewSessionRequest,
        connection: &Connection,
    ) -> Result<acp::NewSessionResponse> {
        let thread = self.open(None, &request.cwd, request.mcp_servers, connection).await?;
        let (modes, options) = settings::describe(&thread.local, &self.options).await?;
        let id = thread.local.session.id().to_string();
        Ok(acp::NewSessionResponse::new(id).modes(modes).config_options(options))
    }

    pub(super) async fn load(
        &self,
        request: acp::LoadSessionRequest,
        connection: &Connection,
    ) -> Result<acp::LoadSessionResponse> {
        let id = request.session_id.0.parse()?;
        let thread = self.open(Some(id), &request.cwd, request.mcp_servers, connection).await?;
        thread.replay().await?;
        let (modes, options) = settings::describe(&thread.local, &self.options).await?;
        Ok(acp::LoadSessionResponse::new().modes(modes).config_options(options))
    }

    pub(super) async fn resume(
        &self,
        request: acp::ResumeSessionRequest,
        connection: &Connection,
    ) -> Result<acp::ResumeSessionResponse> {
        let id = request.session_id.0.parse()?;
        let thread = self.open(Some(id), &request.cwd, request.mcp_servers, connection).await?;
        let (modes, options) = settings::describe(&thread.local, &self.options).await?;
        Ok(acp::ResumeSessionResponse::new().modes(modes).config_options(options))
    }

    /// Finishes what a session that has just been opened had left. If it could not be opened, the
    /// editor has been told why.
    pub(super) async fn carry_on(&self, id: &acp::SessionId) {
        if let Ok(thread) = self.thread(id) {
            thread.carry_on().await;
        }
    }

    pub(super) async fn list(
        &self,
        request: acp::ListSessionsRequest,
        _: &Connection,
    ) -> Result<acp::ListSessionsResponse> {
        let directory = request.cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd));
        let skipped = request.cursor.map_or(Ok(0), |cursor| cursor.parse::<usize>());
        let skipped =
            skipped.map_err(|_| Error::usage("the cursor is not from an earlier page"))?;
        let runtime = self.database.start(self.database.runtime(Scope::Nothing)).await?;
        let sessions = listing::roots(&runtime, directory.as_deref()).await?;
        let end = skipped.saturating_add(PAGE);
        let next = (sessions.len() > end).then(|| end.to_string());
        let page = sessions.into_iter().skip(skipped).take(PAGE).filter_map(describe);
        Ok(acp::ListSessionsResponse::new(page.collect()).next_cursor(next))
    }

    pub(super) async fn set_option(
        &self,
        request: acp::SetSessionConfigOptionRequest,
        _: &Connection,
    ) -> Result<acp::SetSessionConfigOptionResponse> {
        let thread = self.thread(&request.session_id)?;
        let value =
            request.value.as_value_id().ok_or_else(|| Error::usage("the value must be a name"))?;
        settings::change(&thread.local, &request.config_id.0, &value.0).await?;
        let (_, options) = settings::describe(&thread.local, &self.options).await?;
        Ok(acp::SetSessionConfigOptionResponse::new(options))
    }

    pub(super) async fn set_mode(
        &self,
        request: acp::SetSessionModeRequest,
        _: &Connection,
    ) -> Result<acp::SetSessionModeResponse> {
        let thread = self.thread(&request.session_id)?;
        settings::change(&thread.local, settings::AGENT, &request.mode_id.0).await?;
        Ok(acp::SetSessionModeResponse::new())
    }

    /// The protocol has closing a session cancel its work. Closing the editor does not.
    pub(super) async fn close(
        &self,
        request: acp::CloseSessionRequest,
        _: &Connection,
    ) -> Result<acp::CloseSessionResponse> {
        let _opening = self.opening.lock().await;
        let thread = self.thread(&request.session_id)?;
        thread.local.session.interrupt().await?;
        self.threads().remove(thread.local.session.id());
        thread.close().await;
        Ok(acp::CloseSessionResponse::new())
    }

    pub(super) async fn close_all(&self) {
        let threads = std::mem::take(&mut *self.threads());
        join_all(threads.values().map(|thread| thread.close())).await;
    }

    pub(super) fn thread(&self, id: &acp::SessionId) -> Result<Arc<Thread>> {
        let id: SessionId = id.0.parse()?;
        let closed = || Error::usage(format!("the session {id} is not open: load it first"));
        self.threads().get(&id).cloned().ok_or_else(closed)
    }

    /// Opens the session `id`, or a new one.
    async fn open(
        &self,
        id: Option<SessionId>,
        directory: &Path,
        servers: Vec<acp::McpServer>,
        connection: &Connection,
    ) -> Result<Arc<Thread>> {
        if directory.is_relative() {
            return Err(Error::usage(format!(
                "the directory {} must be absolute",
                directory.display()
            )));
        }
        let directory = folders::working(Some(directory))?;
        let resolver =
            self.options.resolver().with_mcp_servers(servers::convert(servers, &directory)?);
        let mut options = SessionOptions { dir: Some(directory), ..self.options.clone() };
        let _opening = self.opening.lock().await;
        let plan = match &id {
            None => Plan::to_begin(&options, resolver)?,
            Some(id) => {
                self.check_directory(id, options.dir.as_deref()).await?;
                // The command line gives defaults here: what was chosen in the editor stays.
                options.model = None;
                options.agent = None;
                Plan::to_continue(&self.database, id, &options, resolver).await?
            }
        };
        let earlier = id.and_then(|id| self.threads().remove(&id));
        if let Some(earlier) = earlier {
            earlier.close().await;
        }
        if self.threads().len() >= MAX_OPEN {
            return Err(Error::usage(format!("{MAX_OPEN} sessions are open: close some")));
        }
        let local = plan.start(&self.database, Scope::Requested).await?;
        let thread = Arc::new(Thread::new(local, connection.clone()).await?);
        self.threads().insert(thread.local.session.id().clone(), thread.clone());
        Ok(thread)
    }

    async fn check_directory(&self, id: &SessionId, directory: Option<&Path>) -> Result<()> {
        let profile = self.database.profile(id).await?;
        match profile.as_ref().and_then(|profile| profile.setup.directory.as_deref()) {
            Some(own) if Some(own) != directory => Err(Error::usage(format!(
                "the session {id} works in {}: open that folder",
                own.display()
            ))),
            _ => Ok(()),
        }
    }

    fn threads(&self) -> MutexGuard<'_, BTreeMap<SessionId, Arc<Thread>>> {
        self.threads.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn describe(info: SessionInfo) -> Option<acp::SessionInfo> {
    let updated = jiff::Timestamp::from_millisecond(info.time_updated.0).ok();
    let described =
        acp::SessionInfo::new(info.profile.id.to_string(), info.profile.setup.directory.clone()?);
    Some(described.title(info.title).updated_at(updated.map(|time| time.to_string())))
}
