//! What a client does only with a team's server: greeting it, sending it commits, and finding a run again.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::time::Duration;

use futures::{StreamExt, future, stream};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Code, Status};
use withy_git::{Holdings, ObjectId};
use withy_plan::Price;
use withy_proto::v1::history_piece::Piece;
use withy_proto::{CHUNK_BYTES, Link, root_cause, v1};

use super::connect::VERSION;
use super::{ANSWER_LIMIT, Bond, Client, ClientError, Updates, answer};
use crate::error::{Error, Result};
use crate::repository::Repository;
use crate::server::{self, TOKEN_VARIABLE};
use crate::terminal;
use crate::view::Run;

const GREETING_LIMIT: Duration = Duration::from_secs(20);
/// How long a server may take to come back, as after an upgrade.
const RETURN_LIMIT: Duration = Duration::from_mins(5);
const RETURN_PAUSE: Duration = Duration::from_millis(500);

/// What a server says that a plan needs to know.
#[derive(Clone)]
pub struct Terms {
    /// The name of this client's token.
    pub token: String,
    pub default_model: Option<String>,
    pub prices: BTreeMap<String, Price>,
}

impl Client {
    pub async fn connect_to_server() -> Result<Self> {
        let remote = server::remote()?;
        let greeted = timeout(GREETING_LIMIT, Self::greet(remote.link())).await;
        let greeted =
            greeted.unwrap_or_else(|_| Err(Status::deadline_exceeded("it gave no answer")));
        let (client, version) = greeted.map_err(|status| explain(remote.url(), &status))?;
        if version != VERSION {
            terminal::warn(&format!("this is withy {VERSION}, and the server is withy {version}"));
        }
        Ok(client)
    }

    /// Gives the coordinator's version too.
    pub(super) async fn greet(link: Link) -> Result<(Self, String), Status> {
        let mut client = Self { link, terms: None };
        let v1::Version { version, server } =
            client.api().get_version(v1::GetVersionRequest {}).await?.into_inner();
        client.terms = server.map(|v1::ServerTerms { token, default_model, prices }| {
            let prices = prices
                .into_iter()
                .filter_map(|(model, price)| Some((model, price.try_into().ok()?)));
            Terms { token, default_model, prices: prices.collect() }
        });
        Ok((client, version))
    }

    /// Sends a server what it lacks of a commit. The user's own coordinator borrows it instead.
    pub async fn send_history(&self, repository: &Repository, commit: &ObjectId) -> Result<()> {
        let Some(name) = &repository.name else { return Ok(()) };
        let request = v1::GetHoldingsRequest { repository: repository.id.clone() };
        let held = answer(ANSWER_LIMIT, self.api().get_holdings(request))
            .await
            .map_err(|error| repository.explain(error))?;
        let theirs = Holdings::try_from(held)?;
        let (pack, shallow) = repository.git.pack_history(commit, &theirs).await?;
        let history = v1::History {
            repository_name: name.to_string(),
            commit: commit.to_string(),
            shallow: shallow.iter().map(ToString::to_string).collect(),
        };
        // The server refuses a pack that is cut short.
        let chunks =
            pack.into_pieces(CHUNK_BYTES).await?.scan((), |(), data| future::ready(data.ok()));
        let pieces = stream::iter([Piece::History(history)])
            .chain(chunks.map(|data| Piece::Pack(v1::Chunk { data })));
        // A slow line may take any time, and a dead one fails by its keep-alive.
        let sent = self
            .api()
            .send_history(pieces.map(|piece| v1::HistoryPiece { piece: Some(piece) }))
            .await;
        sent.map(drop).map_err(|status| ClientError::from(status).into())
    }

    /// Takes up a run's updates again, once its server is back.
    pub async fn rejoin(&self, run: &Run, bond: Bond) -> Result<(Run, Updates), ClientError> {
        let deadline = Instant::now() + RETURN_LIMIT;
        loop {
            sleep(RETURN_PAUSE).await;
            match self.join(run, bond).await {
                Err(error) if error.may_pass() && Instant::now() < deadline => {}
                opened => return opened,
            }
        }
    }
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
