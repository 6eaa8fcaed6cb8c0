//! The calls by which a client that shares no disk with the coordinator gets a run started.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tonic::{Status, Streaming};
use withy_git::{GitError, ObjectId, RepositoryName};
use withy_proto::v1;
use withy_proto::v1::history_piece::Piece;
use withy_run::Spec;
use withy_system::timeout;

use super::call::Call;

use crate::wire::{Invalid, parse, parse_all, required};

/// How long a client that is sending a pack may be silent.
const PIECE_LIMIT: Duration = Duration::from_secs(120);

/// The specs that the dashboard's goals start from, by their repositories' names. The forge service keeps them fresh.
#[derive(Default)]
pub struct Templates(Mutex<BTreeMap<String, Spec>>);

impl Templates {
    /// A client may not set a template, since its hooks and check would run in other people's runs.
    pub fn set(&self, call: &Call<'_>, spec: v1::RunSpec) -> Result<(), Status> {
        call.check_forge()?;
        let spec = Spec::try_from(Some(spec))?;
        call.check_sees(&spec.repository.id)?;
        let name = required(spec.hosting.as_ref(), "hosting")?.name.to_string();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(name, spec);
        Ok(())
    }

    pub fn list(&self, call: &Call<'_>) -> Vec<v1::RunSpec> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.values().filter(|it| call.caller.may_see(&it.repository.id)).map(Into::into).collect()
    }
}

pub async fn terms(call: &Call<'_>) -> Result<Option<v1::ServerTerms>, Status> {
    let Some(team) = call.team else { return Ok(None) };
    let mut terms = v1::ServerTerms {
        token: call.caller.name.clone(),
        is_admin: call.check_admin().is_ok(),
        ..Default::default()
    };
    // A config that can't be read refuses new runs, and must not keep anybody from looking at theirs.
    if let Ok(ceiling) = team.ceiling(None).await {
        terms.default_model = ceiling.model.map(|model| model.to_string());
        terms.prices = ceiling
            .settings
            .prices
            .into_iter()
            .map(|(model, price)| (model, price.into()))
            .collect();
    }
    Ok(Some(terms))
}

/// Checks a spec that a client has sent. Stored specs are only decoded, and never checked again.
pub async fn admit(call: &Call<'_>, mut spec: Spec) -> Result<Spec, Status> {
    spec.plan = spec.plan.checked().map_err(Invalid::new)?;
    call.check_sees(&spec.repository.id)?;
    if call.team.is_none() && spec.hosting.is_none() && spec.repository.borrowed.objects.is_some() {
        return Ok(spec);
    }
    // Feedback from the dashboard starts from a result, which no client has sent.
    let earlier = spec.plan.planning().and_then(|it| it.earlier.as_ref()?.run.parse().ok());
    let earlier = match earlier {
        Some(id) => call.outline(&id).await.ok(),
        None => None,
    };
    let has_base = earlier.is_some_and(|it| {
        it.repository == spec.repository.id.to_string() && it.head == spec.base.as_str()
    });
    Ok(call.team()?.admit(spec, &call.caller, has_base).await?)
}

pub async fn holdings(
    call: &Call<'_>,
    request: v1::GetHoldingsRequest,
) -> Result<v1::Holdings, Status> {
    call.team()?;
    let repository = parse(&request.repository)?;
    call.check_sees(&repository)?;
    let store = call.runs.home.sent_store(&repository, false);
    let lacking = store.lfs().lacking(parse_all(&request.lfs_objects)?).await;
    Ok(v1::Holdings {
        lacking_lfs_objects: lacking.iter().map(ToString::to_string).collect(),
        ..(&store.haves().await.map_err(refuse)?).into()
    })
}

pub async fn receive(
    call: &Call<'_>,
    mut pieces: Streaming<v1::HistoryPiece>,
) -> Result<(), Status> {
    call.team()?;
    let Some(Piece::History(history)) = next(&mut pieces).await? else {
        return Err(Status::invalid_argument("the first message must be `history`"));
    };
    let name: RepositoryName = parse(&history.repository_name)?;
    let commit: ObjectId = parse(&history.commit)?;
    let shallow: Vec<ObjectId> = parse_all(&history.shallow)?;
    let repository = name.id(commit.is_sha256());
    call.check_sees(&repository)?;
    if shallow.iter().any(|cut| cut.is_sha256() != commit.is_sha256()) {
        return Err(Status::invalid_argument(
            "`shallow` has an id of another kind than the commit's",
        ));
    }
    let store = call.runs.home.sent_store(&repository, commit.is_sha256());
    store.create().await.map_err(refuse)?;
    let mut pack = store.spool();
    let mut bytes = 0;
    while let Some(Piece::Pack(chunk)) = next(&mut pieces).await? {
        pack.append(&chunk.data).await.map_err(refuse)?;
        bytes += chunk.data.len();
    }
    let received = match history.is_lfs {
        true => store.lfs().receive(pack).await,
        false => store.receive_history(pack, &commit, &parse_all(&history.tips)?, shallow).await,
    };
    received.map_err(refuse)?;
    tracing::info!(repository = %name, %commit, bytes, token = call.caller.name, what = "Send", "a token acted");
    Ok(())
}

async fn next(pieces: &mut Streaming<v1::HistoryPiece>) -> Result<Option<Piece>, Status> {
    let next = timeout(PIECE_LIMIT, pieces.message()).await;
    Ok(next
        .map_err(|_| Status::deadline_exceeded("the rest of the pack never came"))??
        .and_then(|next| next.piece))
}

fn refuse(error: GitError) -> Status {
    match error {
        GitError::PackTooLarge { .. } => {
            Status::resource_exhausted(format!("{error}: start the run from a shallow clone"))
        }
        GitError::Io { .. } => Status::internal(error.to_string()),
        _ => Status::failed_precondition(format!("the server could not take the commit: {error}")),
    }
}
