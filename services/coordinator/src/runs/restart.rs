//! On startup, a team's server resumes the runs that its last coordinator was driving.

use std::error::Error;

use withy_run::{Budget, RunId};

use super::Runs;
use crate::owner::RunOwner;
use crate::team::{Team, payer};

impl Runs {
    /// A run that can't be resumed stays paused, and `withy resume` says why.
    pub async fn restart(&self, team: &Team) {
        for (id, token) in payer::all(&self.home) {
            // Skip a run that has a driver: its series has already resumed it.
            if self.driven(&id).is_none()
                && let Err(error) = self.restart_one(team, &id, &token).await
            {
                tracing::warn!(run = %id, %error, "a run could not be resumed");
            }
            if self.driven(&id).is_none() {
                payer::clear(&self.home, &id);
            }
        }
    }

    async fn restart_one(
        &self,
        team: &Team,
        id: &RunId,
        token: &str,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        let spec = self.spec(id).await?;
        self.resume(id, RunOwner::on_server(team, &spec, token).await?, Budget::default()).await?;
        Ok(())
    }
}
