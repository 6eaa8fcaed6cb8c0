//! What a run gets from whoever starts or resumes it.

use std::collections::HashSet;
use std::sync::Arc;

use withy_model::EndpointError;
use withy_run::job::JobInputs;
use withy_run::{Budget, ModelName, Plan, Spec};

use crate::providers::Access;
use crate::team::{Account, Team, TeamError};

#[derive(Clone)]
pub struct RunOwner {
    pub inputs: JobInputs,
    /// Whether the client shows requests to a person.
    pub is_attended: bool,
    /// On a team's server, the token that pays.
    pub account: Option<Account>,
}

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error(
        "{0} has no price in this run, so a limit in dollars can't be enforced: use --max-tokens"
    )]
    NoPrice(String),
    #[error(
        "{0} has no price on this server, so your token's monthly limit can't be enforced: ask the server's \
         operator to add a price"
    )]
    NoMonthlyPrice(String),
    #[error(transparent)]
    Endpoint(#[from] EndpointError),
}

impl RunOwner {
    /// The token `payer` is charged for the run.
    pub async fn on_server(team: &Team, spec: &Arc<Spec>, payer: &str) -> Result<Self, TeamError> {
        let inputs = team.job_inputs(spec).await?;
        Ok(Self { inputs, is_attended: false, account: Some(team.tokens.account(payer)?) })
    }

    /// Refuses a model with no key, or with no price where one is needed. Its tasks would otherwise fail permanently.
    pub fn check_models<'a>(
        &self,
        plan: &Plan,
        models: impl Iterator<Item = &'a ModelName>,
        budget: Budget,
    ) -> Result<(), ModelError> {
        let is_monthly = self.account.as_ref().is_some_and(Account::has_limit);
        let mut seen = HashSet::new();
        for model in models.filter(|model| !model.is_script() && seen.insert(*model)) {
            let served = model.served().map(|it| it.to_string());
            match served.filter(|it| plan.settings().price(it).is_none()) {
                Some(name) if is_monthly => return Err(ModelError::NoMonthlyPrice(name)),
                Some(name) if budget.max_usd.is_some() => return Err(ModelError::NoPrice(name)),
                _ => Access::new(plan, [model], &self.inputs)?,
            };
        }
        Ok(())
    }
}
