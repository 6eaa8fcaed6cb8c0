//! Finds the agent files of a project and of its user.

pub mod file;
mod tools;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use withy_run::error::{PlanError, quote, quote_path};
use withy_run::{EXPLORER, Limits, OutsideAgent, REVIEWER, role};

pub use self::file::RoleFile;
use self::file::Unread;
use crate::file::{Project, read_text};
use crate::sources::Sources;
use crate::trust::{Gate, Privilege};

/// If both folders have a role of the same name, the first wins.
const FOLDERS: [&str; 2] = [".withy/agents", ".claude/agents"];
const BUILT_IN: [&str; 5] = [
    include_str!("../../roles/backend.md"),
    include_str!("../../roles/explorer.md"),
    include_str!("../../roles/frontend.md"),
    include_str!("../../roles/reviewer.md"),
    include_str!("../../roles/tests.md"),
];
const MAX_ENTRIES: usize = 5000;
const MAX_BYTES: usize = 16 << 20;

/// The roles that can be named here.
#[derive(Default)]
pub struct Roles {
    files: BTreeMap<String, RoleFile>,
    /// The roles whose files can't be read. They still shadow weaker roles of that name, which may have more tools.
    broken: BTreeMap<String, PlanError>,
    problems: Vec<String>,
    bytes: usize,
    /// The privileges that the project's role files need trust for.
    pub(crate) asked: Vec<Privilege>,
}

impl Roles {
    /// The roles of the project, as far as it is trusted, over those of the user.
    pub(crate) fn read(sources: &Sources) -> Self {
        let mut roles = Self::default();
        let mut own = Self::default();
        let home = sources.home.as_deref();
        let root = sources.root().filter(|root| Some(*root) != home);
        if let Some((root, project)) = root.and_then(|root| Some((root, Project::at(root).ok()?))) {
            FOLDERS.iter().for_each(|it| roles.read_folder(&root.join(it), it, Some(&project)));
        }
        let in_home = |folder: &str| home.map(|home| (home.join(folder), format!("~/{folder}")));
        let moved = sources.claude_folder.as_ref();
        let moved = moved.map(|it| (it.join("agents"), "$CLAUDE_CONFIG_DIR/agents".to_owned()));
        for (folder, shown) in [in_home(FOLDERS[0]), moved, in_home(FOLDERS[1])].iter().flatten() {
            own.read_folder(folder, shown, None);
        }
        // Replacing the explorer or the reviewer needs trust too: the user relies on their being read-only.
        let names = own.files.keys().chain(own.broken.keys()).map(String::as_str);
        let guarded = BTreeSet::from_iter(names.chain([EXPLORER, REVIEWER]));
        roles.asked = FOLDERS.iter().flat_map(|folder| roles.asked_in(folder, &guarded)).collect();
        if !sources.trusts(&roles.asked) {
            roles.distrust(&guarded);
        }
        // An unreadable file never asks for trust, so it may not shadow a guarded role.
        roles.broken.retain(|name, _| !guarded.contains(name.as_str()));
        roles.problems.extend(own.problems);
        for (name, error) in own.broken {
            if !roles.files.contains_key(&name) {
                roles.broken.insert(name, error);
            }
        }
        own.files.into_values().for_each(|file| roles.add("", Ok(file)));
        BUILT_IN.iter().for_each(|text| roles.add("built-in", file::read("built-in", text)));
        roles
    }

    /// The privileges that the project's role files in `folder` need. There may be hundreds of files, so each value is listed
    /// once.
    fn asked_in(&self, folder: &str, guarded: &BTreeSet<&str>) -> Vec<Privilege> {
        let files = || self.iter().filter(|file| file.source.starts_with(folder));
        let names = files().map(|file| file.role.name.clone());
        let turns = files().filter_map(|file| file.role.max_turns).max();
        let turns = turns.filter(|turns| *turns > Limits::default().max_turns);
        let names = BTreeSet::from_iter(names.filter(|name| guarded.contains(name.as_str())));
        let models = BTreeSet::from_iter(files().filter_map(|file| file.model.as_ref()));
        let mut gate = Gate::closed(folder);
        gate.allows_all("roles", "replace these roles of yours with its own", names);
        gate.allows_all("model", "give its roles these models", models);
        gate.allows_all("maxTurns", "give a role this many turns", turns);
        gate.asked
    }

    fn distrust(&mut self, guarded: &BTreeSet<&str>) {
        self.files.retain(|name, _| !guarded.contains(name.as_str()));
        for RoleFile { role, model, .. } in self.files.values_mut() {
            *model = None;
            role.max_turns = role.max_turns.map(|it| it.min(Limits::default().max_turns));
        }
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = &RoleFile> {
        self.files.values()
    }

    /// The reason for each file that was skipped.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut RoleFile> {
        self.files.values_mut()
    }

    pub(crate) fn find(&self, name: &str) -> Result<&RoleFile, PlanError> {
        match self.broken.get(name) {
            Some(error) => Err(error
                .clone()
                .about(&format!("the file of the role {} can't be used", quote(name)))),
            None => role::find(&self.files, name, &OutsideAgent::KNOWN),
        }
    }

    /// A project's files may not lead out of it. The user's own may be links to anywhere.
    fn read_folder(&mut self, top: &Path, shown: &str, project: Option<&Project>) {
        let admit = |path: &Path| project.map_or(Ok(()), |project| project.admit(path));
        let Some(paths) = markdown_files(top.to_owned(), |path| admit(path).is_ok()) else {
            let folder = quote_path(top);
            return self.problems.push(format!("{folder} is skipped: it has over 5,000 entries"));
        };
        let mut own = BTreeMap::new();
        for path in paths {
            let relative = path.strip_prefix(top).unwrap_or(&path).display();
            let source = format!("{shown}/{relative}");
            let text = admit(&path).and_then(|()| self.take_text(&path));

            let read = text
                .map_err(|error| Unread { name: name_in(&path, admit(&path).is_ok()), error })
                .and_then(|text| file::read(&source, &text));
            if let Ok(RoleFile { role, .. }) = &read {
                let first = own.entry(role.name.clone()).or_insert_with(|| source.clone());
                if *first != source {
                    self.problems.push(format!(
                        "{} is skipped: {} has the same name",
                        quote(&source),
                        quote(first)
                    ));
                }
            }
            self.add(&source, read);
        }
    }

    fn take_text(&mut self, path: &Path) -> Result<String, PlanError> {
        if self.bytes > MAX_BYTES {
            return Err(PlanError::new(
                "the agent files exceed 16 MiB in total",
                "remove or shorten some of them",
            ));
        }
        if !path.is_file() {
            return Err(PlanError::new("it is not an ordinary file", "remove it, or fix the link"));
        }
        read_text(path).inspect(|text| self.bytes += text.len())
    }

    fn add(&mut self, source: &str, read: Result<RoleFile, Unread>) {
        match read {
            Ok(file) if self.broken.contains_key(&file.role.name) => {}
            Ok(file) => {
                self.files.entry(file.role.name.clone()).or_insert(file);
            }
            Err(Unread { name, error }) => {
                self.problems.push(format!("{} is skipped: {error}", quote(source)));
                if !self.files.contains_key(&name) {
                    self.broken.entry(name).or_insert(error);
                }
            }
        }
    }
}

/// The name of the role in a file that can't be read as text.
fn name_in(path: &Path, may_open: bool) -> String {
    let mut start = Vec::new();
    if may_open && path.is_file() {
        // If this fails, the role's name is taken from the file's name.
        let _ = File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start));
    }
    file::likely_name(path, &String::from_utf8_lossy(&start).replace('\0', ""))
}

/// The Markdown files under `top` but for READMEs, sorted. Gives nothing if there is too much to look through.
fn markdown_files(top: PathBuf, may_enter: impl Fn(&Path) -> bool) -> Option<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut unvisited = vec![top];
    let mut visited = HashSet::new();
    let mut entries = 0;
    while let Some(folder) = unvisited.pop() {
        // Links can form a loop.
        if !may_enter(&folder) || !folder.canonicalize().is_ok_and(|real| visited.insert(real)) {
            continue;
        }
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            entries += 1;
            let path = entry.path();
            let name = entry.file_name().to_string_lossy().to_lowercase();
            match name.as_str() {
                _ if entries > MAX_ENTRIES => return None,
                _ if name.starts_with('.') => {}
                _ if path.is_dir() => unvisited.push(path),
                "readme.md" => {}
                _ if name.ends_with(".md") => files.push(path),
                _ => {}
            }
        }
    }
    files.sort();
    Some(files)
}
