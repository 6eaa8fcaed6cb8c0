//! Reaches a team's server, and sends it commits.

use std::error::Error as _;
use std::time::Duration;

use futures::{StreamExt, future};
use tokio::time::timeout;
use tonic::{Code, Status};
use withy_git::{Holdings, ObjectId};
use withy_proto::{CHUNK_BYTES, root_cause, v1};

use super::Client;
use super::connect::VERSION;
use crate::error::{Error, Result};
use crate::repository::Repository;
use crate::server::{self, TOKEN_VARIABLE};
use crate::terminal;

const GREETING_LIMIT: Duration = Duration::from_secs(20);

pub async fn connect_to_server() -> Result<Client> {
    let remote = server::remote()?;
    let greeted = timeout(GREETING_LIMIT, Client::greet(remote.link())).await;
    let greeted = greeted.unwrap_or_else(|_| Err(Status::deadline_exceeded("it gave no answer")));
    let (client, version) = greeted.map_err(|status| explain(remote.url(), &status))?;
    if let Some(version) = version {
        terminal::warn(&format!(
            "this is withy {VERSION}, and the server is another build, of {version}"
        ));
    }
    Ok(client)
}

/// Sends a server what it lacks of a commit and of `tips`. The user's own coordinator borrows them instead.
pub async fn send_history(
    client: &Client,
    repository: &Repository,
    commit: &ObjectId,
    mut tips: Vec<ObjectId>,
) -> Result<()> {
    let Some(name) = &repository.name else { return Ok(()) };
    let held = client.holdings(&repository.id).await.map_err(|error| repository.explain(error))?;
    let theirs = Holdings::try_from(held)?;
    let (pack, shallow) = repository.git.pack_history(commit, &mut tips, &theirs).await?;
    let history = v1::History {
        repository_name: name.to_string(),
        commit: commit.to_string(),
        tips: tips.iter().map(ToString::to_string).collect(),
        shallow: shallow.iter().map(ToString::to_string).collect(),
    };
    // The server refuses a pack that is cut short.
    let chunks = pack.into_pieces(CHUNK_BYTES).await?.scan((), |(), data| future::ready(data.ok()));
    Ok(client.send_history(history, chunks.map(|data| v1::Chunk { data })).await?)
}

fn explain(url: &str, status: &Status) -> Error {
    let cause = status.source().map_or_else(|| status.message().to_owned(), root_cause);
    if matches!(
        status.code(),
        Code::Unauthenticated | Code::PermissionDenied | Code::ResourceExhausted
    ) && status.source().is_none()
    {
        let hint =
            format!("check {TOKEN_VARIABLE}, or ask the server's operator for a client's token");
        return Error::new(format!("{url} refused: {cause}")).hint(hint);
    }
    let hint = match cause.contains("certificate") {
        true => {
            "check the host's name, or set WITHY_SERVER_CA to a PEM file with the server's certificate authority"
        }
        false => "check the address, whether it is http:// or https://, and that the server is up",
    };
    Error::new(format!("cannot reach {url}: {cause}")).hint(hint)
}
