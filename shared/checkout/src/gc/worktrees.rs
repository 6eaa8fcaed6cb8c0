//! Frees slots. Only a slot's lock and its owner decide that, and not its status in git.

use withy_client::StoredRun;
use withy_client::view::{Run, RunStatus};
use withy_git::{Pool, SlotState, UsedSlot};

use super::{Action, Item, Kept, Sweep};
use crate::error::Result;

impl Sweep<'_> {
    pub(super) async fn worktrees(&self, runs: &[StoredRun]) -> Result<Vec<Item>> {
        let top = self.home.worktrees();
        let mut items = Vec::new();
        for pool in Pool::all(&top)? {
            for slot in pool.slots()? {
                let item = Item::measure("worktree", &top, &slot.path, "idle").await;
                items.push(self.settle_slot(&slot, item, runs).await);
            }
        }
        Ok(items)
    }

    async fn settle_slot(&self, slot: &UsedSlot, mut item: Item, runs: &[StoredRun]) -> Item {
        let state = match slot.state() {
            Ok(SlotState::Locked) => return Item { state: "in_use", ..item },
            Ok(state) => state,
            Err(error) => {
                return Item { state: "unknown", reason: Some(Kept::Failed(error.into())), ..item };
            }
        };
        let is_in_pool =
            |run: &&Run| slot.path.parent().is_some_and(|pool| pool.ends_with(&run.repository));
        let mut damaged = runs.iter().filter(|it| it.is_store_damaged).flat_map(|it| &it.run);
        let mut reason = damaged.find(is_in_pool).map(|run| Kept::StoreDamaged(run.id.clone()));
        if let SlotState::Owned(job) = &state {
            // A job is named after its run, whose id has no dash.
            item.run = job.split_once('-').map(|(run, _)| run.to_owned());
            let mut runs = runs.iter().flat_map(|stored| &stored.run);
            if runs
                .any(|run| Some(&run.id) == item.run.as_ref() && run.status == RunStatus::Running)
            {
                return Item { state: "in_use", ..item };
            }
            item.state = "unlanded";
            reason =
                Some(Kept::UnstoredWork { tree: slot.path.join("tree"), run: item.run.clone() });
        }
        let mut was_taken = false;
        let free = async {
            was_taken = !slot.free(state).await?;
            Ok(())
        };
        let item = self.settle(item, reason.filter(|_| !self.frees_unlanded), free).await;
        if was_taken { Item { state: "in_use", action: Action::Keep, ..item } } else { item }
    }
}
