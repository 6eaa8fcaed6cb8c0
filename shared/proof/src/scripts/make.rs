//! Follows the recipes of a Makefile or a justfile.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::{MAX_STEPS, Walk, inside, value};
use crate::pattern;

/// A parsed Makefile. Justfiles are similar enough to be parsed the same way.
#[derive(Default)]
struct Makefile {
    variables: BTreeMap<String, String>,
    rules: Vec<Rule>,
    /// The positions of each target's rules.
    targets: BTreeMap<String, BTreeSet<usize>>,
    first: Option<String>,
    included: BTreeSet<PathBuf>,
}

struct Rule {
    needs: String,
    recipe: Vec<String>,
}

impl Makefile {
    fn expand(&self, text: &str, room: &Cell<usize>) -> String {
        let value = |found: &regex::Captures<'_>| match self.variables.get(&found[1]) {
            Some(value) if value.len() < room.get().min(1000) => {
                room.set(room.get() - value.len());
                value.clone()
            }
            _ if &found[1] == "MAKE" => "make".to_owned(),
            _ => format!("${}", &found[1]),
        };
        let once =
            |text: String, _| pattern!(r"\$[({](\w+)[)}]").replace_all(&text, value).into_owned();
        (0..2).fold(text.to_owned(), once)
    }
}

impl Walk<'_> {
    pub(super) fn make(&mut self, names: &[&str], words: &[&str], folder: &Path) {
        let (moved, named) = (value(words, &["-C"]), value(words, &["-f", "--file"]));
        let Some(folder) = inside(folder, moved.unwrap_or("")) else { return };
        let paths = named.iter().chain(names).filter_map(|name| inside(&folder, name));
        let Some(path) = paths.into_iter().find(|path| (self.read)(path).is_some()) else { return };
        let mut makefile = Makefile::default();
        self.include(&path, &folder, &mut makefile);
        let is_target = |word: &&&str| {
            pattern!(r"^[^-\d][^=]*$").is_match(word) && ![moved, named].contains(&Some(word))
        };
        let mut targets = Vec::from_iter(words.iter().filter(is_target).map(|it| (*it).to_owned()));
        if targets.is_empty() {
            targets.extend(
                makefile.variables.get(".DEFAULT_GOAL").or(makefile.first.as_ref()).cloned(),
            );
        }
        while let Some(target) = targets.pop() {
            let Some(own) = makefile.targets.get(&target).filter(|_| self.enter(&path, &target))
            else {
                continue;
            };
            for rule in own.iter().map(|&at| &makefile.rules[at]) {
                let needs = makefile.expand(&rule.needs, &self.room);
                targets.extend(needs.split_whitespace().map(str::to_owned));
                for line in &rule.recipe {
                    let line = makefile.expand(line, &self.room);
                    self.shell(&line, &folder, &folder);
                }
            }
        }
    }

    fn include(&mut self, path: &Path, folder: &Path, makefile: &mut Makefile) {
        let text = (self.read)(path).unwrap_or_default().replace("\\\n", " ");
        let is_first = self.add_file(path);
        let mut current: Option<usize> = None;
        for line in text.lines() {
            let variable = pattern!(r"^(?:export |override )*([\w.]+)\s*[:?+]*=\s*(.*)$");
            if line.starts_with([' ', '\t']) {
                if let Some(at) = current {
                    makefile.rules[at].recipe.push(line.to_owned());
                }
            } else if let Some((_, [name, text])) = variable.captures(line).map(|it| it.extract()) {
                makefile.variables.entry(name.to_owned()).or_insert_with(|| text.to_owned());
                if is_first && line.starts_with("export ") {
                    self.found.commands.extend([line, "\n"]);
                }
            } else if let Some((_, files)) = line.split_once("include ").filter(|it| it.0.len() < 2)
            {
                for file in files.split_whitespace().filter_map(|name| inside(folder, name)) {
                    if makefile.included.insert(file.clone()) && makefile.included.len() < MAX_STEPS
                    {
                        self.include(&file, folder, makefile);
                    }
                }
            } else if let Some((names, rest)) =
                line.split_once(':').filter(|_| !line.starts_with('#'))
            {
                let (needs, recipe) = rest.split_once(';').unwrap_or((rest, ""));
                let needs = needs.split('#').next().unwrap_or_default().to_owned();
                let at = makefile.rules.len();
                makefile.rules.push(Rule { needs, recipe: vec![recipe.to_owned()] });
                current = Some(at);
                for target in names.trim_start_matches('@').split_whitespace() {
                    makefile.targets.entry(target.to_owned()).or_default().insert(at);
                    if makefile.first.is_none() && !target.starts_with('.') {
                        makefile.first = Some(target.to_owned());
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_only_while_there_is_room() {
        let variables = BTreeMap::from([("A".to_owned(), "$(A)".repeat(200))]);
        let makefile = Makefile { variables, ..Makefile::default() };
        assert!(makefile.expand("$(A)", &Cell::new(5000)).len() < 5000);
    }
}
