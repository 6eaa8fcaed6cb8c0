//! Removes a run that has stopped, with its refs.

use withy_coordinator::Home;
use withy_git::RefUpdate;

use crate::client::Client;
use crate::error::Result;
use crate::launch::Memo;
use crate::repository::{Repository, refs};
use crate::view::Run;

/// Its refs stay, unless `here` is its repository.
pub async fn remove_run(
    client: &Client,
    home: &Home,
    here: Option<&Repository>,
    run: &Run,
) -> Result<()> {
    // The refs go last: until the run is gone, they keep `git gc` from its base.
    client.remove_run(run).await?;
    Memo::remove(home, &run.id)?;
    let Some(here) = here.filter(|here| here.id == run.repository) else { return Ok(()) };
    let names = here.git.refs(&[refs::of_run(&run.id)]).await?.into_keys();
    let updates: Vec<_> = names.map(|name| RefUpdate::Delete { name }).collect();
    Ok(here.git.update_refs(&updates).await?)
}
