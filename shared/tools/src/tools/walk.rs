//! Visits, in order, the files that neither git ignores nor a rule hides, and lists what a search
//! finds in them.

use std::{collections::HashSet, io, path::Path};

use ignore::{DirEntry, Walk, WalkBuilder};
use rustix::fs::FileType;

use crate::{
    Outcome,
    blocking::{self, Stop, TIME_LIMIT},
    error::ToolError,
    file,
    listing::Listing,
    target::Target,
    tools::{Context, ignored},
};

const RESULTS: u64 = 500;

/// A file or a link that the walk has come to.
pub(crate) struct Visit<'a> {
    pub(crate) entry: &'a DirEntry,
    /// Open the file through this, which follows no link. The walk uses paths, which a new link could redirect.
    pub(crate) target: Target,
    /// Its path from the worktree's root.
    pub(crate) name: &'a Path,
    /// Its path from the folder that is being searched.
    pub(crate) below: &'a Path,
    pub(crate) stop: &'a Stop,
}

/// Runs `look` on each file at or below the target, until the listing is full.
pub(crate) async fn search(
    context: Context,
    mut look: impl FnMut(Visit<'_>, &mut Listing) -> io::Result<()> + Send + 'static,
) -> Result<Outcome, ToolError> {
    let ignored =
        if context.target.is_output() { HashSet::new() } else { ignored::below(&context).await };
    let Context { target, rules, places, cancel, room, .. } = context;
    blocking::run(&cancel, move |stop| {
        let start = file::kind(&target)?.ok_or_else(|| target.missing())?;
        let path = target.absolute();
        let folder =
            if start == FileType::Directory { &path } else { path.parent().unwrap_or(&path) };
        let mut listing = Listing::new(RESULTS, room);
        let mut unread = 0;
        let is_unasked = rules.unasked(target.relative(), &places);
        let mut skipped = 0;
        for entry in walk(&target, ignored) {
            if listing.is_cut() || stop.is_due() {
                break;
            }
            let read = entry.is_ok_and(|entry| {
                let from = |base| entry.path().strip_prefix(base).unwrap_or(entry.path());
                let name = from(target.root());
                let below = from(folder);
                if entry.file_type().is_some_and(|kind| kind.is_dir())
                    || rules.hiding(name, &places).is_some()
                {
                    return true;
                }
                if is_unasked(name) {
                    skipped += 1;
                    return true;
                }
                look(
                    Visit { entry: &entry, target: target.at(name), name, below, stop },
                    &mut listing,
                )
                .is_ok()
            });
            unread += usize::from(!read);
        }
        let remarks = remarks(&listing, stop, unread, skipped);
        Ok(Outcome::success(listing.finish(remarks)))
    })
    .await
}

fn walk(target: &Target, ignored: HashSet<String>) -> Walk {
    let start = target.absolute();
    WalkBuilder::new(&start)
        .standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| {
            let path = entry.path().strip_prefix(&start).unwrap_or(entry.path()).to_string_lossy();
            entry.file_name() != ".git" && !ignored.contains(&*path)
        })
        .build()
}

fn remarks(listing: &Listing, stop: &Stop, unread: usize, skipped: usize) -> Vec<String> {
    const NARROW: &str = "Narrow the pattern or the path to see the rest.";
    let mut remarks = Vec::new();
    if listing.is_cut() {
        remarks.push(format!("Cut after {} results. {NARROW}", listing.lines()));
    } else if stop.is_due() {
        remarks.push(format!("Stopped after {TIME_LIMIT:?}. {NARROW}"));
    } else if listing.lines() == 0 {
        remarks.push("No matches. What git ignores is searched only if `path` names it.".into());
    }
    if skipped > 0 {
        remarks.push(format!(
            "Files skipped, as reading them needs a person's approval: {skipped}. To ask for it, \
             name one as `path`."
        ));
    }
    if unread > 0 {
        remarks.push(format!("Files or folders that could not be read: {unread}."));
    }
    remarks
}
