//! A repository's secrets: a folder with a file for each variable, as Docker and Kubernetes mount them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use tokio::fs;

const MAX_BYTES: u64 = 64 << 10;

/// Reads the secrets. Files whose names can't be variables are skipped, such as Kubernetes' own `..data`.
pub async fn read(folder: &Path) -> io::Result<BTreeMap<String, String>> {
    let mut secrets = BTreeMap::new();
    let mut entries = match fs::read_dir(folder).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(secrets),
        entries => entries?,
    };
    while let Some(entry) = entries.next_entry().await? {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            continue;
        }
        let named = |error: io::Error| io::Error::other(format!("{name}: {error}"));
        match fs::metadata(entry.path()).await.map_err(named)? {
            found if found.is_dir() => continue,
            found if found.len() > MAX_BYTES => {
                return Err(named(io::Error::other("it is over 64 KiB")));
            }
            _ => {}
        }
        let text = fs::read_to_string(entry.path()).await.map_err(named)?;
        let value = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        secrets.insert(name, value.to_owned());
    }
    Ok(secrets)
}
