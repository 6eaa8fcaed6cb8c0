use withy_run::Budget;

use crate::consolidate::consolidate;
use crate::error::{Error, Result};
use crate::render::memory;
use crate::view::background::Change;
use crate::{client, lookup, terminal};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the notes, best first (the default)
    #[command(after_help = "Example:\n  withy memory list --json")]
    List,
    /// Show one note in full, with its source
    #[command(after_help = "Example:\n  withy memory show 3f9a1c2e")]
    Show {
        /// The note's id, as `withy memory` lists it
        id: String,
    },
    /// Search the notes and past runs' reports
    #[command(after_help = "Example:\n  withy memory search test database")]
    Search {
        /// What to look for
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Pin a note, so that it never fades and no agent can change it
    #[command(after_help = "Example:\n  withy memory pin \"Use pnpm, never npm.\"")]
    Pin {
        /// A note's id, or the text of a new one
        #[arg(required = true, value_name = "ID|TEXT")]
        note: Vec<String>,
    },
    /// Approve a waiting note, or unpin a pinned one
    #[command(visible_alias = "unpin", after_help = "Example:\n  withy memory keep 3f9a1c2e")]
    Keep {
        /// The note's id, as `withy memory` lists it
        id: String,
    },
    /// Remove a note
    #[command(after_help = "Example:\n  withy memory forget 3f9a1c2e")]
    Forget {
        /// The note's id, as `withy memory` lists it
        id: String,
    },
    /// Print the notes as Markdown, except those waiting for approval
    #[command(after_help = "Example:\n  withy memory export")]
    Export,
    /// Consolidate the notes now, with `memory_model` if that is set
    #[command(after_help = "Example:\n  withy memory dream")]
    Dream,
    /// Undo the last consolidation
    #[command(after_help = "Example:\n  withy memory undo")]
    Undo,
}

const EXAMPLES: &str = "\
Examples:
  withy memory
  withy memory pin \"Use pnpm, never npm.\"
  withy memory search test database";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let (repository, client) = lookup::here().await?;
        let look =
            async |query: &str| client.memory(&repository.id, query, repository.head().await).await;
        let change = async |change| {
            let changed = client.change_memory(&repository.id, change).await;
            changed.map_err(|error| match error {
                client::ClientError::NotFound(_) => {
                    Error::new(error).hint("`withy memory` lists the notes")
                }
                _ => error.into(),
            })
        };
        let (verb, changed) = match self.action.unwrap_or(Action::List) {
            Action::List => return show(self.json, &look("").await?, memory::list),
            Action::Search { words } => {
                return show(self.json, &look(&words.join(" ")).await?, memory::found);
            }
            Action::Show { id } => {
                let note = look(&id).await?.notes.into_iter().find(|note| note.id == id);
                let missing = || {
                    Error::new(format!("there is no note `{id}`"))
                        .hint("`withy memory` lists the notes")
                };
                return show(self.json, &note.ok_or_else(missing)?, memory::note);
            }
            Action::Export => {
                let mut notes = look("").await?.notes;
                notes.retain(|note| !note.is_waiting());
                return show(self.json, &notes, |page, notes| memory::export(page, notes));
            }
            Action::Pin { note } => ("Pinned", change(Change::Pin(note.join(" "))).await?),
            Action::Keep { id } => ("Kept", change(Change::Keep(id)).await?),
            Action::Forget { id } => ("Forgot", change(Change::Forget(id)).await?),
            Action::Dream => {
                ("Consolidated", consolidate(&client, &repository, Budget::default()).await?)
            }
            Action::Undo => ("Undone", change(Change::Undo(true)).await?),
        };
        show(self.json, &changed, |page, changed| memory::changed(page, verb, changed))
    }
}

fn show<T: serde::Serialize>(
    as_json: bool,
    value: &T,
    render: impl FnOnce(&mut terminal::Page, &T),
) -> Result<()> {
    terminal::show_either(as_json, value, |page| render(page, value))
}
