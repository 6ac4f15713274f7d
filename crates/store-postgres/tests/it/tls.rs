//! Which certificates each URL accepts, against a server that only shakes hands.

use std::{
    fs::{self, Permissions},
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    sync::Arc,
    thread,
};

use abide_store_postgres::{ConnectError, PostgresStore};
use rustls::{
    ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};

const FOLDER: &str = "tests/certificates";
const HOST: &str = "db.a.test";
/// What the server answers to a client that got through the handshake.
const ACCEPTED: &str = "the handshake is done";
const WRONG_NAME: &str = "not valid for the name";

struct Server {
    certificate: &'static str,
    key: &'static str,
    version: &'static SupportedProtocolVersion,
}

fn server(certificate: &'static str) -> Server {
    Server { certificate, key: "leaf", version: &TLS13 }
}

fn rooted(mode: &str, root: &str) -> String {
    format!("sslmode={mode}&sslrootcert={FOLDER}/{root}.crt")
}

impl Server {
    /// Connects to loopback under the name `host`, and checks what comes of it.
    async fn gives(&self, host: &str, parameters: &str, expected: &str) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let config = self.config();
        thread::spawn(move || answer(listener.accept()?.0, config));
        let host = if host.is_empty() { String::new() } else { format!("host={host}&") };
        let url =
            format!("postgres:///db?user=me&{host}hostaddr=127.0.0.1&port={port}&{parameters}");
        let error = PostgresStore::connect(&url).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{} at {url}: {error}", self.certificate);
    }

    fn config(&self) -> ServerConfig {
        let chain = CertificateDer::pem_file_iter(format!("{FOLDER}/{}.crt", self.certificate));
        let chain = chain.unwrap().map(Result::unwrap).collect();
        let key = PrivateKeyDer::from_pem_file(format!("{FOLDER}/{}.key", self.key)).unwrap();
        let key = CertifiedKey::new(chain, aws_lc_rs::sign::any_supported_type(&key).unwrap());
        ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_protocol_versions(&[self.version])
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(key)))
    }
}

fn answer(mut socket: TcpStream, config: ServerConfig) -> io::Result<()> {
    socket.read_exact(&mut [0; 8])?;
    socket.write_all(b"S")?;
    let mut stream = StreamOwned::new(ServerConnection::new(Arc::new(config)).unwrap(), socket);
    stream.read_exact(&mut [0; 4])?;
    let fields = format!("SFATAL\0C3D000\0M{ACCEPTED}\0\0");
    let length = (fields.len() as u32 + 4).to_be_bytes();
    stream.write_all(&[b"E", &length[..], fields.as_bytes()].concat())?;
    io::copy(&mut stream, &mut io::sink()).map(drop)
}

#[tokio::test]
async fn modes_that_do_not_verify_take_version_1_from_the_holder_of_its_key() {
    for version in [&TLS12, &TLS13] {
        for parameters in ["", "sslmode=prefer", "sslmode=require", "ssl=true"] {
            let server = Server { version, ..server("self-signed-v1") };
            server.gives("other.test", parameters, ACCEPTED).await;
            Server { key: "other", ..server }.gives(HOST, parameters, "BadSignature").await;
        }
    }
}

#[tokio::test]
async fn an_address_needs_no_host_name_beside_it() {
    server("named").gives("", "sslmode=require", ACCEPTED).await;
    server("named").gives("", &rooted("verify-full", "root"), WRONG_NAME).await;
}

#[tokio::test]
async fn a_self_signed_certificate_is_its_own_root() {
    for certificate in ["self-signed", "self-signed-v1"] {
        let server = server(certificate);
        server.gives(HOST, &rooted("verify-full", certificate), ACCEPTED).await;
        server.gives("other.test", &rooted("verify-full", certificate), WRONG_NAME).await;
        server.gives(HOST, &rooted("verify-full", "root"), "is not in `sslrootcert`").await;
        let thief = Server { key: "other", ..server };
        thief.gives(HOST, &rooted("verify-full", certificate), "BadSignature").await;
    }
    for (unfit, cause) in [("self-signed-expired", "Expired"), ("self-signed-client", "Purpose")] {
        server(unfit).gives(HOST, &rooted("verify-chain", unfit), cause).await;
    }
}

#[tokio::test]
async fn version_1_is_verified_against_its_issuer() {
    let untrusted = "must hold its direct issuer";
    for (certificate, root, expected) in [
        ("v1", "root", ACCEPTED),
        ("v1", "impostor", untrusted),
        ("v1", "v1", untrusted),
        ("v1-expired", "root", "Expired"),
        ("v1-constrained", "constrained", untrusted),
    ] {
        server(certificate).gives(HOST, &rooted("verify-full", root), expected).await;
    }
}

#[tokio::test]
async fn the_common_name_counts_only_where_nothing_overrules_it() {
    for (certificate, root, host, expected) in [
        ("named", "root", HOST, ACCEPTED),
        ("named", "root", "unused.test", WRONG_NAME),
        ("wildcard", "root", "DB.a.test", ACCEPTED),
        ("wildcard", "root", "a.test", WRONG_NAME),
        ("wildcard", "root", "x.db.a.test", WRONG_NAME),
        ("address", "root", "127.0.0.1", ACCEPTED),
        ("other-address", "root", "127.0.0.1", WRONG_NAME),
        ("below-constrained", "constrained", HOST, WRONG_NAME),
        ("below-middle", "root", HOST, WRONG_NAME),
    ] {
        server(certificate).gives(host, &rooted("verify-full", root), expected).await;
    }
}

#[tokio::test]
async fn only_verify_chain_takes_a_root_without_checking_the_name() {
    let server = server("named");
    server.gives("other.test", &rooted("verify-chain", "root"), ACCEPTED).await;
    server.gives(HOST, &rooted("verify-chain", "impostor"), "invalid peer certificate").await;
    for mode in ["allow", "prefer", "require", "verify-ca", "verify-full"] {
        server.gives("other.test", &rooted(mode, "root"), WRONG_NAME).await;
    }
}

#[tokio::test]
async fn unusable_tls_settings_name_their_cause() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, contents: &str, mode| {
        let path = folder.path().join(name);
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        path.display().to_string()
    };
    let fixture = |name| fs::read_to_string(format!("{FOLDER}/{name}")).unwrap();
    let certificate = format!("sslcert={FOLDER}/v1.crt");
    let with_key = |path: String| format!("{certificate}&sslkey={path}");
    let key = file("key", &fixture("leaf.key"), 0o600);
    let locked = "-----BEGIN ENCRYPTED PRIVATE KEY-----";
    let cases = [
        ("sslmode=verify-chain".into(), "needs `sslrootcert`"),
        ("sslmode=verify-chain&sslrootcert=system".into(), "needs `sslrootcert`"),
        ("sslrootcert=/dev/zero".into(), "larger than 16 MiB"),
        ("sslpassword=hunter2".into(), "passphrase"),
        (format!("sslkey={key}"), "needs `sslcert`"),
        (format!("sslcert={key}"), "none in PEM form"),
        (certificate.clone(), "holds no key"),
        (with_key("no-such-file".into()), "check `sslkey`"),
        (with_key(file("bad", "-----BEGIN hunter2", 0o600)), "holds no key"),
        (with_key(file("locked", locked, 0o600)), "passphrase"),
        (with_key(file("open", &fixture("leaf.key"), 0o644)), "chmod 600"),
        (with_key(file("other", &fixture("other.key"), 0o600)), "not the key of the certificate"),
    ];
    for (parameters, cause) in cases {
        let url = format!("postgres://me@127.0.0.1:0/db?{parameters}");
        let error = PostgresStore::connect(&url).await.unwrap_err();
        assert!(
            matches!(&error, ConnectError::Settings(it) if it.contains(cause)),
            "{url}: {error}"
        );
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
    let both = file("both", &(fixture("v1.crt") + &fixture("leaf.key")), 0o600);
    for usable in [with_key(key), format!("sslcert={both}")] {
        server("named").gives(HOST, &usable, ACCEPTED).await;
    }
}
