//! A throwaway PostgreSQL cluster on loopback.

use std::{
    env, fs,
    io::Write,
    net::TcpListener,
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

/// The user and group `nobody`, for the server refuses to run as root.
const NOBODY: u32 = 65_534;
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// Who may connect, and how. The tests of TLS make the users that are named here.
const HBA: &str = "\
    hostssl   all certified  127.0.0.1/32 cert
    hostssl   all only_tls   127.0.0.1/32 trust
    host      all only_tls   127.0.0.1/32 reject
    hostnossl all only_plain 127.0.0.1/32 trust
    host      all only_plain 127.0.0.1/32 reject
    hostnossl all trusted    127.0.0.1/32 trust
    host      all all        127.0.0.1/32 password
";

/// A cluster with a password and a certificate of its own. Dropping it stops and deletes it.
pub(crate) struct Cluster {
    programs: PathBuf,
    folder: TempDir,
    as_nobody: bool,
    port: u16,
    password: String,
    server: Option<Child>,
}

impl Cluster {
    /// Makes a cluster and starts it.
    pub(crate) fn create() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("abide-postgres").tempdir()?;
        let mut cluster = Self {
            programs: find_programs()?,
            as_nobody: folder.path().metadata()?.uid() == 0,
            folder,
            port: TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(),
            password: uuid::Uuid::new_v4().simple().to_string(),
            server: None,
        };
        cluster.initialize()?;
        cluster.start()?;
        Ok(cluster)
    }

    /// The superuser's URL. It has a query, so `&name=value` can be added.
    pub(crate) fn url(&self) -> String {
        let Self { password, port, .. } = self;
        format!("postgres://abide:{password}@127.0.0.1:{port}/postgres?sslmode=disable")
    }

    /// The server's self-signed certificate, for 127.0.0.1.
    pub(crate) fn certificate(&self) -> PathBuf {
        self.folder.path().join("data/server.crt")
    }

    /// The certificate of the user `certified`. Its key is `client.key`, beside it.
    pub(crate) fn client_certificate(&self) -> PathBuf {
        self.folder.path().join("client.crt")
    }

    /// Starts the server on the cluster's port, and waits until it takes connections.
    pub(crate) fn start(&mut self) -> Result<()> {
        ensure!(self.server.is_none(), "PostgreSQL is running already");
        let log = self.folder.path().join("log");
        let port = self.port.to_string();
        let settings = [
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "max_connections=300",
            "ssl=on",
            "ssl_ca_file=../client.crt",
        ];
        let mut ready = self.program("pg_isready");
        ready.args(["--quiet", "--host=127.0.0.1", "--username=abide", "--port", &port]);
        let mut postgres = self.program("postgres");
        postgres.args(["-p", &port]).args(settings.iter().flat_map(|setting| ["-c", setting]));
        let server = self.server.insert(postgres.stderr(fs::File::create(&log)?).spawn()?);
        let start = Instant::now();
        while !ready.status()?.success() {
            if server.try_wait()?.is_some() || start.elapsed() > START_TIMEOUT {
                bail!("PostgreSQL did not start:\n{}", fs::read_to_string(&log)?);
            }
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    /// Stops the server as a crash would, so that the next start replays its log.
    pub(crate) fn stop(&mut self) -> Result<()> {
        if let Some(mut server) = self.server.take()
            && server.try_wait()?.is_none()
        {
            let stopped = output(self.program("pg_ctl").args(["stop", "--mode=immediate"]));
            if stopped.is_err() {
                server.kill()?;
            }
            server.wait()?;
            stopped?;
        }
        Ok(())
    }

    /// Crashes the server and starts it again.
    pub(crate) fn restart(&mut self) -> Result<()> {
        self.stop()?;
        self.start()
    }

    /// Runs SQL, and returns the rows as lines.
    pub(crate) fn query(&self, sql: &str) -> Result<String> {
        let options = ["--no-psqlrc", "--no-align", "--tuples-only", "--command", sql];
        output(self.program("psql").args(options).arg(self.url()))
    }

    /// Runs SQL in a connection that stays open until the returned process is waited for.
    pub(crate) fn start_query(&self, sql: &str) -> Result<Child> {
        let mut psql = self.program("psql");
        psql.args(["--no-psqlrc", "--quiet"]).arg(self.url()).stdin(Stdio::piped());
        let mut process = psql.spawn()?;
        writeln!(process.stdin.as_mut().context("psql has no input")?, "{sql}")?;
        Ok(process)
    }

    fn initialize(&self) -> Result<()> {
        fs::write(self.folder.path().join("password"), &self.password)?;
        if self.as_nobody {
            for path in [self.folder.path(), &self.folder.path().join("password")] {
                chown(path, Some(NOBODY), Some(NOBODY))?;
            }
        }
        let initdb = "--username=abide --pwfile=password --auth=password --encoding=UTF8 \
            --locale=C --no-sync";
        output(self.program("initdb").args(initdb.split(' ')))?;
        fs::write(self.folder.path().join("data/pg_hba.conf"), HBA)?;
        let server = "req -x509 -nodes -newkey rsa:2048 -days 2 -subj /CN=abide \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
            -keyout data/server.key -out data/server.crt";
        let client = "req -x509 -nodes -newkey rsa:2048 -days 2 -subj /CN=certified \
            -keyout client.key -out client.crt";
        for arguments in [server, client] {
            output(self.command("openssl".as_ref()).args(arguments.split(' ')))?;
        }
        Ok(())
    }

    fn program(&self, name: &str) -> Command {
        self.command(&self.programs.join(name))
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env("PGDATA", self.folder.path().join("data"));
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY).env("HOME", self.folder.path());
        }
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            eprintln!("cannot stop PostgreSQL: {error:#}");
        }
    }
}

/// The folder of the server's programs: where `initdb` on the path leads, or Debian's newest.
fn find_programs() -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let debian = (13..40).rev().map(|version| format!("/usr/lib/postgresql/{version}/bin").into());
    env::split_paths(&path)
        .chain(debian)
        .find_map(|folder| Some(folder.join("initdb").canonicalize().ok()?.parent()?.to_owned()))
        .context("cannot find `initdb`: install PostgreSQL, or put its programs on the PATH")
}

fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
