//! TLS, with the same cryptography as Abide's HTTP client.

mod certificate;
mod files;
mod verifier;

use std::{path::PathBuf, sync::Arc};

use rustls::{ClientConfig, crypto, sign::SingleCertAndKey};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres_rustls::MakeRustlsConnect;

use self::verifier::{Check, Verifier};
use crate::ConnectError;

/// How each side of a connection is identified.
pub(crate) struct Settings {
    pub(crate) server: Trust,
    pub(crate) client: Option<Identity>,
}

/// Whose certificates are accepted.
pub(crate) enum Trust {
    /// Anyone's: the connection is encrypted, and the server is not identified.
    Anyone,
    /// Those for the host's name that the system's roots vouch for.
    System,
    /// Those for the host's name that the roots in this PEM file vouch for.
    File(PathBuf),
    /// Those for any name that the roots in this PEM file vouch for.
    FileForAnyName(PathBuf),
}

/// The files of a client certificate.
pub(crate) struct Identity {
    pub(crate) certificate: PathBuf,
    pub(crate) key: PathBuf,
}

pub(crate) fn connector(settings: &Settings) -> Result<MakeRustlsConnect, ConnectError> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| ConnectError::Settings(format!("cannot set up TLS ({error})")))?;
    let check = match &settings.server {
        Trust::System => None,
        Trust::Anyone => Some(Check::Nothing),
        Trust::File(path) => Some(Check::ChainAndName(files::roots(path)?)),
        Trust::FileForAnyName(path) => Some(Check::Chain(files::roots(path)?)),
    };
    let builder = match check {
        Some(check) => {
            let verifier = Arc::new(Verifier { check, algorithms });
            builder.dangerous().with_custom_certificate_verifier(verifier)
        }
        None => builder.with_platform_verifier().map_err(files::bad_roots)?,
    };
    let mut config = match &settings.client {
        Some(identity) => {
            let key = SingleCertAndKey::from(files::identity(identity, &provider)?);
            builder.with_client_cert_resolver(Arc::new(key))
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}
