//! Starts several tries at one goal, and shows which was chosen.

use withy_checkout::Repository;
use withy_checkout::delivery::{self, Delivery};
use withy_checkout::launch::Spec;
use withy_proto::v1;

use crate::error::{Error, Exit, Result};
use crate::lookup::Found;
use crate::render::outcome::{self, Length};
use crate::render::{self, next_steps};
use crate::view::{RunStatus, Usage, json};
use crate::{client, consolidate, control, start, terminal};

pub async fn start(
    repository: Repository,
    mut specs: Vec<Spec>,
    is_detached: bool,
    as_json: bool,
) -> Result<Exit> {
    let first = specs.remove(0);
    let client = start::connect(&repository, &first).await?;
    for spec in &mut specs {
        spec.is_base_dirty = first.is_base_dirty;
        spec.keep(&repository).await?;
    }
    let contest = v1::Contest {
        count: specs.len() as u32 + 1,
        specs: specs.iter().map(Into::into).collect(),
        ..Default::default()
    };
    let asked = v1::Series { kind: Some(v1::series::Kind::Contest(contest)), ..Default::default() };
    let reconnect = async { client::connect(&repository.home().ok()?).await.ok() };
    let started =
        first.start_series(&client, &repository, asked, std::future::pending(), reconnect).await;
    if let Err(withy_checkout::Error::NotStarted(_)) = started {
        for spec in &specs {
            spec.forget(&repository).await;
        }
    }
    started?;
    let run =
        client.run(None, &first.id).await.map_err(|error| Error::resumable(&first.id, error))?;
    if is_detached {
        return control::show_detached(&run, as_json);
    }
    super::watch(&Found { client, repository: Some(repository), run }, as_json).await
}

/// Fetches every try, and prints the chosen one, or the run that the series has paused in.
pub(super) async fn show(
    found: &Found,
    series: &v1::Series,
    is_interrupted: bool,
    as_json: bool,
) -> Result<Exit> {
    let Found { client, repository, .. } = found;
    let mut run = client.run(None, &series.id).await?;
    let mut delivery = Delivery::NotFetched;
    for (repository, it) in
        repository.iter().flat_map(|repository| run.tries.iter().map(move |it| (repository, it)))
    {
        let fetched =
            delivery::fetch(client, &repository.git, &client.run(None, &it.run).await?).await?;
        if it.run == run.id {
            delivery = fetched;
        }
    }
    let ended: Usage =
        series.runs.iter().filter_map(|it| it.outcome.as_ref()?.usage).map(Usage::from).sum();
    run.usage = if run.status.has_ended() { ended } else { ended.plus(run.usage) };
    for other in series.runs.iter().filter(|it| it.id != run.id) {
        for (model, spent) in client.run(None, &other.id).await?.usage_by_model {
            run.usage_by_model.entry(model).and_modify(|it| *it = it.plus(spent)).or_insert(spent);
        }
    }
    let budget = |it: Option<v1::Budget>| {
        withy_run::Budget::try_from(it.unwrap_or_default()).unwrap_or_default()
    };
    let default = withy_run::Budget { max_tokens: None, ..budget(series.default_budget) };
    run.budget = budget(series.budget).or(default);
    run.status = run.overall_status();
    // The run's own reason would name its share of the budget, and not the whole.
    let spent = (run.is_out_of_usd() || run.is_out_of_tokens())
        .then(|| "the budget shared by all tries is too small for another model call".to_owned());
    run.reason = series.fault.clone().or(spent).or(run.reason);
    if let Some(repository) = repository.as_ref().filter(|_| run.status.has_ended()) {
        consolidate::after_run(client, repository, &run).await;
    }
    terminal::show_either(as_json, &json::result(&run, &delivery), |page| {
        page.end();
        render::tries::render(page, &run);
        outcome::render(page, &run, &delivery, Length::Short, jiff::Timestamp::now());
        next_steps(page, &outcome::steps(&run, &delivery));
    })?;
    Ok(if is_interrupted && run.status == RunStatus::Paused {
        Exit::Interrupted
    } else {
        run.status.into()
    })
}
