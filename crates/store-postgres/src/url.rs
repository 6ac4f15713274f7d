//! The connection URL. No error repeats a part of it that could be a password.

use std::{path::PathBuf, time::Duration};

use percent_encoding::percent_decode_str;
use tokio_postgres::{Config, config::SslMode};

use crate::{
    ConnectError,
    connector::Fallback,
    error::cause,
    tls::{Identity, Settings, Trust},
};

pub(crate) struct Target {
    pub(crate) config: Config,
    pub(crate) tls: Settings,
    pub(crate) fallback: Fallback,
    pub(crate) schema: Option<String>,
}

/// Takes out the parameters that tokio-postgres does not know, and gives it the rest.
pub(crate) fn parse(url: &str) -> Result<Target, ConnectError> {
    let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
        return Err(invalid("write the URL as postgres://user:password@host:port/database"));
    };
    // Otherwise a part of the password would be taken for a name, and shown.
    if rest.rsplit_once('@').is_some_and(|(login, _)| login.contains(['@', '/', '?'])) {
        return Err(invalid("in a password or parameter, write @ as %40, / as %2F and ? as %3F"));
    }
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let mut mode = None;
    let mut roots = None;
    let mut certificate = None;
    let mut key = None;
    let mut schema = None;
    let mut others = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let decode = |value| Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
        match pair.split_once('=') {
            Some(("sslmode", value)) => mode = Some(value),
            Some(("sslrootcert", value)) => roots = decode(value),
            // libpq takes this from JDBC's URLs. Here it never overrules `sslmode`.
            Some(("ssl", "true")) => mode = mode.or(Some("require")),
            Some(("sslcert", value)) => certificate = decode(value),
            Some(("sslkey", value)) => key = decode(value),
            Some(("sslpassword", _)) => {
                return Err(invalid(
                    "remove `sslpassword`, and the key's passphrase with `openssl pkey`",
                ));
            }
            Some(("schema", value)) => schema = decode(value),
            _ => others.push(pair),
        }
    }
    let mut config: Config = format!("{base}?{}", others.join("&")).parse().map_err(|error| {
        let cause = if query.contains("password=") { "not shown".into() } else { cause(&error) };
        invalid(&format!("check the URL's port and parameters (the cause: {cause})"))
    })?;
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        return Err(invalid("name a host in the URL"));
    }
    if config.get_hosts().is_empty() {
        // tokio-postgres begins no handshake without a name.
        for address in config.get_hostaddrs().to_vec() {
            config.host(address.to_string());
        }
    }
    let (ssl_mode, server) = security(mode, roots)?;
    let client = if ssl_mode == SslMode::Disable { None } else { identity(certificate, key)? };
    let tls = Settings { server, client };
    let (ssl_mode, fallback) = match (ssl_mode, mode) {
        (SslMode::Prefer, Some("allow")) => (SslMode::Disable, Fallback::ToTls),
        (SslMode::Prefer, _) => (SslMode::Prefer, Fallback::ToPlain),
        (fixed, _) => (fixed, Fallback::None),
    };
    config.ssl_mode(ssl_mode);
    if config.get_application_name().is_none() {
        config.application_name("abide");
    }
    if !query.contains("keepalives_idle=") {
        // A listener sends nothing, so only this tells it that the server has gone.
        config.keepalives_idle(Duration::from_secs(30));
    }
    Ok(Target { config, tls, fallback, schema })
}

/// As in libpq, a certificate is checked only if the mode or a root certificate asks for that.
/// Unlike there, its name is then checked too, unless the mode is `verify-chain`.
fn security(mode: Option<&str>, roots: Option<String>) -> Result<(SslMode, Trust), ConnectError> {
    let roots =
        roots.map(|it| if it == "system" { Trust::System } else { Trust::File(PathBuf::from(it)) });
    Ok(match (mode, roots) {
        (Some("disable"), _) => (SslMode::Disable, Trust::Anyone),
        (None | Some("allow" | "prefer"), None) => (SslMode::Prefer, Trust::Anyone),
        (Some("require"), None) => (SslMode::Require, Trust::Anyone),
        (Some("verify-chain"), Some(Trust::File(path))) => {
            (SslMode::Require, Trust::FileForAnyName(path))
        }
        // Anyone can get a certificate for some name from a public root.
        (Some("verify-chain"), _) => {
            return Err(invalid("sslmode=verify-chain needs `sslrootcert` to name a file"));
        }
        (None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full"), roots) => {
            (SslMode::Require, roots.unwrap_or(Trust::System))
        }
        _ => {
            return Err(invalid(
                "set sslmode to disable, allow, prefer, require, verify-chain or verify-full",
            ));
        }
    })
}

fn identity(
    certificate: Option<String>,
    key: Option<String>,
) -> Result<Option<Identity>, ConnectError> {
    match (certificate, key) {
        (Some(certificate), key) => {
            let key = key.as_ref().unwrap_or(&certificate).into();
            Ok(Some(Identity { certificate: certificate.into(), key }))
        }
        (None, Some(_)) => Err(invalid("`sslkey` needs `sslcert` beside it")),
        (None, None) => Ok(None),
    }
}

/// A name that passes is safe between double quotes and between single quotes.
pub(crate) fn check_schema(name: &str) -> Result<(), ConnectError> {
    let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    let valid = (1..=63).contains(&name.len()) && name.bytes().all(plain);
    valid.then_some(()).ok_or_else(|| invalid("name the schema with 1 to 63 of a-z, 0-9 and _"))
}

fn invalid(next_step: &str) -> ConnectError {
    ConnectError::Settings(next_step.into())
}
