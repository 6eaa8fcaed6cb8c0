//! Short-lived keys that come from a provider's `key_command`.

use std::collections::{BTreeMap, HashMap};
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// A key is used for this long, or until it is refused.
const LIFETIME: Duration = Duration::from_secs(5 * 60);
const TIME_LIMIT: Duration = Duration::from_secs(60);
const ERROR_CHARS: usize = 300;

/// A command and its variables.
type Source = (String, BTreeMap<String, String>);

#[derive(Default)]
pub(super) struct KeyCommands(Mutex<HashMap<Source, Arc<KeyCommand>>>);

pub(super) struct KeyCommand {
    source: Source,
    /// The last key, and when it was printed. Locked while the command runs, so that calls refused together run it only once.
    printed: tokio::sync::Mutex<Option<(String, Instant)>>,
}

impl KeyCommands {
    pub fn of(&self, source: Source) -> Arc<KeyCommand> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_fresh = |it: &KeyCommand| {
            it.printed
                .try_lock()
                .is_ok_and(|it| it.as_ref().is_some_and(|(_, at)| at.elapsed() < LIFETIME))
        };
        all.retain(|_, it| Arc::strong_count(it) > 1 || is_fresh(it));
        all.entry(source.clone())
            .or_insert_with(|| Arc::new(KeyCommand { source, printed: Default::default() }))
            .clone()
    }
}

impl KeyCommand {
    /// The cached key, or a new one if that has expired or is `refused`, the key that the provider has just rejected.
    pub async fn key(&self, refused: Option<&str>) -> Result<String, String> {
        let mut printed = self.printed.lock().await;
        if let Some((key, at)) = &*printed
            && at.elapsed() < LIFETIME
            && refused != Some(key)
        {
            return Ok(key.clone());
        }
        let key = self.run().await.map_err(|why| format!("the provider's `key_command` {why}"))?;
        *printed = Some((key.clone(), Instant::now()));
        Ok(key)
    }

    async fn run(&self) -> Result<String, String> {
        let (script, variables) = &self.source;
        let output = tokio::process::Command::new("/bin/sh")
            .args(["-c", script])
            .current_dir("/")
            .env_clear()
            .envs(variables)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output();
        let output =
            withy_system::timeout(TIME_LIMIT, output).await.map_err(|_| "took over a minute")?;
        let output = output.map_err(|error| format!("could not be run: {error}"))?;
        let key = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        if !output.status.success() {
            let said =
                withy_run::words::end_of(&String::from_utf8_lossy(&output.stderr), ERROR_CHARS);
            Err(format!("failed with {}: {said}", output.status))
        } else if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            Err("must print the key alone, on one line".to_owned())
        } else {
            Ok(key)
        }
    }
}
