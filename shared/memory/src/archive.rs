//! The reports of past runs, a file for each.

use std::collections::BTreeSet;

use crate::{Memory, MemoryError, search};

const FOLDER: &str = "archive";
const MAX_REPORTS: usize = 1_000;
/// Delimits the list of tasks whose notes were already taken, so that a forgotten note does not return when its run resumes.
const TAKEN: [&str; 2] = ["<!-- taken: ", " -->"];

impl Memory {
    /// Stores a run's report under `name`, which must sort by time. Returns the `tasks` that no earlier report of the run had.
    pub fn archive(
        &mut self,
        name: &str,
        report: &str,
        tasks: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>, MemoryError> {
        let path = format!("{FOLDER}/{name}.md");
        let earlier =
            self.folder.read(&path).map_err(|cause| self.failed(cause))?.unwrap_or_default();
        let taken = earlier
            .lines()
            .next()
            .and_then(|line| line.strip_prefix(TAKEN[0])?.strip_suffix(TAKEN[1]));
        let taken =
            BTreeSet::from_iter(taken.unwrap_or_default().split_whitespace().map(str::to_owned));
        let all = self.folder.list(FOLDER).map_err(|cause| self.failed(cause))?;
        self.beside.extend(all.into_iter().rev().skip(MAX_REPORTS - 1).map(|old| (old, None)));
        let names = Vec::from_iter(tasks.union(&taken).map(String::as_str)).join(" ");
        self.beside.insert(path, Some(format!("{}\n{report}\n", TAKEN.join(&names))));
        Ok(tasks - &taken)
    }

    /// The sections of reports that match best, and of those the newest, each with its report's name.
    pub fn search_archive(
        &self,
        query: &str,
        limit: usize,
        left_out: Option<&str>,
    ) -> Result<Vec<(String, String)>, MemoryError> {
        let mut sections = Vec::new();
        for path in self.folder.list(FOLDER).map_err(|cause| self.failed(cause))?.into_iter().rev()
        {
            let name =
                path.trim_start_matches(FOLDER).trim_start_matches('/').trim_end_matches(".md");
            let report = self
                .folder
                .read(&path)
                .map_err(|cause| self.failed(cause))?
                .filter(|_| Some(name) != left_out)
                .unwrap_or_default();
            let parts = report.split("\n#").skip(1).map(|part| part.trim_start_matches('#').trim());
            sections.extend(
                search::best(query, parts, |part| part, limit)
                    .into_iter()
                    .map(|part| (name.to_owned(), part.to_owned())),
            );
        }
        Ok(search::best(query, sections, |(_, text)| text, limit))
    }
}
