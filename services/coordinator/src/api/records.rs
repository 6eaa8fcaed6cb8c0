//! What a run has left on disk: its transcripts, commits, spans and audit log.

use std::time::SystemTime;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tonic::{Response, Status};
use withy_git::{GitError, Spool};
use withy_proto::{CHUNK_BYTES, chunks, v1};
use withy_telemetry::{Spans, names};

use super::call::{Call, find_task};
use super::{Answer, excerpt};
use crate::store::Store;
use crate::wire::spec;
use crate::{series, trace, transcript};

pub type Chunks = BoxStream<'static, Result<v1::Chunk, Status>>;

pub async fn task_detail(
    call: &Call<'_>,
    request: v1::GetTaskDetailRequest,
) -> Answer<v1::TaskDetail> {
    let v1::GetTaskDetailRequest { run, task, first, known_bytes } = request;
    let run = call.read(run).await?;
    let task = find_task(&run, &task)?;
    let path = call.runs.home.transcript(&run.spec.id, &run.planned(task).id);
    let snapshot = run.leases.work_so_far(task).map(|work| work.commit.to_string());
    let task = Some(run.planned(task).into());
    drop(run);
    let excerpt = excerpt::read(&path, first, known_bytes).await?;
    Ok(Response::new(v1::TaskDetail { task, snapshot, excerpt }))
}

pub async fn transcript(call: &Call<'_>, request: v1::GetTranscriptRequest) -> Answer<Chunks> {
    let run = call.read(request.run).await?;
    let path =
        call.runs.home.transcript(&run.spec.id, &run.planned(find_task(&run, &request.task)?).id);
    drop(run);
    if request.is_verbatim {
        return Ok(in_chunks(transcript::read(&path).await?));
    }
    Ok(in_chunks(transcript::read_redacted(&path).await?))
}

pub async fn picture(
    call: &Call<'_>,
    v1::GetPictureRequest { run, task, name }: v1::GetPictureRequest,
) -> Answer<v1::Picture> {
    let run = call.read(run).await?;
    let task = &run.tasks[find_task(&run, &task)?];
    if !task.report.pictures().contains(&name) {
        return Err(Status::not_found(format!("`{}` has no such picture", task.planned.id)));
    }
    let path = call.runs.home.pictures(&run.spec.id, &task.planned.id).join(&name);
    drop(run);
    Ok(Response::new(v1::Picture { name, data: tokio::fs::read(path).await? }))
}

pub async fn diff(call: &Call<'_>, request: v1::GetDiffRequest) -> Answer<Chunks> {
    let run = call.read(request.run).await?;
    let ends = match request.task.map(|task| find_task(&run, &task)).transpose()? {
        None => {
            let earlier = run.spec.plan.planning().and_then(|it| it.earlier.as_ref());
            let origin = earlier
                .filter(|_| request.is_whole_change)
                .map(|it| crate::wire::parse(&it.origin))
                .transpose()?;
            Some((origin.unwrap_or(run.spec.base.clone()), run.train.head().clone()))
        }
        Some(task) => {
            let reported =
                run.tasks[task].work.as_ref().map(|work| (work.start.clone(), work.commit.clone()));
            let so_far = run.leases.work_so_far(task).filter(|_| request.is_for_reading);
            so_far.map(|work| (work.start, work.commit)).or(reported)
        }
    };
    let Some((from, to)) = ends else { return Ok(in_chunks(Vec::new())) };
    let spec = run.spec.clone();
    drop(run);
    call.runs.check_base(&spec).await?;
    let bare = Store::new(&call.runs.home, spec).bare;
    spooled(bare.diff_around(&from, &to, !request.is_for_reading, request.context).await).await
}

/// For a run of a series, it is the trace of the whole series.
pub async fn trace(call: &Call<'_>, name: v1::RunName) -> Answer<Chunks> {
    let id = call.find(Some(name)).await?;
    let run = call.outline(&id).await?;
    let series = call.series.of(&run).await?;
    let ids = series.iter().flat_map(|series| &series.runs).flat_map(|run| run.id.parse());
    let ids = if series.is_some() { ids.collect() } else { vec![id] };
    let mut spans = Spans::default();
    for id in ids {
        // A round may have been removed, and each round of format 1 had a trace of its own.
        if !call.outline(&id).await.is_ok_and(|round| round.trace_id == run.trace_id) {
            continue;
        }
        let kept = trace::read(call.runs.home.spans(&id)).await?;
        let missing = trace::missing_spans(
            &*call.runs.get(&id).await?.read().await,
            &kept,
            SystemTime::now(),
        );
        spans.extend(kept);
        spans.extend(Spans::from_finished(names::COORDINATOR, missing));
    }
    if let Some(span) = series.as_ref().map(series::span).transpose()?
        && span.context.trace_id.to_string() == run.trace_id
        && !spans.rows().iter().any(|row| row.span_id == span.context.span_id)
    {
        spans.extend(Spans::from_finished(names::COORDINATOR, vec![span]));
    }
    Ok(in_chunks(spans.encode()))
}

pub async fn pack(call: &Call<'_>, request: v1::GetPackRequest) -> Answer<Chunks> {
    let bare = Store::new(&call.runs.home, call.spec(request.run).await?).bare;
    if !request.lfs_objects.is_empty() {
        return spooled(bare.lfs().pack(crate::wire::parse_all(&request.lfs_objects)?).await).await;
    }
    let (wants, haves) = spec::pack_request(request.commits)?;
    spooled(bare.pack(&wants, &haves).await).await
}

pub async fn note_pull_request(
    call: &Call<'_>,
    request: v1::NotePullRequestRequest,
) -> Answer<v1::NotePullRequestResponse> {
    let pull_request = crate::wire::required(request.pull_request, "pull_request")?;
    let url = &pull_request.url;
    // Web pages show the URL as a link, so other schemes are refused.
    if !url.starts_with("https://") && !url.starts_with("http://") || url.len() > 2000 {
        return Err(Status::invalid_argument(
            "a pull request's URL must start with http:// or https://",
        ));
    }
    let id = call.find(request.run).await?;
    call.record(&id, None, "PullRequest", serde_json::json!({ "url": url })).await;
    call.runs.publish(&id, pull_request).await?;
    Ok(Response::new(v1::NotePullRequestResponse {}))
}

pub async fn audit(call: &Call<'_>, name: v1::RunName) -> Answer<Chunks> {
    Ok(in_chunks(transcript::read(&call.runs.home.audit(&call.find(Some(name)).await?)).await?))
}

fn in_chunks(bytes: Vec<u8>) -> Response<Chunks> {
    Response::new(stream::iter(chunks(bytes).map(Ok)).boxed())
}

async fn spooled(spool: Result<Spool, GitError>) -> Answer<Chunks> {
    let failed = |error: GitError| Status::internal(error.to_string());
    let pieces = spool.map_err(failed)?.into_pieces(CHUNK_BYTES).await.map_err(failed)?;
    Ok(Response::new(pieces.map_ok(|data| v1::Chunk { data }).map_err(failed).boxed()))
}
