//! The files that a URL names. No error repeats a part of a key.

use std::{fmt::Display, fs::File, io::Read, path::Path};

use abide_domain::ports::BoxError;
use rustls::{
    RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::{Identity, certificate::Certificate, verifier::Roots};
use crate::ConnectError;

/// Far more than a bundle of all public roots.
const MAX_BYTES: u64 = 16 << 20;

pub(super) fn roots(path: &Path) -> Result<Roots, ConnectError> {
    let certificates = certificates(path).map_err(bad_roots)?;
    let mut anchors = RootCertStore::empty();
    for certificate in &certificates {
        anchors.add(certificate.clone()).map_err(bad_roots)?;
    }
    Ok(Roots { anchors, certificates })
}

pub(super) fn bad_roots(cause: impl Display) -> ConnectError {
    unusable("the root certificates", "sslrootcert", cause)
}

pub(super) fn identity(
    identity: &Identity,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, ConnectError> {
    let bad_certificate = |cause: BoxError| unusable("the client certificate", "sslcert", cause);
    let bad_key = |cause: BoxError| unusable("the client's key", "sslkey", cause);
    let chain = certificates(&identity.certificate).map_err(bad_certificate)?;
    let key = key(&identity.key).map_err(bad_key)?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| bad_key(error.into()))?;
    // rustls would compare them itself, but it refuses a certificate of X.509 version 1.
    let certified = chain.first().and_then(|first| Certificate::parse(first).ok()?.public_key());
    let certified = certified.ok_or_else(|| bad_certificate("it is not valid X.509".into()))?;
    if key.public_key().is_some_and(|public| *public != *certified) {
        return Err(bad_key("it is not the key of the certificate in `sslcert`".into()));
    }
    Ok(CertifiedKey::new(chain, key))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, BoxError> {
    let pem = read(File::open(path)?)?;
    let certificates = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>();
    // The parser's error can quote a line, and the file may hold a key too.
    match certificates.map_err(|_| "the file is not valid PEM")? {
        none if none.is_empty() => Err("the file holds none in PEM form".into()),
        certificates => Ok(certificates),
    }
}

fn key(path: &Path) -> Result<PrivateKeyDer<'static>, BoxError> {
    let file = File::open(path)?;
    #[cfg(unix)]
    let metadata = file.metadata()?;
    let bytes = read(file)?;
    let text = String::from_utf8_lossy(&bytes);
    if text.contains("BEGIN ENCRYPTED") || text.contains(",ENCRYPTED") {
        return Err("it has a passphrase, which `openssl pkey` can remove".into());
    }
    let key = PrivateKeyDer::from_pem_slice(&bytes).or_else(|_| PrivateKeyDer::try_from(bytes));
    let key = key.map_err(|_| "the file holds no key in PEM or DER form")?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        // libpq's rule: only root may share a key, and only with its group.
        let forbidden = if metadata.uid() == 0 { 0o037 } else { 0o077 };
        if metadata.mode() & forbidden != 0 {
            return Err("other users have access to the file, which `chmod 600` ends".into());
        }
    }
    Ok(key)
}

fn read(file: File) -> Result<Vec<u8>, BoxError> {
    let mut bytes = Vec::new();
    if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(format!("the file is larger than {} MiB", MAX_BYTES >> 20).into());
    }
    Ok(bytes)
}

fn unusable(what: &str, parameter: &str, cause: impl Display) -> ConnectError {
    ConnectError::Settings(format!("cannot load {what} ({cause}): check `{parameter}`"))
}
