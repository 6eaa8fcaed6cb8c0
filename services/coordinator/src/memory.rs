//! Takes what a run has learned into its repository's memory, and reads that for agents.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use jiff::civil::Date;
use jiff::{Timestamp, tz::Offset};
use withy_git::{Bare, ObjectId};
use withy_memory::{Memory, MemoryError, Note, Offer};
use withy_system::blocking;

use crate::Home;
use crate::firewall::{self, MemoryText};
use crate::machine::Run;
use crate::store::Store;

const FOUND_SECTIONS: usize = 5;
const MAX_FILES_OF_A_NOTE: usize = 5;

pub fn today() -> Date {
    Offset::UTC.to_datetime(Timestamp::now()).date()
}

/// Opens a memory off the async threads. Notes that name files missing from `commit`, if it is readable, are marked stale.
pub async fn with<T: Send + 'static>(
    folder: PathBuf,
    commit: Option<(&Bare, &ObjectId)>,
    work: impl FnOnce(Memory) -> Result<T, MemoryError> + Send + 'static,
) -> Result<T, MemoryError> {
    let mut memory = blocking(move || Memory::open(&folder, today())).await?;
    if let Some(((bare, commit), files)) =
        commit.map(|it| (it, memory.files())).filter(|(_, files)| !files.is_empty())
        && let Ok(present) = bare.paths_in(commit, files).await
    {
        memory.mark_stale(&present);
    }
    blocking(move || work(memory)).await
}

/// The memory's index, with stale notes judged against the run's base.
pub async fn index(home: &Home, store: &Store) -> Result<MemoryText, MemoryError> {
    let spec = store.spec();
    let folder = home.memory(&store.spec().repository.id);
    if !folder.exists() || spec.plan.settings().is_sealed {
        return Ok(MemoryText::default());
    }
    with(folder, Some((&store.bare, &spec.base)), |memory| {
        let (notes, topics) = memory.index();
        Ok(MemoryText::of_index(&notes, &topics))
    })
    .await
}

/// Searches the memory, except the run's own report (named `own`), which would tell an agent about its siblings.
pub async fn recall(
    home: &Home,
    store: &Store,
    own: String,
    query: String,
) -> Result<MemoryText, MemoryError> {
    if store.spec().plan.settings().is_sealed {
        return Ok(MemoryText::of_search(&[], &[]));
    }
    with(
        home.memory(&store.spec().repository.id),
        Some((&store.bare, &store.spec().base)),
        move |memory| {
            Ok(MemoryText::of_search(
                &memory.search(&query),
                &memory.search_archive(&query, FOUND_SECTIONS, Some(&own))?,
            ))
        },
    )
    .await
}

pub fn report_name(run: &Run) -> String {
    let started = Timestamp::try_from(run.started).unwrap_or_default();
    format!("{}-{}", started.strftime("%Y%m%dT%H%M%S"), run.spec.id)
}

/// Keeps the notes of the tasks that have landed, archives the report, and consolidates. It is safe to repeat.
pub async fn learn(home: &Home, store: &Store, run: &Run) -> Result<(), MemoryError> {
    if run.spec.is_trial || run.tasks.counted().next().is_none() {
        return Ok(());
    }
    let landed = run.tasks.counted().filter(|&task| run.tasks[task].status.has_succeeded());
    let proposed = Vec::from_iter(
        landed.flat_map(|task| run.tasks[task].proposed.iter().map(move |text| (task, text))),
    );
    let named: HashSet<_> =
        proposed.iter().flat_map(|(_, text)| Note::paths_in(text)).map(str::to_owned).collect();
    let present = if named.is_empty() {
        named
    } else {
        store.bare.paths_in(run.train.head(), named).await.unwrap_or_default()
    };
    let mut offers = Vec::new();
    for (position, text) in proposed {
        let task = &run.tasks[position];
        let files =
            BTreeSet::from_iter(Note::paths_in(text).filter(|path| present.contains(*path)));
        let folder = files.iter().find_map(|file| Some(file.split_once('/')?.0));
        let commit = task.work.as_ref().map_or(run.train.head(), |work| &work.commit);
        let offer = Offer {
            text: text.clone(),
            run: run.spec.id.to_string(),
            source: format!("{}/{}@{commit:.12}", run.spec.id, task.planned.id),
            topic: folder.or(task.planned.agent.as_deref()).unwrap_or_default().to_owned(),
            files: files.into_iter().take(MAX_FILES_OF_A_NOTE).map(str::to_owned).collect(),
            is_exposed: run.is_exposed(position),
        };
        offers.push((task.planned.id.to_string(), offer));
    }
    let name = report_name(run);
    let report = firewall::archived(run);
    with(
        home.memory(&run.spec.repository.id),
        Some((&store.bare, run.train.head())),
        move |mut memory| {
            let new = memory.archive(
                &name,
                &report,
                &offers.iter().map(|(task, _)| task.clone()).collect(),
            )?;
            memory.take(
                offers.into_iter().filter(|(task, _)| new.contains(task)).map(|(_, offer)| offer),
            );
            memory.consolidate(None)?;
            memory.save()
        },
    )
    .await
}
