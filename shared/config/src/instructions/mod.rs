//! The instructions that a repository has for agents: `AGENTS.md`, `CLAUDE.md` and `.claude/rules`.
//!
//! An [`InstructionLoader`] says which of them an agent has not had yet. It opens no file itself: its
//! [`InstructionFiles`] decide what may be read.

pub(crate) mod imports;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use withy_run::Scope;
use withy_run::error::{PlanError, quote_path};

use crate::file::decode;
use crate::markdown;

/// The instruction files that a folder may have, in the order in which the agent gets them.
const NAMES: [&str; 4] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const RULES: &str = ".claude/rules";
const MAX_RULES: usize = 500;
const MAX_HOPS: usize = 4;
/// The limits on the instructions that an agent gets at once, and in total.
const BATCH_BYTES: usize = 64 << 10;
const TOTAL_BYTES: usize = 256 << 10;
const CUT_MARK: &str = "\n[Cut here. Read the file for the rest.]";

/// A repository's files, as far as its agent may read them. Paths are from its root.
pub trait InstructionFiles {
    /// Where the path really leads, and the content. `Ok(None)` if there is no such file.
    fn read(&self, path: &Path) -> Result<Option<(PathBuf, Vec<u8>)>, String>;

    /// The files under a folder, at any depth.
    fn list(&self, folder: &Path) -> Vec<PathBuf>;
}

/// One file's text.
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub path: String,
    pub text: String,
}

/// Tracks which instructions one agent has been given, and finds those that it still needs.
pub struct InstructionLoader<S> {
    files: S,
    /// The path-scoped rules that the agent has not had yet: each one's file, folder and scope.
    rules: Vec<(PathBuf, PathBuf, Scope)>,
    folders: HashSet<PathBuf>,
    paths: HashSet<String>,
    texts: HashSet<String>,
    batch: Vec<Instruction>,
    warnings: Vec<String>,
}

impl<S: InstructionFiles> InstructionLoader<S> {
    /// `given` is what the agent has had in earlier attempts.
    pub fn new(files: S, given: impl IntoIterator<Item = Instruction>) -> Self {
        let (paths, texts) =
            given.into_iter().map(|Instruction { path, text }| (path, text)).unzip();
        let (rules, folders, batch, warnings) = Default::default();
        Self { files, rules, folders, paths, texts, batch, warnings }
    }

    /// The instructions for every task: those of the root and of each folder down to `folder`. Call this first.
    pub fn standing(&mut self, folder: &Path) -> Vec<Instruction> {
        for folder in Vec::from_iter(folder.ancestors()).into_iter().rev() {
            self.enter(folder);
            let mut rules = self.files.list(&folder.join(RULES));
            rules.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
            rules.sort();
            for path in rules.into_iter().take(MAX_RULES) {
                match self.read(&path).and_then(|(_, text)| scope_of(&text)) {
                    Some(scope) => self.rules.push((path, folder.to_owned(), scope)),
                    None => self.add(&path, 0),
                }
            }
        }
        std::mem::take(&mut self.batch)
    }

    /// The instructions that apply to `files`. Any that don't fit in this batch wait until one of their files is read.
    pub fn bearing_on<'a>(
        &mut self,
        files: impl IntoIterator<Item = &'a Path>,
    ) -> Vec<Instruction> {
        for file in files {
            if self.batch_bytes() > BATCH_BYTES / 2 {
                break;
            }
            // The nearest folder comes last, since its instructions take precedence.
            Vec::from_iter(file.ancestors().skip(1))
                .into_iter()
                .rev()
                .for_each(|folder| self.enter(folder));
            let is_for_file = |(_, folder, scope): &mut (_, PathBuf, Scope)| {
                file.strip_prefix(folder).is_ok_and(|file| scope.allows(file))
            };
            let matching: Vec<_> = self.rules.extract_if(.., is_for_file).collect();
            matching.iter().for_each(|(path, ..)| self.add(path, 0));
        }
        std::mem::take(&mut self.batch)
    }

    /// The instructions that apply to the paths that `writes` allows, in a tree with these `files`.
    pub fn within(&mut self, writes: &Scope, files: &[PathBuf]) -> Vec<Instruction> {
        // Treat each pattern as a path too, to cover files that the task has yet to create.
        let patterns = writes.patterns().iter().filter(|pattern| !pattern.trim().starts_with('!'));
        let new: Vec<_> = patterns
            .map(|pattern| PathBuf::from(pattern.trim().trim_start_matches(['/'])))
            .collect();
        let is_instructions = |file: &PathBuf| {
            file.parent() != Some(Path::new("")) && NAMES.iter().any(|name| file.ends_with(name))
        };
        let has_any = !self.rules.is_empty() || files.iter().any(is_instructions);
        let old = files.iter().filter(|file| has_any && writes.allows(file));
        self.bearing_on(new.iter().chain(old).map(PathBuf::as_path))
    }

    /// Takes the warnings, for the user, about instructions that were skipped or truncated.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    fn enter(&mut self, folder: &Path) {
        if !self.folders.contains(folder) {
            self.folders.insert(folder.to_owned());
            NAMES.iter().for_each(|name| self.add(&folder.join(name), 0));
        }
    }

    /// Adds a file and what it imports, unless the agent has had it under this or another name.
    fn add(&mut self, path: &Path, hops: usize) {
        let Some((real, text)) = self.read(path) else { return };
        let name = real.to_string_lossy().into_owned();
        if !self.paths.insert(name.clone()) {
            return;
        }
        let body = markdown::parse(&text, &[], "")
            .ok()
            .flatten()
            .filter(|_| path.ancestors().any(|it| it.ends_with(RULES)));
        let (text, imported) = imports::split(body.map_or(&text, |document| document.body));
        if !text.is_empty() && !self.texts.contains(&text) {
            let total: usize = self.texts.iter().map(String::len).sum();
            let room = BATCH_BYTES
                .saturating_sub(self.batch_bytes())
                .min(TOTAL_BYTES.saturating_sub(total));
            let mut shown = text.clone();
            let name_in_quotes = quote_path(&real);
            if text.len() > room {
                self.warnings.push(format!(
                    "{name_in_quotes} was truncated: an agent gets at most 64 KiB of instructions at once, and 256 \
                     KiB in all"
                ));
                shown = text.split_at(text.floor_char_boundary(room)).0.to_owned() + CUT_MARK;
            }
            self.texts.insert(text);
            self.batch.push(Instruction { path: name, text: shown });
        }
        for import in imported.iter().filter(|_| hops < MAX_HOPS) {
            // Stop once the batch is full: each further import would add only its name, and there can be many.
            if self.batch_bytes() < BATCH_BYTES {
                let folder =
                    real.parent().filter(|_| !import.starts_with('~')).unwrap_or(Path::new(""));
                self.add(&folder.join(import), hops + 1);
            }
        }
    }

    fn read(&mut self, path: &Path) -> Option<(PathBuf, String)> {
        let read = self.files.read(path).transpose()?.and_then(|(real, bytes)| {
            let cause =
                |error: PlanError| error.cause().lines().next().unwrap_or_default().to_owned();
            decode(&real, &bytes).map(|text| (real, text)).map_err(cause)
        });
        let warn = |why| {
            self.warnings.push(format!(
                "agents are not given the instructions in {}: {why}",
                quote_path(path)
            ))
        };
        read.map_err(warn).ok()
    }

    fn batch_bytes(&self) -> usize {
        self.batch.iter().map(|instruction| instruction.text.len()).sum()
    }
}

/// The files that a rule applies to, or `None` for all. A rule whose `paths` can't be read applies to all rather than none.
pub(crate) fn scope_of(rule: &str) -> Option<Scope> {
    let document = markdown::parse(rule, &["paths"], "").ok()??;
    let patterns = document.all("paths").next()?.list().filter(|patterns| !patterns.is_empty())?;
    Scope::new(patterns).ok()
}
