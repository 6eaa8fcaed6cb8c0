//! Finds the `SKILL.md` folders of a project and of its user.

use std::collections::BTreeMap;
use std::path::Path;

use withy_run::Skill;
use withy_run::error::{PlanError, quote, quote_path};

use crate::file::{Project, read_text};
use crate::markdown;
use crate::sources::Sources;

/// If both folders have a skill of the same name, the first wins.
const FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];
/// The known frontmatter keys. Those that withy ignores are listed so that they are not read as part of the description.
const KEYS: [&str; 24] = [
    "name",
    "description",
    "when_to_use",
    "disable-model-invocation",
    "allowed-tools",
    "license",
    "compatibility",
    "metadata",
    "user-invocable",
    "argument-hint",
    "model",
    "version",
    "author",
    "tags",
    "source",
    "risk",
    "context",
    "agent",
    "hooks",
    "paths",
    "effort",
    "shell",
    "arguments",
    "category",
];
const MAX_SKILLS: usize = 200;
/// The limit on all skills' text, since every job is sent them all.
const MAX_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Skills {
    pub found: BTreeMap<String, Skill>,
    pub warnings: Vec<String>,
    bytes: usize,
}

impl Skills {
    pub fn read(sources: &Sources) -> Self {
        let root = sources.root();
        let home = sources.home.as_deref().filter(|_| !sources.is_for_server);
        let mut skills = Self::default();
        if let Some((root, project)) = root.and_then(|root| Some((root, Project::at(root).ok()?))) {
            FOLDERS.iter().for_each(|folder| skills.read_folder(root, folder, Some(&project)));
        }
        if let Some(home) = home.filter(|home| Some(*home) != root) {
            FOLDERS.iter().for_each(|folder| skills.read_folder(home, folder, None));
        }
        skills
    }

    /// A project's files may not lead out of it.
    fn read_folder(&mut self, top: &Path, folder: &str, project: Option<&Project>) {
        let entries = top.join(folder).read_dir().into_iter().flatten().flatten();
        let mut folders: Vec<_> = entries.map(|entry| entry.path()).collect();
        folders.sort();
        for own in folders {
            let Some(file) = ["SKILL.md", "skill.md"]
                .map(|name| own.join(name))
                .into_iter()
                .find(|it| it.is_file())
            else {
                continue;
            };
            if self.found.len() == MAX_SKILLS || self.bytes > MAX_BYTES {
                return self.warnings.push(format!(
                    "the skills from {} on are skipped, because a run is limited to \
                    {MAX_SKILLS} skills and 2 MiB: remove some",
                    quote_path(&own)
                ));
            }
            let place =
                if project.is_some() { own.strip_prefix(top).unwrap_or(&own) } else { &own };
            let text = project.map_or(Ok(()), |it| it.admit(&file)).and_then(|()| read_text(&file));
            match text.and_then(|text| skill(&text, place)) {
                Ok(Some(skill)) if !self.found.contains_key(&skill.name) => {
                    self.bytes += skill.instructions.len() + skill.description.len();
                    self.found.insert(skill.name.clone(), skill);
                }
                Ok(_) => {}
                Err(error) => self.warnings.push(format!(
                    "the skill {} is skipped: {}",
                    quote(&place.to_string_lossy()),
                    error.cause()
                )),
            }
        }
    }
}

/// Gives nothing for a skill that only a person may invoke.
pub fn skill(text: &str, folder: &Path) -> Result<Option<Skill>, PlanError> {
    let unclosed = |()| PlanError::new("its frontmatter has no closing `---`", "add one");
    let document = markdown::parse(text, &KEYS, "description").map_err(unclosed)?;
    let field = |key| document.as_ref().and_then(|document| document.text(key));
    if field("disable-model-invocation").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
        return Ok(None);
    }
    let name = field("name")
        .unwrap_or_else(|| folder.file_name().unwrap_or_default().display().to_string());
    let description = [field("description"), field("when_to_use")].into_iter().flatten();
    Ok(Some(Skill {
        name: name.chars().filter(|c| !c.is_control()).take(64).collect(),
        description: description.collect::<Vec<_>>().join(" "),
        instructions: document.map_or(text.trim(), |document| document.body).to_owned(),
        folder: folder.to_string_lossy().into_owned(),
    }))
}
