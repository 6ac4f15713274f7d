//! Whether a server is the one that the URL means.
//!
//! rustls decides first. It follows the rules of the public web, and so refuses three things that
//! PostgreSQL's manual has people make: a certificate of X.509 version 1, a self-signed one that
//! is marked as an authority, and a host that is named only in the Common Name.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, OtherError, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

use super::certificate::Certificate;

/// Whatever else it checks, the server must hold its certificate's key.
#[derive(Debug)]
pub(super) struct Verifier {
    pub(super) check: Check,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub(super) enum Check {
    Nothing,
    Chain(Roots),
    ChainAndName(Roots),
}

/// The contents of `sslrootcert`, in two forms.
#[derive(Debug)]
pub(super) struct Roots {
    pub(super) anchors: RootCertStore,
    pub(super) certificates: Vec<CertificateDer<'static>>,
}

#[derive(Debug, thiserror::Error)]
#[error("invalid peer certificate: {0}")]
struct Refusal(String);

/// Not a `CertificateError`, which would show the cause in its `Debug` form.
fn refuse(cause: String) -> Error {
    Error::Other(OtherError(Arc::new(Refusal(cause))))
}

impl Verifier {
    fn check_chain(
        &self,
        roots: &Roots,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let all = self.algorithms.all;
        let verified = ParsedCertificate::try_from(leaf).and_then(|leaf| {
            verify_server_cert_signed_by_trust_anchor(
                &leaf,
                &roots.anchors,
                intermediates,
                now,
                all,
            )
        });
        let Err(error) = verified else { return Ok(()) };
        let Ok(certificate) = Certificate::parse(leaf) else { return Err(error) };
        let is_root = certificate.is_self_issued() && roots.certificates.contains(leaf);
        let issued_it = |root: &CertificateDer<'_>| {
            Certificate::parse(root)
                .is_ok_and(|root| !root.constrains_names() && root.issued(&certificate, all))
        };
        if is_root || (certificate.is_version_1() && roots.certificates.iter().any(issued_it)) {
            Ok(certificate.check_for_server(now)?)
        } else if certificate.is_self_issued() {
            Err(refuse("it is self-signed, and is not in `sslrootcert`".into()))
        } else if certificate.is_version_1() {
            Err(refuse(
                "it is of X.509 version 1, so `sslrootcert` must hold its direct issuer, without \
                 name constraints"
                    .into(),
            ))
        } else {
            Err(error)
        }
    }
}

fn check_name(
    roots: &Roots,
    leaf: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    host: &ServerName<'_>,
) -> Result<(), Error> {
    if ParsedCertificate::try_from(leaf).and_then(|leaf| verify_server_name(&leaf, host)).is_ok() {
        return Ok(());
    }
    // rustls holds only alternative names to an authority's constraints.
    let is_free = |it| Certificate::parse(it).is_ok_and(|it| !it.constrains_names());
    let is_unconstrained = roots.anchors.roots.iter().all(|root| root.name_constraints.is_none())
        && intermediates.iter().map(AsRef::as_ref).all(is_free);
    if is_unconstrained && Certificate::parse(leaf)?.has_legacy_name(host) {
        return Ok(());
    }
    Err(refuse(format!(
        "it is not valid for the name {:?}; `sslmode=verify-chain` accepts any name",
        host.to_str()
    )))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match &self.check {
            Check::Nothing => {}
            Check::Chain(roots) => self.check_chain(roots, leaf, intermediates, now)?,
            Check::ChainAndName(roots) => {
                self.check_chain(roots, leaf, intermediates, now)?;
                check_name(roots, leaf, intermediates, host)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(leaf).is_ok() {
            return crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms);
        }
        // For TLS 1.2, rustls has no check that takes a bare key.
        let scheme = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signature.scheme);
        let algorithms = scheme.map_or(&[][..], |(_, algorithms)| algorithms);
        if Certificate::parse(leaf)?.signed(message, signature.signature(), algorithms) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(leaf).is_ok() {
            return crypto::verify_tls13_signature(message, leaf, signature, &self.algorithms);
        }
        let key = Certificate::parse(leaf)?.public_key().ok_or(CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(
            message,
            &key.into(),
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
