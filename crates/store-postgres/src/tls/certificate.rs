//! Checks on one certificate, for those that libpq accepts and rustls does not.

use rustls::{
    CertificateError,
    pki_types::{ServerName, SignatureVerificationAlgorithm, UnixTime},
};
use x509_cert::{
    Version,
    der::{
        Decode, Encode, EncodeValue, Tag, Tagged,
        oid::db::{rfc4519::CN, rfc5280},
    },
    ext::pkix::{ExtendedKeyUsage, SubjectAltName, name::GeneralName},
    spki::AlgorithmIdentifierOwned,
};

type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];

/// A certificate of any X.509 version.
pub(super) struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub(super) fn parse(der: &[u8]) -> Result<Self, CertificateError> {
        x509_cert::Certificate::from_der(der).map(Self).map_err(|_| CertificateError::BadEncoding)
    }

    pub(super) fn is_version_1(&self) -> bool {
        let contents = &self.0.tbs_certificate;
        contents.version == Version::V1 && contents.extensions.is_none()
    }

    pub(super) fn is_self_issued(&self) -> bool {
        self.0.tbs_certificate.issuer == self.0.tbs_certificate.subject
    }

    /// Whether it limits the names in the certificates below it.
    pub(super) fn constrains_names(&self) -> bool {
        let mut extensions = self.0.tbs_certificate.extensions.iter().flatten();
        extensions.any(|extension| extension.extn_id == rfc5280::ID_CE_NAME_CONSTRAINTS)
    }

    /// Its `SubjectPublicKeyInfo`, in DER.
    pub(super) fn public_key(&self) -> Option<Vec<u8>> {
        self.0.tbs_certificate.subject_public_key_info.to_der().ok()
    }

    /// Whether its key made this signature, with one of these algorithms.
    pub(super) fn signed(&self, message: &[u8], signature: &[u8], algorithms: Algorithms) -> bool {
        let key = &self.0.tbs_certificate.subject_public_key_info;
        let Some(bits) = key.subject_public_key.as_bytes() else { return false };
        algorithms.iter().any(|algorithm| {
            is_algorithm(&key.algorithm, &algorithm.public_key_alg_id())
                && algorithm.verify_signature(bits, message, signature).is_ok()
        })
    }

    pub(super) fn issued(&self, other: &Self, algorithms: Algorithms) -> bool {
        let x509_cert::Certificate { tbs_certificate: contents, signature, .. } = &other.0;
        let is_named = |algorithm: &&dyn SignatureVerificationAlgorithm| {
            is_algorithm(&contents.signature, &algorithm.signature_alg_id())
        };
        let named = Vec::from_iter(algorithms.iter().copied().filter(is_named));
        contents.issuer == self.0.tbs_certificate.subject
            && (contents.to_der().ok().zip(signature.as_bytes()))
                .is_some_and(|(message, signature)| self.signed(&message, signature, &named))
    }

    /// Checks its dates and its purpose.
    pub(super) fn check_for_server(&self, now: UnixTime) -> Result<(), CertificateError> {
        let contents = &self.0.tbs_certificate;
        if now.as_secs() < contents.validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet);
        }
        if now.as_secs() > contents.validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired);
        }
        match contents.get::<ExtendedKeyUsage>().map_err(|_| CertificateError::BadEncoding)? {
            Some((_, usage)) if !usage.0.contains(&rfc5280::ID_KP_SERVER_AUTH) => {
                Err(CertificateError::InvalidPurpose)
            }
            _ => Ok(()),
        }
    }

    /// Whether it names the host in a way that only libpq reads. Those count only while no
    /// alternative name is of the host's kind, an address or a DNS name.
    pub(super) fn has_legacy_name(&self, host: &ServerName<'_>) -> bool {
        let Ok(alternatives) = self.0.tbs_certificate.get::<SubjectAltName>() else { return false };
        let is_address = matches!(host, ServerName::IpAddress(_));
        let mut names = Vec::from_iter(self.common_name());
        for alternative in alternatives.iter().flat_map(|(_, names)| &names.0) {
            match alternative {
                GeneralName::IpAddress(_) if is_address => return false,
                GeneralName::DnsName(name) if is_address => names.push(name.as_str()),
                GeneralName::DnsName(_) => return false,
                _ => {}
            }
        }
        let host = host.to_str();
        let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}"));
        let wildcard = wildcard.filter(|_| !is_address);
        names.iter().any(|name| {
            name.eq_ignore_ascii_case(&host)
                || wildcard.as_ref().is_some_and(|wildcard| name.eq_ignore_ascii_case(wildcard))
        })
    }

    fn common_name(&self) -> Option<&str> {
        let mut parts = self.0.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
        let name = &parts.find(|part| part.oid == CN)?.value;
        let is_text = matches!(
            name.tag(),
            Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::TeletexString
        );
        str::from_utf8(name.value()).ok().filter(|_| is_text)
    }
}

/// rustls names an algorithm by the contents of its identifier, without the tag and the length.
fn is_algorithm(identifier: &AlgorithmIdentifierOwned, contents: &[u8]) -> bool {
    let mut encoded = [0; 128];
    let mut writer = x509_cert::der::SliceWriter::new(&mut encoded);
    identifier.encode_value(&mut writer).is_ok() && writer.finish().is_ok_and(|it| it == contents)
}
