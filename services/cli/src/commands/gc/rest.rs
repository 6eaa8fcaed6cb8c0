//! The stores, and what was set aside as damaged.

use std::fs;

use withy_coordinator::Home;
use withy_git::{Pool, folders_in, remove_all};

use super::Args;
use super::listing::Item;
use crate::error::Result;

const DAMAGED: &str = "it may hold work that is stored nowhere else";

pub async fn collect(args: &Args, home: &Home) -> Result<Vec<Item>> {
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
        let changed = fs::metadata(&folder).and_then(|metadata| metadata.modified());
        let is_old = changed.is_ok_and(|at| at.elapsed().unwrap_or_default() >= args.older_than);
        let objection = (!args.unlanded || !is_old).then(|| DAMAGED.to_owned());
        items.push(args.settle(item, objection, async { Ok(remove_all(&folder).await?) }).await);
    }
    Ok(items)
}
