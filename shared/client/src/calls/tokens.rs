//! A server's tokens.

use withy_proto::v1::access_client::AccessClient;
use withy_proto::{Link, v1};

use super::{ANSWER_LIMIT, Client, ClientError, answer};

pub type Token = v1::AccessToken;

impl Client {
    /// Returns the new token and its secret.
    pub async fn create_token(&self, token: Token) -> Result<(Token, String), ClientError> {
        let made = answer(ANSWER_LIMIT, self.access().create_token(token)).await?;
        Ok((made.token.unwrap_or_default(), made.secret))
    }

    pub async fn tokens(&self) -> Result<Vec<Token>, ClientError> {
        Ok(answer(ANSWER_LIMIT, self.access().list_tokens(v1::ListTokensRequest {})).await?.tokens)
    }

    pub async fn revoke_token(&self, name: String) -> Result<Token, ClientError> {
        answer(ANSWER_LIMIT, self.access().revoke_token(v1::RevokeTokenRequest { name })).await
    }

    /// Returns the token, and its secret if that is new.
    pub async fn change_token(
        &self,
        change: v1::ChangeTokenRequest,
    ) -> Result<(Token, String), ClientError> {
        let made = answer(ANSWER_LIMIT, self.access().change_token(change)).await?;
        Ok((made.token.unwrap_or_default(), made.secret))
    }

    fn access(&self) -> AccessClient<Link> {
        AccessClient::new(self.link.clone())
    }
}

/// Signs a person in, and returns their new secret. `link` has the dashboard's token.
pub async fn sign_in(link: Link, person: v1::SignInRequest) -> Result<String, ClientError> {
    Ok(answer(ANSWER_LIMIT, v1::people_client::PeopleClient::new(link).sign_in(person))
        .await?
        .secret)
}
