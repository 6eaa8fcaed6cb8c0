//! `tokens.json`.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};
use withy_system::{blocking, durable};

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
    replace(path, serde_json::to_vec_pretty(&Stored { version: VERSION, tokens })?).await
}

pub async fn replace(path: &Path, content: Vec<u8>) -> io::Result<()> {
    let path = path.to_owned();
    blocking(move || durable::replace(&path, &content)).await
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
