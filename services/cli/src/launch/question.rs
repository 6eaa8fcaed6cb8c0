//! Puts one question to a model outside any run, through a gateway of its own and within a budget.

use std::sync::Mutex;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use tokio::net::TcpListener;
use tonic::transport::Server;
use tonic::{Request, Response, Status};
use withy_model::{CallLimits, Endpoint, Message, Model};
use withy_proto::v1;
use withy_proto::v1::admission::Answer;
use withy_proto::v1::gate_server::{Gate, GateServer};
use withy_run::transcript::Reply;
use withy_run::{Budget, ModelName, Price, Settings};

use super::models::variable;
use crate::error::{Error, Result};

/// A question's model, and what it may take.
pub struct LoneCall<'a> {
    pub endpoint: Endpoint,
    pub model: &'a ModelName,
    /// They give the price and the budget.
    pub settings: &'a Settings,
    pub time: Duration,
}

/// Stands in for the coordinator, which keeps the bills of runs alone.
struct LoneGate {
    token: String,
    pass: v1::Pass,
    price: Option<Price>,
    budget: Budget,
    /// Tokens and dollars. A reply that breaks off is paid for, and asked for again.
    spent: Mutex<(u64, f64)>,
}

impl LoneCall<'_> {
    pub async fn ask(self, question: String) -> Result<Reply> {
        let Self { endpoint, model, settings, time } = self;
        let failed = |cause: String| {
            Error::new(format!("{model} did not answer\n{cause}"))
                .hint("check the key, the model's name, the provider's address and your budget")
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(Error::new)?;
        let url = format!("http://{}", listener.local_addr().map_err(Error::new)?);
        let purse = LoneGate::new(&endpoint, model, settings)?;
        let Endpoint { provider, api, key_env, .. } = &endpoint;
        let door = Endpoint::through_gateway(&url, &purse.token, provider, *api, key_env);
        let (channel, connections) = withy_proto::in_memory();
        let gate = Server::builder().serve_with_incoming(GateServer::new(purse), connections);
        let link = withy_proto::without_token(channel);
        let gateway = withy_gateway::serve(listener, link, None, std::future::pending());

        let limits = CallLimits { retries: 0, first_byte: time, idle: time };
        let request =
            withy_model::Request { messages: vec![Message::User(question)], ..Default::default() };
        let asked = async { Model::remote(door, model.id(), limits)?.ask(&request).await };
        tokio::select! {
            reply = asked => reply.map_err(|error| failed(error.to_string())),
            () = tokio::time::sleep(time) => {
                Err(failed(format!("it was still not done after {} s", time.as_secs())))
            }
            _ = async { tokio::join!(gate, gateway) } => Err(failed("the gateway has stopped".to_owned())),
        }
    }
}

impl LoneGate {
    fn new(endpoint: &Endpoint, model: &ModelName, settings: &Settings) -> Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(Error::new)?;
        let Endpoint { provider, api, base_url, key, key_env } = endpoint.clone();
        let api = api.name().to_owned();
        let upstream = v1::Upstream { api, base_url, key, key_env, concurrency: 1, retries: 0 };
        let pass = v1::Pass {
            providers: [(provider, upstream)].into(),
            network: withy_model::network(variable).into_iter().collect(),
            ..v1::Pass::default()
        };
        Ok(Self {
            token: hex::encode(secret),
            pass,
            price: settings.price(&model.to_string()),
            budget: settings.budget.or(settings.default_budget),
            spent: Mutex::default(),
        })
    }

    fn check(&self, token: &str) -> std::result::Result<(), Status> {
        (token == self.token).then_some(()).ok_or_else(|| Status::unauthenticated("no such token"))
    }

    fn plus(&self, (tokens, usd): (u64, f64), more: Option<v1::Tokens>) -> (u64, f64) {
        let v1::Tokens { input, cache_read, cache_write, output } = more.unwrap_or_default();
        let cost = self.price.map_or(0.0, |it| it.of(input, cache_read, cache_write, output));
        (tokens.saturating_add(input).saturating_add(output), usd + cost)
    }

    fn spent(&self) -> std::sync::MutexGuard<'_, (u64, f64)> {
        self.spent.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

type Said<T> = std::result::Result<Response<T>, Status>;

#[tonic::async_trait]
impl Gate for LoneGate {
    type IdentifyStream = BoxStream<'static, std::result::Result<v1::Pass, Status>>;

    async fn identify(&self, token: Request<v1::Token>) -> Said<Self::IdentifyStream> {
        self.check(&token.get_ref().secret)?;
        Ok(stream::iter([Ok(self.pass.clone())]).chain(stream::pending()).boxed().into())
    }

    async fn admit(&self, request: Request<v1::AdmitRequest>) -> Said<v1::Admission> {
        self.check(&request.get_ref().token)?;
        let (tokens, usd) = self.plus(*self.spent(), request.get_ref().estimate);
        let fits = self.budget.max_tokens.is_none_or(|limit| tokens <= limit)
            && self.budget.max_usd.is_none_or(|limit| usd <= limit);
        let answer = match fits {
            true => Answer::Call(0),
            false => Answer::Paused("the budget has no room for the call".to_owned()),
        };
        Ok(v1::Admission { answer: Some(answer) }.into())
    }

    async fn settle(&self, settlement: Request<v1::Settlement>) -> Said<v1::Recorded> {
        let mut spent = self.spent();
        *spent = self.plus(*spent, settlement.get_ref().tokens);
        Ok(v1::Recorded {}.into())
    }

    async fn record_connection(&self, _: Request<v1::Token>) -> Said<v1::Recorded> {
        Ok(v1::Recorded {}.into())
    }

    async fn record_refusal(&self, _: Request<v1::Refusal>) -> Said<v1::Recorded> {
        Ok(v1::Recorded {}.into())
    }
}
