//! Frees slots. What git says of a slot counts for nothing: only its lock and its owner do.

use withy_coordinator::Home;
use withy_git::{Pool, SlotState, UsedSlot};

use super::Args;
use super::listing::Item;
use crate::client::StoredRun;
use crate::error::{Error, Result};
use crate::view::{Run, RunStatus};

pub async fn collect(args: &Args, home: &Home, runs: &[StoredRun]) -> Result<Vec<Item>> {
    let (top, mut items) = (home.worktrees(), Vec::new());
    for pool in Pool::all(&top)? {
        for slot in pool.slots()? {
            let item = Item::measure("worktree", &top, &slot.path, "idle").await;
            items.push(settle(args, &slot, item, runs).await);
        }
    }
    Ok(items)
}

async fn settle(args: &Args, slot: &UsedSlot, item: Item, runs: &[StoredRun]) -> Item {
    let state = match slot.state() {
        Ok(SlotState::Locked) => return Item { state: "in_use", ..item },
        Ok(state) => state,
        Err(error) => return Item { state: "unknown", reason: Some(error.to_string()), ..item },
    };
    let (mut item, mut objection) = (item, None);
    if let SlotState::Owned(job) = &state {
        // A job is named after its run, whose id has no dash.
        item.run = job.split_once('-').map(|(run, _)| run.to_owned());
        let mut runs = runs.iter().filter_map(|stored| stored.run.as_ref());
        if runs.any(|run| Some(&run.id) == item.run.as_ref() && run.status == RunStatus::Running) {
            return Item { state: "in_use", ..item };
        }
        item.state = "unlanded";
        objection = (!args.unlanded).then(|| {
            let whose =
                item.run.as_ref().map_or("an unknown run".to_owned(), |id| format!("run {id}"));
            let tree = slot.path.join("tree");
            format!("{} may hold work of {whose} that is stored nowhere else", tree.display())
        });
    }
    let is_in_pool =
        |run: &&Run| slot.path.parent().is_some_and(|pool| pool.ends_with(&run.repository));
    let mut stranded = runs
        .iter()
        .filter(|stored| stored.is_store_damaged)
        .filter_map(|stored| stored.run.as_ref());
    if let Some(run) = stranded.find(is_in_pool).filter(|_| !args.unlanded) {
        objection.get_or_insert(format!(
            "it may hold work of run {} that its damaged store has lost",
            run.id
        ));
    }
    let (taken, mut was_freed) = (Item { state: "in_use", ..item.clone() }, true);
    let free = async {
        was_freed = slot.free(state).await?;
        Ok::<_, Error>(())
    };
    let item = args.settle(item, objection, free).await;
    if was_freed { item } else { taken }
}
