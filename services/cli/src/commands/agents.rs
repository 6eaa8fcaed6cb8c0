use std::collections::BTreeSet;

use serde_json::{Value, json};
use withy_checkout::{Trust, models, outside};
use withy_config::{RoleFile, Sources};
use withy_run::{OutsideAgent, Settings};

use crate::error::Result;
use crate::lookup;
use crate::terminal::{self, Cell, Column, Page, Table, Tone};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print the roles as a JSON array
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy agents
  withy agents --json | jq -r .[].name";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let repository = lookup::repository_if_any().await?;
        let (sources, trust) = Trust::sources(repository.as_ref())?;
        trust.warnings_about(|file| file.ends_with("agents")).for_each(terminal::warn);
        let sources = Sources { default_model: models::default_model(), ..sources };
        let roles = withy_config::load_roles(&sources)?;
        roles.problems().iter().for_each(terminal::warn);
        roles.iter().flat_map(|file| file.role.named_warnings()).for_each(terminal::warn);
        if self.json {
            return terminal::show_json(&roles.iter().map(as_json).collect::<Value>());
        }
        let settings = withy_config::load_settings(&sources)?;
        terminal::show(|page| {
            render(page, roles.iter());
            render_outside(page, &settings);
        })
    }
}

fn as_json(RoleFile { role, source, .. }: &RoleFile) -> Value {
    json!({
        "name": role.name,
        "source": source,
        "tools": role.tools,
        "description": role.description,
        "model": role.model.as_ref().map(ToString::to_string),
        "max_turns": role.max_turns,
        "warnings": role.warnings,
    })
}

fn render<'a>(page: &mut Page, files: impl Iterator<Item = &'a RoleFile>) {
    let columns = ["ROLE", "TOOLS", "MODEL", "SOURCE"].map(Column::left);
    let rows = files.map(|RoleFile { role, source, .. }| {
        [
            Cell::plain(&role.name),
            Cell::plain(match role.tools.as_slice() {
                [] => "none".to_owned(),
                _ if role.has_usual_tools() => "the usual".to_owned(),
                tools => tools.join(" "),
            }),
            Cell::plain(role.model.as_ref().map(ToString::to_string).unwrap_or_default()),
            Cell::new(Tone::Faint, source),
        ]
    });
    Table::new(columns, rows).render(page);
}

fn render_outside(page: &mut Page, settings: &Settings) {
    let names: BTreeSet<_> =
        settings.agents.keys().map(String::as_str).chain(OutsideAgent::KNOWN).collect();
    let rows = names.into_iter().filter_map(|name| {
        let program = settings.outside_agent(name)?.words.into_iter().next()?;
        let place = match outside::program(&program) {
            Some(path) => Cell::plain(path.display().to_string()),
            None => Cell::new(Tone::Faint, format!("{program} is not on your PATH")),
        };
        Some([Cell::plain(name), place])
    });
    page.gap();
    Table::new(["OUTSIDE AGENT", "PROGRAM"].map(Column::left), rows).render(page);
}
