//! Lists the stores, and frees what was set aside as damaged.

use withy_git::{Pool, folders_in, remove_all};
use withy_home::Home;

use super::{Item, Kept, Sweep};
use crate::error::Result;

impl Sweep<'_> {
    pub(super) async fn stores_and_damaged(&self) -> Result<Vec<Item>> {
        let home = self.home;
        let mut items = Vec::new();
        for store in folders_in(&home.stores())? {
            items.push(Item::measure("store", home.path(), &store, "in_use").await);
        }
        let mut damaged = folders_in(home.path())?;
        damaged.retain(|folder| Home::is_damaged_journal(folder));
        for pool in Pool::all(&home.worktrees())? {
            damaged.extend(pool.set_aside()?);
        }
        for folder in damaged {
            let item = Item::measure("damaged", home.path(), &folder, "unlanded").await;
            let may_go = self.frees_unlanded && self.is_old(&folder) == Some(true);
            let reason = (!may_go).then_some(Kept::Damaged);
            items.push(self.settle(item, reason, async { Ok(remove_all(&folder).await?) }).await);
        }
        Ok(items)
    }
}
