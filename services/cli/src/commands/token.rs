use jiff::Timestamp;
use serde_json::json;
use withy_checkout::paths;
use withy_git::RepositoryName;
use withy_proto::v1::ChangeTokenRequest;
use withy_run::Budget;

use crate::client::{self, TOKEN_VARIABLE, Token};
use crate::error::{Error, Result};
use crate::server;
use crate::terminal::{self, Cell, Column, Page, Table, Tone};
use crate::view::json::SCHEMA_VERSION;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token and print its secret, which is never shown again
    #[command(after_help = EXAMPLES)]
    Create {
        /// The token's name, which the audit log shows
        name: String,
        /// What it may do: run plans, do jobs, pass model calls on, be the forge service or the dashboard, or manage the server
        #[arg(long, default_value = "client", value_parser = ["client", "worker", "gateway", "forge", "dashboard", "admin"])]
        role: String,
        /// A repository that it may use, by name or URL; can be repeated [default: all]
        #[arg(long = "repository", value_name = "NAME", value_parser = repository)]
        repositories: Vec<String>,
        /// Its spending limit per calendar month, in US dollars
        #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
        monthly_usd: Option<f64>,
        /// When it expires, such as 90d [default: never]
        #[arg(long, value_name = "TIME", value_parser = end)]
        expires: Option<String>,
    },
    /// Change a token's monthly limit, or when it expires
    #[command(after_help = EXAMPLES, group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Set {
        /// Its name, as `withy token list` shows it
        name: String,
        /// Its spending limit per calendar month, in US dollars, or `none`
        #[arg(long, value_name = "DOLLARS", group = "change", value_parser = limit)]
        monthly_usd: Option<f64>,
        /// How long it lasts from now, such as 90d, or `never`
        #[arg(long, value_name = "TIME", group = "change", value_parser = end)]
        expires: Option<String>,
    },
    /// Replace a token's secret; its name, runs and spending are kept
    #[command(after_help = EXAMPLES)]
    Rotate {
        /// Its name, as `withy token list` shows it
        name: String,
        /// How long it lasts from now, such as 90d, or `never` [default: as before]
        #[arg(long, value_name = "TIME", value_parser = end)]
        expires: Option<String>,
    },
    /// List the tokens, with what each has spent this month
    #[command(after_help = EXAMPLES)]
    List,
    /// Revoke a token, end its open calls and pause its runs
    #[command(after_help = EXAMPLES)]
    Revoke {
        /// Its name, as `withy token list` shows it
        name: String,
    },
}

const EXAMPLES: &str = "\
Examples:
  withy token create ada --repository github.com/acme/shop --monthly-usd 200
  withy token create gpu-box --role worker
  withy token set ada --monthly-usd 300 --expires 90d
  withy token rotate ada
  withy token list
  withy token revoke ada";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let client = client::connect(&paths::open_home(None)?).await?;
        if client.terms.is_none() {
            return Err(Error::new("tokens are for a team's server, and no server is configured")
                .hint(format!("give --server URL, or set {}", server::SERVER_VARIABLE)));
        }
        match self.action {
            Action::Create { name, role, repositories, monthly_usd, expires } => {
                let expires = expires.filter(|it| !it.is_empty());
                let token =
                    Token { name, role, repositories, monthly_usd, expires, ..Token::default() };
                show_secret("Made", client.create_token(token).await?, self.json)
            }
            Action::Set { name, monthly_usd, expires } => {
                let change = ChangeTokenRequest { name, monthly_usd, expires, is_rotated: false };
                show(&[client.change_token(change).await?.0], self.json)
            }
            Action::Rotate { name, expires } => {
                let change =
                    ChangeTokenRequest { name, monthly_usd: None, expires, is_rotated: true };
                show_secret("Rotated", client.change_token(change).await?, self.json)
            }
            Action::List => show(&client.tokens().await?, self.json),
            Action::Revoke { name } => show(&[client.revoke_token(name).await?], self.json),
        }
    }
}

fn show_secret(verb: &str, (token, secret): (Token, String), as_json: bool) -> Result<()> {
    if as_json {
        return terminal::show_json(
            &json!({ "schema_version": SCHEMA_VERSION, "token": token, "secret": secret }),
        );
    }
    let text =
        format!("{verb} the token `{}`. Its holder sets {TOKEN_VARIABLE} to this:", token.name);
    terminal::note_line(Tone::Plain, &text);
    terminal::show_line(&secret)
}

fn show(tokens: &[Token], as_json: bool) -> Result<()> {
    let json = json!({ "schema_version": SCHEMA_VERSION, "tokens": tokens });
    terminal::show_either(as_json, &json, |page| render(page, tokens))
}

fn render(page: &mut Page, tokens: &[Token]) {
    let columns = [
        Column::ids("NAME"),
        Column::left("ROLE"),
        Column::left("STATE"),
        Column::right("THIS MONTH"),
        Column::left("REPOSITORIES"),
    ];
    let rows = tokens.iter().map(|token| {
        let limit = token.monthly_usd.map(|limit| format!(" of ${limit:.2}")).unwrap_or_default();
        [
            Cell::new(Tone::Strong, &token.name),
            Cell::plain(&token.role),
            match token.expires.as_deref().and_then(|it| it.parse::<Timestamp>().ok()) {
                _ if token.revoked_by.is_some() => Cell::new(Tone::Bad, "revoked"),
                Some(end) if end <= Timestamp::now() => Cell::new(Tone::Bad, "expired"),
                Some(end) => Cell::plain(format!("until {}", end.strftime("%F"))),
                None => Cell::plain("active"),
            },
            Cell::plain(format!("${:.2}{limit}", token.spent_usd)),
            Cell::plain(if token.repositories.is_empty() {
                "all".to_owned()
            } else {
                token.repositories.join(", ")
            }),
        ]
    });
    Table::new(columns, rows).render(page);
}

fn repository(text: &str) -> Result<String, withy_git::GitError> {
    let name = if text.contains(':') {
        RepositoryName::of_url(text)
    } else {
        text.trim_end_matches(".git").parse()
    };
    name.map(|name| name.to_string())
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    Budget::parse_usd(text).map_err(|_| "give a number of US dollars above 0, such as 200")
}

/// Parses a limit in dollars. `none` becomes 0, which means no limit.
fn limit(text: &str) -> Result<f64, &'static str> {
    if text == "none" { Ok(0.0) } else { dollars(text) }
}

/// Parses a duration from now into an RFC 3339 time, or `never` into an empty string.
fn end(text: &str) -> Result<String, &'static str> {
    let end =
        humantime::parse_duration(text).ok().and_then(|it| Timestamp::now().checked_add(it).ok());
    end.map(|it| it.to_string())
        .or((text == "never").then(String::new))
        .ok_or("give a duration, such as 90d, or `never`")
}
