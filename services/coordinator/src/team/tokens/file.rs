//! `tokens.json`.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use super::Token;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    tokens: T,
}

/// An unreadable file is an error, never an empty list, which would make the server create new first tokens.
pub fn read(path: &Path) -> io::Result<BTreeMap<String, Token>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(BTreeMap::new()),
        bytes => bytes?,
    };
    let damaged = |error| {
        io::Error::other(format!(
            "it is damaged ({error}): restore it from a backup, or remove it and create all tokens again"
        ))
    };
    let Stored { version, tokens } = serde_json::from_slice(&bytes).map_err(damaged)?;
    if version > VERSION {
        return Err(io::Error::other(format!(
            "a later version of withy wrote it (format {version}): upgrade"
        )));
    }
    serde_json::from_value(tokens).map_err(damaged)
}

pub async fn write(path: &Path, tokens: BTreeMap<String, Token>) -> io::Result<()> {
    replace(path, &serde_json::to_vec_pretty(&Stored { version: VERSION, tokens })?).await
}

/// Gives a private file its content in one step, which a power cut does not undo.
pub async fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let new = path.with_added_extension("new");
    let mut file = tokio::fs::File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&new)
        .await?;
    file.write_all(content).await?;
    file.flush().await?;
    file.sync_all().await?;
    tokio::fs::rename(new, path).await
}

pub mod names {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};
    use withy_git::RepositoryName;

    pub fn serialize<S: Serializer>(names: &[RepositoryName], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(names.iter().map(RepositoryName::as_str))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<RepositoryName>, D::Error> {
        Vec::<String>::deserialize(from)?
            .iter()
            .map(|name| name.parse().map_err(D::Error::custom))
            .collect()
    }
}
