//! Who may write to a repository.

use reqwest::Method;
use serde_json::Value;

use crate::error::Result;
use crate::repo::Repo;
use crate::types::User;

impl Repo {
    /// Whether the user is a person with write access. If the token can't see their permission, the answer is no.
    pub async fn may_write(&self, user: &User) -> Result<bool> {
        if user.is_bot() || user.login.is_empty() {
            return Ok(false);
        }
        match self.get::<Value>(&format!("collaborators/{}/permission", user.login)).await {
            // Gitea shows another user's permission only to administrators.
            Err(error) if error.is_closed() => {
                Ok(!self.forge.is_github() && self.is_seen_to_write(user).await?)
            }
            answer => Ok(writes(&answer?["permission"])),
        }
    }

    /// Infers write access on Gitea from the assignees, who are the writers plus the members of read-only teams.
    async fn is_seen_to_write(&self, user: &User) -> Result<bool> {
        if !self.get::<Vec<User>>("assignees").await?.iter().any(|it| it.is(&user.login)) {
            return Ok(false);
        }
        let teams = match self.get::<Vec<Value>>("teams").await {
            // No organisation owns the repository, so it has no teams.
            Err(error) if error.status() == Some(405) => return Ok(true),
            Err(error) if error.is_closed() => return Ok(false),
            teams => teams?,
        };
        let (writers, readers): (Vec<_>, Vec<_>) = teams
            .iter()
            .partition(|it| writes(&it["permission"]) || writes(&it["units_map"]["repo.code"]));
        if readers.is_empty() {
            return Ok(true);
        }
        let token = self.forge.token(&self.path).await?;
        for team in writers {
            match self
                .forge
                .http
                .call(
                    Method::GET,
                    &format!("teams/{}/members/{}", team["id"], user.login),
                    None,
                    &token,
                )
                .await
            {
                Err(error) if error.is_closed() => {}
                member => return member.map(|_| true),
            }
        }
        Ok(false)
    }
}

fn writes(permission: &Value) -> bool {
    matches!(permission.as_str(), Some("owner" | "admin" | "write"))
}
