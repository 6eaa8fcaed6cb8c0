//! The service that the gateway calls. On a laptop it gives out keys, so there it is served in memory and on no socket.

use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use tonic::{Request, Response, Status};
use withy_proto::v1;
use withy_run::words;

use crate::driver::{Pass, Passes, Settlement};
use crate::machine::CallId;
use crate::wire::gate::{write_admission, write_pass};

pub struct Gate(pub Arc<Passes>);

#[tonic::async_trait]
impl v1::gate_server::Gate for Gate {
    type IdentifyStream = BoxStream<'static, Result<v1::Pass, Status>>;

    async fn identify(
        &self,
        request: Request<v1::Token>,
    ) -> Result<Response<Self::IdentifyStream>, Status> {
        let pass = self.find(&request.get_ref().secret)?;
        let end = stream::pending().take_until(pass.ended.clone().cancelled_owned());
        Ok(Response::new(
            stream::iter([Ok(write_pass(&pass.access, pass.trace_id(), pass.kept_from_models()))])
                .chain(end)
                .boxed(),
        ))
    }

    async fn admit(
        &self,
        request: Request<v1::AdmitRequest>,
    ) -> Result<Response<v1::Admission>, Status> {
        let v1::AdmitRequest { token, provider, model, estimate } = request.into_inner();
        let model = words::one_line(&format!("{provider}/{model}"), 200);
        let (call, admission) =
            self.0.admit(&*self.find(&token)?, model, estimate.unwrap_or_default().into()).await;
        Ok(Response::new(write_admission(call, admission)))
    }

    async fn settle(
        &self,
        request: Request<v1::Settlement>,
    ) -> Result<Response<v1::Recorded>, Status> {
        let v1::Settlement { call, tokens, failure } = request.into_inner();
        self.0.settle(CallId(call), Settlement { usage: tokens.map(Into::into), failure }).await;
        Ok(Response::new(v1::Recorded {}))
    }

    async fn record_connection(
        &self,
        request: Request<v1::Token>,
    ) -> Result<Response<v1::Recorded>, Status> {
        self.find(&request.get_ref().secret)?.record_connection().await;
        Ok(Response::new(v1::Recorded {}))
    }

    async fn record_refusal(
        &self,
        request: Request<v1::Refusal>,
    ) -> Result<Response<v1::Recorded>, Status> {
        let v1::Refusal { token, target, reason } = request.into_inner();
        self.find(&token)?.record_refusal(&target, &reason).await;
        Ok(Response::new(v1::Recorded {}))
    }
}

impl Gate {
    fn find(&self, token: &str) -> Result<Arc<Pass>, Status> {
        self.0
            .find(token)
            .ok_or_else(|| Status::unauthenticated("that token does not belong to a running job"))
    }
}
