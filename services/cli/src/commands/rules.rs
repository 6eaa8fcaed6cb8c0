use std::path::Path;

use clap::builder::NonEmptyStringValueParser;
use serde_json::json;
use withy_checkout::{Repository, Trust};
use withy_policy::tool::Access;
use withy_policy::{Effect, Request, Rule, Source, ToolName};
use withy_run::Settings;

use crate::client;
use crate::error::{Error, Result};
use crate::lookup::{self, Found};
use crate::terminal::{self, Cell, Column, Table, Tone};
use crate::view::settings::rule as to_json;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// The run to add a rule to [default: last], or whose added rules to include
    #[arg(long, global = true, value_parser = NonEmptyStringValueParser::new())]
    run: Option<String>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Say what the rules decide about a call, and why
    #[command(after_help = EXAMPLES)]
    Explain {
        /// A tool's name, such as Bash or Edit
        tool: String,
        /// The command, or the path from the top of the repository
        #[arg(default_value = "", hide_default_value = true)]
        argument: String,
    },
    /// Add a rule to a running run, until that run ends
    #[command(after_help = EXAMPLES)]
    Add {
        /// What the rule does to a call that it matches
        effect: EffectName,
        /// The rule, such as 'Bash(terraform *)'
        rule: String,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum EffectName {
    Deny,
    Ask,
    Allow,
}

const EXAMPLES: &str = "\
Examples:
  withy rules
  withy rules explain Read secrets/key.pem
  withy rules add deny 'Bash(terraform:*)' --run k3x9";

const ADDED: &str = "withy rules add";

impl Args {
    pub async fn execute(self) -> Result<()> {
        if !matches!(self.action, Some(Action::Add { .. })) {
            client::warn_of_ceiling();
        }
        match &self.action {
            None => self.list().await,
            Some(Action::Explain { tool, argument }) => self.explain(tool, argument).await,
            Some(Action::Add { effect, rule }) => self.add(*effect, rule).await,
        }
    }

    async fn list(&self) -> Result<()> {
        let rules = self.settings(&lookup::repository().await?).await?.permissions.rules;
        let in_order = [Effect::Deny, Effect::Ask, Effect::Allow]
            .into_iter()
            .flat_map(|effect| rules.rules.iter().filter(move |rule| rule.effect() == effect));
        if self.json {
            return terminal::show_json(&in_order.map(to_json).collect::<Vec<_>>());
        }
        let rows = in_order.map(|rule| {
            [effect_cell(rule.effect()), Cell::plain(rule.text()), Cell::plain(&rule.source().name)]
        });
        let default = if rules.ask_by_default {
            "A call that no rule matches needs approval."
        } else {
            "A call that no rule matches is allowed if it can be undone and stays in the sandbox. Otherwise it \
             needs approval."
        };
        terminal::show(|page| {
            if rules.rules.is_empty() {
                page.line(Tone::Plain, "There are no rules.");
            } else {
                Table::new(["EFFECT", "RULE", "SOURCE"].map(Column::left), rows).render(page);
            }
            page.gap();
            page.line(Tone::Plain, default);
        })
    }

    async fn explain(&self, tool: &str, argument: &str) -> Result<()> {
        let repository = lookup::repository().await?;
        let settings = self.settings(&repository).await?;
        let path = Path::new(argument);
        let url = url::Url::parse(argument).ok();
        let server = tool
            .strip_prefix("mcp__")
            .and_then(|rest| settings.tools.servers.get(rest.split("__").next()?));
        let access = ToolName::of(tool).map(|tool| tool.facts().access);
        let needs_argument = ToolName::of(tool) == Some(ToolName::Read)
            || matches!(access, Some(Access::Command | Access::Edit | Access::Fetch));
        let request = match access {
            _ if needs_argument && argument.is_empty() => {
                return Err(Error::new(format!("a call of {tool} needs an argument")).hint(
                    "give the command, the path or the URL, in quotes, after the tool's name",
                ));
            }
            Some(Access::Command) if settings.tools.is_powershell => Request::PowerShell(argument),
            Some(Access::Command) => Request::Bash(argument),
            Some(Access::Read | Access::Diff | Access::Analyse) => Request::Read { tool, path },
            Some(Access::Edit) => Request::Edit { tool, path },
            Some(Access::Fetch) => {
                Request::Fetch(url.as_ref().and_then(|url| url.host_str()).unwrap_or(argument))
            }
            Some(Access::Delegate) => Request::Agent(argument),
            Some(Access::Skill) => Request::Skill(argument),
            Some(Access::Harmless) => Request::Harmless(tool),
            _ if argument.is_empty()
                && let Some(server) = server =>
            {
                Request::Served { tool, is_local: server.is_local() }
            }
            _ if argument.is_empty() => Request::Other(tool),
            _ => {
                return Err(Error::new(format!("rules can't match on an argument of `{tool}`"))
                    .hint("leave the argument out: rules match only commands, paths, URLs, roles and skills"));
            }
        };
        let decision = settings.permissions.rules.decide(&request, &repository.places(&settings));
        let effect = decision.effect.to_string();
        let json = json!({"effect": effect, "rule": decision.rule.as_ref().map(to_json), "why": decision.why});
        terminal::show_either(self.json, &json, |page| {
            page.put(tone(decision.effect), &effect)
                .line(Tone::Plain, &format!(": {}", decision.why));
        })
    }

    async fn add(&self, effect: EffectName, text: &str) -> Result<()> {
        let effect = match effect {
            EffectName::Deny => Effect::Deny,
            EffectName::Ask => Effect::Ask,
            EffectName::Allow => Effect::Allow,
        };
        let source = Source { name: ADDED.to_owned(), anchor: None };
        let rule = Rule::parse(effect, text, source).map_err(Error::new)?;
        let Found { client, run, .. } = lookup::find(self.run.as_deref().unwrap_or("last")).await?;
        client.add_rule(&run, &rule).await?;
        let text = format!("Run {} now has the rule {effect} {}", run.id, rule.text());
        terminal::show_either(self.json, &to_json(&rule), |page| page.line(Tone::Plain, &text))
    }

    /// What a run would get from the config and settings files as they are trusted now.
    async fn settings(&self, repository: &Repository) -> Result<Settings> {
        let (sources, trust) = Trust::sources(Some(repository))?;
        trust.warnings().for_each(terminal::warn);
        let mut settings = withy_config::load_settings(&sources)?;
        if let Some(name) = &self.run {
            settings.permissions.rules.rules.extend(lookup::find(name).await?.run.added_rules);
        }
        Ok(settings)
    }
}

fn effect_cell(effect: Effect) -> Cell {
    Cell::new(tone(effect), effect.to_string())
}

fn tone(effect: Effect) -> Tone {
    match effect {
        Effect::Deny => Tone::Bad,
        Effect::Ask => Tone::Warning,
        Effect::Allow => Tone::Good,
    }
}
