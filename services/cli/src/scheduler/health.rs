//! The health checks that need this process's own keys and settings. None of them costs money.

use std::time::Duration;

use withy_checkout::models;
use withy_config::Sources;
use withy_run::ModelName;

use crate::error::{Error, Result};
use crate::view::background::Alert;

const LIMIT: Duration = Duration::from_secs(20);

pub async fn check(sources: Option<&Sources>) -> Vec<Alert> {
    let (tracing, _) = withy_telemetry::Settings::from_env(models::variable);
    let provider = match sources {
        Some(sources) => provider(sources).await.err().map(|error| error.cause().to_owned()),
        None => None,
    };
    let found = [
        ("provider", provider),
        ("collector", withy_telemetry::greet_collector(&tracing).await.err()),
    ];
    found
        .into_iter()
        .filter_map(|(subject, text)| Some(Alert { subject: subject.to_owned(), text: text? }))
        .collect()
}

/// Checks that the default provider answers with anything but a 5xx. A refused key shows up in real calls.
async fn provider(sources: &Sources) -> Result<()> {
    let Some(model) = withy_config::default_model(sources)?.as_ref().and_then(ModelName::served)
    else {
        return Ok(());
    };
    let endpoint = models::endpoint(&withy_config::load_settings(sources)?, model.provider(), &[])?;
    let client = crate::http::client(&endpoint.base_url).map_err(Error::new)?;
    let cause = match client.get(&endpoint.base_url).timeout(LIMIT).send().await {
        Ok(answer) if answer.status().is_server_error() => {
            format!("it answers {}", answer.status())
        }
        Ok(_) => return Ok(()),
        Err(error) => withy_model::failure_of(error),
    };
    Err(Error::new(format!("`{}` can't be reached: {cause}", model.provider())))
}
