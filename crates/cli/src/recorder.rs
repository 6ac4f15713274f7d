//! Keeps the body of each request in a file, for a user who has asked for that.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use abide_runner::{RuntimeBuilder, SentRequest};

use crate::folders;

const VARIABLE: &str = "ABIDE_RECORD_REQUESTS";

/// The folder that the environment names, if any.
pub(crate) fn folder() -> Option<PathBuf> {
    std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

pub(crate) fn attach(builder: RuntimeBuilder) -> RuntimeBuilder {
    let Some(folder) = folder() else { return builder };
    builder.record_requests(move |request| {
        let folder = folder.clone();
        async move {
            let saved = tokio::task::spawn_blocking(move || save(&folder, &request)).await;
            if let Err(error) = saved.unwrap_or_else(|error| Err(error.into())) {
                tracing::warn!(%error, "cannot record a request");
            }
        }
    })
}

/// A session sends one request at a time, so the names sort in the order of sending.
fn save(folder: &Path, request: &SentRequest) -> io::Result<()> {
    let folder = folder.join(request.session.as_str());
    folders::create_private(&folder, VARIABLE).map_err(io::Error::other)?;
    let name = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ.json").to_string();
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(folder.join(name))?
        .write_all(&request.body)
}
