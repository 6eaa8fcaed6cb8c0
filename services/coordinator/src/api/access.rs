//! The services that manage tokens and sign people in.

use std::sync::Arc;

use tonic::{Request, Response, Status};
use withy_proto::v1;

use super::call::caller;
use crate::team::{Change, Grant, Token, Tokens};
use crate::wire::{parse, parse_all};

pub struct Access(pub Arc<Tokens>);

#[tonic::async_trait]
impl v1::access_server::Access for Access {
    async fn create_token(
        &self,
        request: Request<v1::AccessToken>,
    ) -> Result<Response<v1::CreateTokenResponse>, Status> {
        let by = caller(&request)?.name;
        let v1::AccessToken { name, role, repositories, monthly_usd, expires, .. } =
            request.into_inner();
        let grant = Grant {
            name: name.clone(),
            role: parse(&role)?,
            repositories: parse_all(&repositories)?,
            monthly_usd,
            expires: expires.as_deref().map(parse).transpose()?,
        };
        let (token, secret) = self.0.create(grant, &by).await?;
        tracing::info!(token = by, what = "CreateToken", name, role, "a token acted");
        Ok(Response::new(v1::CreateTokenResponse { token: Some(write((name, token))), secret }))
    }

    async fn list_tokens(
        &self,
        _: Request<v1::ListTokensRequest>,
    ) -> Result<Response<v1::ListTokensResponse>, Status> {
        Ok(Response::new(v1::ListTokensResponse {
            tokens: self.0.list().into_iter().map(write).collect(),
        }))
    }

    async fn revoke_token(
        &self,
        request: Request<v1::RevokeTokenRequest>,
    ) -> Result<Response<v1::AccessToken>, Status> {
        let by = caller(&request)?.name;
        let name = request.into_inner().name;
        if name == by {
            return Err(Status::failed_precondition(
                "a token can't revoke itself: use another administrator's token",
            ));
        }
        let token = self.0.revoke(&name, &by).await?;
        tracing::info!(token = by, what = "RevokeToken", name, "a token acted");
        Ok(Response::new(write((name, token))))
    }

    async fn change_token(
        &self,
        request: Request<v1::ChangeTokenRequest>,
    ) -> Result<Response<v1::CreateTokenResponse>, Status> {
        let by = caller(&request)?.name;
        let v1::ChangeTokenRequest { name, monthly_usd, expires, is_rotated } =
            request.into_inner();
        // Rotating a token ends all calls made with its old secret, including this one.
        if is_rotated && name == by {
            return Err(Status::failed_precondition(
                "a token can't rotate itself: use another administrator's token",
            ));
        }
        let expires =
            expires.map(|it| (!it.is_empty()).then(|| parse(&it)).transpose()).transpose()?;
        let change = Change {
            monthly_usd: monthly_usd.map(|it| (it != 0.0).then_some(it)),
            expires,
            is_rotated,
        };
        let (token, secret) = self.0.amend(&name, change).await?;
        tracing::info!(token = by, what = "ChangeToken", name, is_rotated, "a token acted");
        Ok(Response::new(v1::CreateTokenResponse { token: Some(write((name, token))), secret }))
    }
}

#[tonic::async_trait]
impl v1::people_server::People for Access {
    async fn sign_in(
        &self,
        request: Request<v1::SignInRequest>,
    ) -> Result<Response<v1::CreateTokenResponse>, Status> {
        let by = caller(&request)?.name;
        let v1::SignInRequest { name, subject, monthly_usd } = request.into_inner();
        let (token, secret) = self.0.sign_in(&name, subject, monthly_usd, &by).await?;
        tracing::info!(token = by, what = "SignIn", name, "a token acted");
        Ok(Response::new(v1::CreateTokenResponse { token: Some(write((name, token))), secret }))
    }
}

fn write((name, token): (String, Token)) -> v1::AccessToken {
    v1::AccessToken {
        name,
        role: token.role.as_str().to_owned(),
        repositories: token.repositories.iter().map(ToString::to_string).collect(),
        monthly_usd: token.monthly_usd,
        spent_usd: token.spent_this_month(),
        created: token.created,
        created_by: token.created_by,
        revoked_by: token.revoked_by,
        expires: token.expires.map(|it| format!("{it:.0}")),
    }
}
