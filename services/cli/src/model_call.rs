//! One call of a model outside any run, with the user's own key.

use std::time::Duration;

use withy_checkout::models;
use withy_model::{CallLimits, Message, Model, Request};
use withy_run::transcript::Reply;
use withy_run::{ModelName, Settings};

use crate::error::{Error, Result};

/// Asks the model one question. There are no retries, so the budget in `settings` needs room for only one call.
pub async fn ask(
    model: &ModelName,
    settings: &Settings,
    question: String,
    limit: Duration,
) -> Result<Reply> {
    let endpoint = models::endpoint(settings, model.provider(), &[])?;
    if endpoint.key_command.is_some() || endpoint.is_vertex {
        return Err(Error::new(format!("{model} can be reached only from a run"))
            .hint("name a `memory_model` whose provider has its key in an environment variable"));
    }
    let request = Request { messages: vec![Message::User(question)], ..Default::default() };
    let call = async {
        if !has_room(settings, model, request.tokens() as u64) {
            return Err("the budget has no room for the call".to_owned());
        }
        let network = withy_model::network(models::variable);
        let http = withy_gateway::client_to(&endpoint.base_url, &network)?;
        let limits = CallLimits { retries: 0, first_byte: limit, idle: limit };
        let reply = async {
            Model::remote_through(http, endpoint, model.id(), limits)?.ask(&request).await
        };
        let late = |_| format!("it was still not done after {} s", limit.as_secs());
        tokio::time::timeout(limit, reply).await.map_err(late)?.map_err(|error| error.to_string())
    };
    call.await.map_err(|cause| {
        Error::new(format!("{model} did not answer\n{cause}"))
            .hint("check the key, the model's name, the provider's address and your budget")
    })
}

fn has_room(settings: &Settings, model: &ModelName, input: u64) -> bool {
    let output = withy_gateway::RESERVED_OUTPUT;
    let budget = settings.budget.or(settings.default_budget);
    let usd = settings.price(&model.to_string()).map_or(0.0, |price| {
        price.of(withy_run::Usage {
            input_tokens: input,
            output_tokens: output,
            ..Default::default()
        })
    });
    budget.max_tokens.is_none_or(|limit| input + output <= limit)
        && budget.max_usd.is_none_or(|limit| usd <= limit)
}
