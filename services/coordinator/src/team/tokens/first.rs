//! The tokens that a server's own services start with.

use std::io::{self, ErrorKind};
use std::path::Path;

use tokio::fs;

use super::{Grant, Tokens, TokensError, file};
use crate::team::{Caller, Role};

const MIN_SECRET_BYTES: usize = 32;

impl Tokens {
    /// Makes a token for each of `roles`, by its name, unless there is or was such. Each one's secret is written to
    /// `NAME/token` in `folder`, or taken from there if the operator has put one there.
    pub async fn make_first(&self, folder: &Path, roles: impl IntoIterator<Item = Role>) -> Result<(), TokensError> { for role in roles {
            let name = role.as_str().to_owned();
            if self.lock().contains_key(&name) {
                continue;
            }
            let path = folder.join(&name).join("token");
            let secret = read_or_write(&path, self.new_secret()?).await;
            let secret = secret.map_err(|cause| TokensError::Io { path: path.clone(), cause })?;
            let grant = Grant { name, role, repositories: Vec::new(), monthly_usd: None };
            self.add(grant, &secret, Caller::SOCKET).await?;
            tracing::info!(token = role.as_str(), file = %path.display(), "made a token");
        }
        Ok(())
    }
}

async fn read_or_write(path: &Path, new: String) -> io::Result<String> {
    match fs::read_to_string(path).await.map(|text| text.trim().to_owned()) {
        Ok(given) if given.len() < MIN_SECRET_BYTES => {
            Err(io::Error::other("a token has 32 random characters or more"))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(path.parent().expect("the file is in a folder")).await?;
            file::replace(path, format!("{new}\n").as_bytes()).await.map(|()| new)
        }
        given => given,
    }
}
