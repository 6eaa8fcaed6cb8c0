//! A patch to review: a tree of its files, and each file unified or side by side.

mod colour;
mod patch;

use askama::Template;
use withy_client::view::{Run, TaskStatus};
use withy_client::{Client, ClientError, clean};

use self::colour::Piece;
use self::patch::{File, Patch};

const MAX_BYTES: usize = 1 << 20;
const MAX_LINES: usize = 5_000;
const USUAL_CONTEXT: u32 = 3;

/// The reader's options for showing a diff.
#[derive(Clone, Default)]
pub struct View {
    /// The page's URL, up to where these options are appended.
    pub address: String,
    pub is_split: bool,
    /// Whether the diff includes the work of the runs that this one continues.
    pub is_whole: bool,
    pub context: Option<u32>,
}

/// The rendered diff of one commit, cached with that commit's id.
#[derive(Default)]
pub struct Cached(Option<(String, String)>);

#[derive(Template)]
#[template(path = "diff.html")]
struct Diff<'a> {
    run: &'a Run,
    commit: &'a str,
    view: &'a View,
    patch: Patch,
}

/// A folder or a file of the tree.
struct Branch<'a> {
    depth: usize,
    name: &'a str,
    /// For a file, its index in the patch.
    file: Option<usize>,
}

#[derive(Template)]
#[template(path = "line.html")]
struct Code<'a>(&'a [Piece]);

impl Cached {
    /// Renders a task's diff, or that of all landed work. The patch is fetched only if `commit` has changed.
    pub async fn of(
        &mut self,
        client: &Client,
        (run, task): (&Run, Option<&str>),
        commit: Option<String>,
        view: &View,
    ) -> Result<String, ClientError> {
        let Some(commit) = commit else {
            return Ok(Diff { run, commit: "", view, patch: Patch::default() }.to_string());
        };
        if let Some((_, html)) = self.0.as_ref().filter(|(known, _)| *known == commit) {
            return Ok(html.clone());
        }
        let chunks = client.diff_to_read(run, task, (view.is_whole, view.context)).await?;
        let (bytes, has_more) = chunks.start(MAX_BYTES).await?;
        let mut patch = Patch::parse(&String::from_utf8_lossy(&bytes), MAX_LINES);
        patch.is_cut |= has_more;
        let html = Diff { run, commit: &commit, view, patch }.to_string();
        Ok(self.0.insert((commit, html)).1.clone())
    }
}

impl View {
    fn context(&self) -> u32 {
        self.context.unwrap_or(USUAL_CONTEXT)
    }

    fn link(&self) -> String {
        let Self { address, is_split, is_whole, .. } = self;
        format!("{address}&split={is_split}&whole={is_whole}&context={}", self.context())
    }

    fn other_layout(&self) -> String {
        Self { is_split: !self.is_split, ..self.clone() }.link()
    }

    fn other_extent(&self) -> String {
        Self { is_whole: !self.is_whole, ..self.clone() }.link()
    }

    fn wider(&self) -> String {
        Self { context: Some(self.context().max(USUAL_CONTEXT).saturating_mul(5)), ..self.clone() }
            .link()
    }
}

impl Diff<'_> {
    fn tree(&self) -> Vec<Branch<'_>> {
        let (mut tree, mut open) = (Vec::new(), Vec::new());
        for (file, File { name, .. }) in self.patch.files.iter().enumerate() {
            let mut folders = Vec::from_iter(name.split('/'));
            let name = folders.pop().unwrap_or_default();
            let shared = folders.iter().zip(&open).take_while(|(one, other)| one == other).count();
            tree.extend(folders.iter().enumerate().skip(shared).map(|(depth, name)| Branch {
                depth,
                name,
                file: None,
            }));
            tree.push(Branch { depth: folders.len(), name, file: Some(file) });
            open = folders;
        }
        tree
    }

    fn writers(&self, file: &File) -> Vec<&str> {
        let merged = self.run.tasks.iter().filter(|task| task.status == TaskStatus::Merged);
        merged
            .filter(|task| task.files.iter().any(|it| clean::spell_out(&it.path) == file.name))
            .map(|task| &*task.id)
            .collect()
    }
}

fn code<'a>(pieces: &'a [Vec<Piece>], at: &usize) -> Code<'a> {
    Code(&pieces[*at])
}

fn first([old, new]: &[Option<usize>; 2]) -> usize {
    old.or(*new).unwrap_or_default()
}

fn is_hunk(line: &patch::Line) -> bool {
    line.kind == "hunk"
}
