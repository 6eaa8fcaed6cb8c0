//! Notifies a command or a webhook, once, of each new entry in the inbox.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::json;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use withy_sandbox::{Command, Sandbox};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::view::entry::Entry;

const LIMIT: Duration = Duration::from_secs(30);
/// The most notifications per poll. The rest are sent at the next one.
const MAX_SENT: usize = 5;

/// Notifies `target` of new entries, and records them in `folder`. A failed send is not retried: the entry stays in the inbox.
pub async fn of_news(client: &Client, target: &str, folder: &Path) -> Result<()> {
    let file = folder.join(format!("told-{}.json", hex::encode(&Sha256::digest(target)[..6])));
    fs::create_dir_all(folder).map_err(Error::new)?;
    let lock = fs::File::create(file.with_extension("lock")).map_err(Error::new)?;
    if lock.try_lock().is_err() {
        // Another scheduler is sending the same notifications.
        return Ok(());
    }
    let told: BTreeSet<String> = fs::read(&file)
        .ok()
        .and_then(|text| serde_json::from_slice(&text).ok())
        .unwrap_or_default();
    let entries = Entry::all(client, "").await?;
    // An alert's numbers change while it lasts, so they are left out of its key.
    let key = |entry: &Entry| {
        if let Entry::Alert(alert) = entry {
            alert.text.replace(char::is_numeric, "")
        } else {
            entry.headline() + entry.id()
        }
    };
    let (known, mut news): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| told.contains(&key(entry)));
    news.truncate(MAX_SENT);
    for entry in &news {
        if let Err(cause) = send(target, entry, folder).await {
            tracing::warn!(cause, "`notify` has failed");
        }
    }
    let now = BTreeSet::from_iter(known.into_iter().chain(news).map(key));
    if now != told {
        fs::write(&file, json!(now).to_string()).map_err(Error::new)?;
    }
    Ok(())
}

async fn send(target: &str, entry: &Entry, folder: &Path) -> Result<(), String> {
    let text = entry.headline();
    let body = json!({"kind": entry.kind(), "id": entry.id(), "text": text}).to_string();
    if target.starts_with("http://") || target.starts_with("https://") {
        let client = crate::http::client(target)?;
        let sent = client
            .post(target)
            .header("content-type", "application/json")
            .body(body)
            .timeout(LIMIT)
            .send()
            .await;
        // A webhook's URL is a secret, so it is kept out of the error.
        return sent
            .and_then(reqwest::Response::error_for_status)
            .map(drop)
            .map_err(|error| withy_model::failure_of(error.without_url()));
    }
    let shell =
        Sandbox::new(folder.parent().unwrap_or(folder).to_owned(), std::env::vars_os().collect());
    let command = Command {
        env: vec![("WITHY_MESSAGE".to_owned(), text)],
        input: Some(body + "\n"),
        ..Command::new(target, LIMIT, 400)
    };
    let output = shell.run(command, &CancellationToken::new()).await;
    shell.stop_all().await;
    let output = output.map_err(|error| error.to_string())?;
    if output.end.is_success() {
        Ok(())
    } else {
        Err(format!("it {}: {}", output.end, output.text.trim()))
    }
}
