//! Loads the instructions of a skill.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use withy_policy::ToolName;

use crate::{
    Outcome,
    error::ToolError,
    tools::{Context, Definition, Tool},
};

/// The total size of the skills' descriptions, which are sent with every request.
const LISTING_CHARS: usize = 4_000;
const DESCRIPTION_CHARS: usize = 250;
/// A description that is cut shorter than this says nothing.
const LEAST_CHARS: usize = 40;

#[derive(Deserialize, JsonSchema)]
struct Skill {
    #[serde(alias = "name")]
    skill: String,
    args: Option<String>,
}

pub(super) fn definition(skills: &[withy_run::Skill]) -> Option<Definition> {
    let each = DESCRIPTION_CHARS.min(LISTING_CHARS.checked_div(skills.len())?);
    let mut definition = Definition::of::<Skill>(ToolName::Skill);
    for withy_run::Skill { name, description, .. } in skills {
        definition.spec.description += &format!("\n- {name}");
        if each >= LEAST_CHARS && !description.is_empty() {
            definition.spec.description += &format!(": {description:.each$}");
        }
    }
    Some(definition)
}

impl Tool for Skill {
    const DESCRIPTION: &str =
        "Load the team's instructions for a kind of work, before you do it. The skills:";

    fn resource(&self) -> Option<String> {
        Some(self.name().to_owned())
    }

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let mut skills = context.tool_state.workspace.settings.skills.iter();
        let Some(withy_run::Skill { name, instructions, folder, .. }) =
            skills.find(|it| it.name.eq_ignore_ascii_case(self.name()))
        else {
            return Err(ToolError::Advice(format!(
                "There is no skill `{}`. This tool's description lists them.",
                self.skill
            )));
        };
        if context.rules.withheld(&context.places)(&Path::new(folder).join("SKILL.md")) {
            return Err(ToolError::Denied("a `Read` rule covers the skill's file".into()));
        }
        let instructions =
            instructions.replace("$ARGUMENTS", self.args.as_deref().unwrap_or_default());
        let reach = if Path::new(folder).is_absolute() { ", which only Bash can read" } else { "" };
        Ok(Outcome::success(format!(
            "# The skill {name}\nThe files that it names are in `{folder}`{reach}.\n\n{instructions}"
        )))
    }
}

impl Skill {
    fn name(&self) -> &str {
        self.skill.trim().trim_start_matches('/')
    }
}
