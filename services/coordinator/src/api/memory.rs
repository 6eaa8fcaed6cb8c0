//! The calls that read and change a repository's memory.

use std::collections::{BTreeMap, HashSet};

use tonic::Status;
use withy_git::{ObjectId, RepositoryId};
use withy_memory::{Memory, MemoryError, Merge, Note, Outcome};
use withy_policy::Redactor;
use withy_proto::v1;
use withy_proto::v1::change_memory_request::Change;
use withy_run::words;

use super::call::Call;
use crate::memory;
use crate::store::Store;
use crate::wire::{parse, required};

const FOUND_SECTIONS: usize = 20;
/// An index that is fuller than this is near its limits.
const NEARLY_FULL: f64 = 0.9;

pub async fn get(
    call: &Call<'_>,
    request: v1::GetMemoryRequest,
) -> Result<v1::MemoryListing, Status> {
    let v1::GetMemoryRequest { repository, query, commit } = request;
    let folder = call.runs.home.memory(&parse(&repository)?).display().to_string();
    with(call, &repository.clone(), commit, move |memory| {
        let indexed: HashSet<_> = memory.index().0.into_iter().map(|note| &note.id).collect();
        let (notes, reports) = match query.trim() {
            "" => (memory.notes(), Vec::new()),
            query => (memory.search(query), memory.search_archive(query, FOUND_SECTIONS, None)?),
        };
        Ok(v1::MemoryListing {
            notes: notes
                .into_iter()
                .map(|note| v1::Note {
                    is_in_index: indexed.contains(&note.id),
                    ..write(note, &repository)
                })
                .collect(),
            reports: reports.into_iter().map(|(name, text)| v1::Archived { name, text }).collect(),
            folder,
            wants_dream: memory.fullness() > NEARLY_FULL
                && memory.dreamt()? != Some(memory::today()),
        })
    })
    .await
}

pub async fn change(
    call: &Call<'_>,
    request: v1::ChangeMemoryRequest,
) -> Result<v1::ChangeMemoryResponse, Status> {
    let repository = request.repository;
    let change = required(request.change, "change")?;
    let commit = if let Change::Dream(dream) = &change { dream.commit.clone() } else { None };
    tracing::info!(repository, token = call.caller.name, what = "ChangeMemory", "a token acted");
    with(call, &repository.clone(), commit, move |mut memory| {
        let redactor = Redactor::new(Vec::new());
        let mut counts = BTreeMap::new();
        let note = match change {
            Change::Pin(text) => Some(memory.pin(&redactor.redact(&words::plain(&text)))?),
            Change::Keep(id) => Some(memory.keep(&id)?),
            Change::Forget(id) => Some(memory.forget(&id)?),
            Change::Dream(v1::Dream { has_model, merges, .. }) => {
                let merge = |v1::Merge { ids, text }| Merge {
                    ids,
                    text: words::one_line(&redactor.redact(&text), usize::MAX),
                };
                let Outcome { duplicates, faded, promoted, merged } = memory
                    .consolidate(has_model.then(|| merges.into_iter().map(merge).collect()))?;
                counts.extend([
                    ("duplicates", duplicates),
                    ("faded", faded),
                    ("promoted", promoted),
                    ("merged", merged),
                ]);
                None
            }
            Change::Undo(_) => {
                counts.insert("restored", memory.undo()? as u32);
                None
            }
        };
        memory.save()?;
        let counts = counts.into_iter().map(|(what, count)| (what.to_owned(), count)).collect();
        Ok(v1::ChangeMemoryResponse { note: note.map(|note| write(&note, &repository)), counts })
    })
    .await
}

/// The notes that wait for approval, in one repository or in all that the caller may see.
pub fn waiting(call: &Call<'_>, only: Option<RepositoryId>) -> Vec<v1::Note> {
    let folders = withy_git::folders_in(&call.runs.home.memories()).unwrap_or_default();
    let of_folder = |folder: std::path::PathBuf| {
        let id: RepositoryId = folder.file_name()?.to_str()?.parse().ok()?;
        let is_wanted = call.caller.may_see(&id) && only.as_ref().is_none_or(|only| *only == id);
        is_wanted.then(|| {
            Vec::from_iter(
                Memory::waiting(&folder, memory::today())
                    .iter()
                    .map(|note| write(note, &id.to_string())),
            )
        })
    };
    folders.into_iter().filter_map(of_folder).flatten().collect()
}

async fn with<T: Send + 'static>(
    call: &Call<'_>,
    repository: &str,
    commit: Option<String>,
    work: impl FnOnce(Memory) -> Result<T, MemoryError> + Send + 'static,
) -> Result<T, Status> {
    let (id, commit): (RepositoryId, Option<ObjectId>) =
        (parse(repository)?, commit.as_deref().map(parse).transpose()?);
    call.check_sees(&id)?;
    // The path of the repository's objects is stored only in its runs' specs.
    let latest = match call.list(repository).await?.first().filter(|_| commit.is_some()) {
        Some(run) => call.runs.get(run).await.ok(),
        None => None,
    };
    let store = match latest {
        Some(run) => Some(Store::new(&call.runs.home, run.read().await.spec.clone())),
        None => None,
    };
    let done = memory::with(
        call.runs.home.memory(&id),
        store.as_ref().map(|store| &store.bare).zip(commit.as_ref()),
        work,
    )
    .await;
    done.map_err(|error| match error {
        MemoryError::Io { .. } => Status::internal(error.to_string()),
        MemoryError::Unknown(_) => Status::not_found(error.to_string()),
        MemoryError::Length | MemoryError::NothingToUndo => {
            Status::failed_precondition(error.to_string())
        }
    })
}

fn write(note: &Note, repository: &str) -> v1::Note {
    v1::Note {
        id: note.id.clone(),
        text: note.text.clone(),
        tier: note.tier.as_str().to_owned(),
        topic: note.topic.clone(),
        score: (note.score_on(memory::today()) * 100.0).round() / 100.0,
        source: Some(note.source.clone()).filter(|source| !source.is_empty()),
        is_stale: note.is_stale,
        is_in_index: false,
        repository: repository.to_owned(),
    }
}
