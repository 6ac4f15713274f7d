//! `abide token`, and the key that it shares with the server.

use std::{env, os::unix::ffi::OsStrExt, time::Duration};

use abide_runner::{Clock, SessionId, SystemClock, Tenant};
use abide_server::{SigningKey, TokenClaims, TokenScope};

use crate::{
    error::{Error, Exit, Result},
    terminal,
};

const VARIABLE: &str = "ABIDE_SIGNING_KEY";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Any of read, prompt, answer, work and manage, with commas or spaces between; repeatable
    #[arg(long, value_name = "SCOPES", required = true)]
    scope: Vec<String>,
    /// The only tenant that it reaches [default: the sessions that have no tenant]
    #[arg(long, value_name = "NAME")]
    tenant: Option<Tenant>,
    /// The only session that it reaches, with that one's sub-agents
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// Who has it; answers are recorded under this name
    #[arg(long, value_name = "NAME")]
    sub: Option<String>,
    /// How long it works
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = humantime::parse_duration)]
    expires_in: Duration,
}

impl Args {
    pub(crate) fn run(self) -> Result<Exit> {
        let missing = || Error::usage(format!("set {VARIABLE} to the server's signing key"));
        let key = signing_key()?.ok_or_else(missing)?;
        let names =
            self.scope.iter().flat_map(|list| list.split([',', ' '])).filter(|it| !it.is_empty());
        let scopes =
            names.map(|name| name.parse().map_err(|why| Error::usage(format!("`{name}`: {why}"))));
        let mut claims = TokenClaims::new(
            scopes.collect::<Result<Vec<TokenScope>>>()?,
            SystemClock.now() + self.expires_in,
        );
        claims.tenant = self.tenant;
        claims.session = self.session;
        claims.subject = self.sub;
        terminal::print(key.sign(&claims).map_err(Error::failed)?)?;
        Ok(Exit::Done)
    }
}

/// The variable's bytes as they are, since an application signs with the same.
pub(crate) fn signing_key() -> Result<Option<SigningKey>> {
    let key = env::var_os(VARIABLE).map(|secret| SigningKey::new(secret.as_bytes())).transpose();
    key.map_err(|cause| Error::usage(format!("{VARIABLE} is not valid: {cause}")))
}
