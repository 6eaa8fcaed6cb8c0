//! Reaches a team's server, with the token for it.

use std::error::Error as _;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use tokio::time::timeout;
use tonic::{Code, Status};
use withy_client::Client;
use withy_proto::{Remote, RemoteError, root_cause};

use crate::error::{Error, Result};
use crate::server::{self, SERVER_VARIABLE};
use crate::terminal;

pub const TOKEN_VARIABLE: &str = "WITHY_TOKEN";
const TOKEN_FILE_VARIABLE: &str = "WITHY_TOKEN_FILE";
const ROOTS_VARIABLE: &str = "WITHY_SERVER_CA";

const VERSION: &str = env!("CARGO_PKG_VERSION");
const GREETING_LIMIT: Duration = Duration::from_secs(20);

pub async fn connect_to_server() -> Result<Client> {
    greet_server(&remote()?).await
}

pub async fn greet_server(remote: &Remote) -> Result<Client> {
    let greeted = timeout(GREETING_LIMIT, Client::greet(remote.link())).await;
    let greeted = greeted.unwrap_or_else(|_| Err(Status::deadline_exceeded("it did not respond")));
    let (client, version) = greeted.map_err(|status| explain(remote.url(), &status))?;
    if let Some(version) = version {
        terminal::warn(format!(
            "this is withy {VERSION}, and the server is a different build, of version {version}"
        ));
    }
    Ok(client)
}

/// Warns that a server's own limits are left out, for commands that show settings without asking the server.
pub fn warn_of_ceiling() {
    if server::is_chosen() {
        terminal::warn(
            "the server's own rules and limits are not shown: they apply once a run starts",
        );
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
    Error::new(format!("cannot reach {url}: {cause}")).hint(hint).passing(true)
}

/// The address and credentials of the chosen server. Fails if none was chosen.
pub fn remote() -> Result<Remote> {
    with_token(token)
}

pub fn with_token(token: impl FnOnce() -> Result<String>) -> Result<Remote> {
    let url = server::url().ok_or_else(|| {
        Error::new("no server is configured")
            .hint(format!("give --server URL, or set {SERVER_VARIABLE}"))
    })?;
    let roots = path_in(ROOTS_VARIABLE).map(|path| read(ROOTS_VARIABLE, &path)).transpose()?;
    Remote::new(url, &token()?, roots, server::is_insecure()).map_err(|error| {
        let hint = match error {
            RemoteError::BadUrl => format!(
                "give --server or {SERVER_VARIABLE} as http:// or https://, a host and a port"
            ),
            RemoteError::BadToken => {
                format!("set {TOKEN_VARIABLE} to the token alone, on one line")
            }
            RemoteError::InTheClear { .. } => {
                "use the server's https:// address, or --insecure on a network that you trust"
                    .to_owned()
            }
            RemoteError::Tls(_) => format!(
                "set {ROOTS_VARIABLE} to a PEM file with the server's certificate authority"
            ),
        };
        Error::new(error).hint(hint)
    })
}

pub fn token() -> Result<String> {
    let given = env::var(TOKEN_VARIABLE).ok().filter(|it| !it.trim().is_empty());
    let token = match (given, path_in(TOKEN_FILE_VARIABLE)) {
        (Some(token), _) => token,
        (None, Some(path)) => {
            String::from_utf8_lossy(&read(TOKEN_FILE_VARIABLE, &path)?).into_owned()
        }
        (None, None) => fs::read_to_string(login_file()?).map_err(|_| {
            Error::new(format!("a server needs a token, and {TOKEN_VARIABLE} is not set"))
            .hint("sign in with `withy login`, or ask the server's operator to create a token with `withy token \
                create`")
        })?,
    };
    Ok(token.trim_start_matches('\u{feff}').trim().to_owned())
}

/// Saves the token for later commands to the same server.
pub fn keep_token(secret: &str) -> Result<()> {
    let path = login_file()?;
    let written = fs::create_dir_all(path.with_file_name(""))
        .and_then(|()| {
            fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)
        })
        .and_then(|mut file| file.write_all(secret.as_bytes()));
    written.map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))
}

fn login_file() -> Result<PathBuf> {
    let server = server::url().unwrap_or_default().trim().trim_end_matches('/');
    let name = String::from_iter(url::form_urlencoded::byte_serialize(server.as_bytes()));
    Ok(withy_checkout::paths::open_home(None)?.path().join("logins").join(format!("{name}.token")))
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn read(variable: &str, path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| {
        Error::new(format!("cannot read {}: {error}", path.display()))
            .hint(format!("check {variable}"))
    })
}
