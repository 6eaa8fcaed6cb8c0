//! The tokens that a server's own services start with.

use std::io::{self, ErrorKind};
use std::path::Path;

use tokio::fs;

use super::{Grant, Tokens, TokensError, file, hash};
use crate::team::{Caller, Role};

const MIN_SECRET_BYTES: usize = 32;

impl Tokens {
    /// Ensures that each of `roles` has a token of the same name, whose secret is in `NAME/token` in `folder`.
    ///
    /// A file that is missing is created. A new secret replaces the old one, even if that was revoked.
    pub async fn make_first(&self, folder: &Path, roles: &[Role]) -> Result<(), TokensError> {
        for &role in roles {
            let name = role.as_str();
            let path = folder.join(role.as_str()).join("token");
            let secret = read_or_write(&path, self.new_secret()?).await;
            let secret = secret.map_err(|cause| TokensError::Io { path: path.clone(), cause })?;
            if self.lock().get(name).is_some_and(|token| token.sha256 == hash(&secret)) {
                continue;
            }
            let old = self.lock().remove(name);
            let grant = Grant {
                name: name.to_owned(),
                role,
                repositories: Vec::new(),
                monthly_usd: None,
                expires: None,
            };
            self.add(grant, &secret, Caller::SOCKET).await?;
            tracing::info!(token = name, file = %path.display(), is_rotated = old.is_some(), "made a token");
        }
        Ok(())
    }
}

async fn read_or_write(path: &Path, new: String) -> io::Result<String> {
    match fs::read_to_string(path).await.map(|text| text.trim().to_owned()) {
        Ok(given) if given.len() < MIN_SECRET_BYTES => {
            Err(io::Error::other("a token must have at least 32 random characters"))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(path.parent().expect("the file is in a folder")).await?;
            file::replace(path, format!("{new}\n").into_bytes()).await.map(|()| new)
        }
        given => given,
    }
}
