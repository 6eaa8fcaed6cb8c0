//! Shows a file, one page at a time.

use std::io::{self, BufRead, BufReader, Read as _};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Outcome,
    blocking::{self, Stop},
    content::{self, Content},
    error::ToolError,
    file, input,
    listing::Listing,
    text,
    tools::{Context, Tool},
};

const PAGE_LINES: u64 = 2_000;
const LINE_CHARS: usize = 2_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Read {
    /// Relative to the worktree, or absolute.
    file_path: String,
    /// First line to show, from 1.
    offset: Option<u64>,
    /// Most lines to show.
    limit: Option<u64>,
    /// Of a PDF, such as "3" or "2-5".
    #[serde(default, deserialize_with = "input::text_or_number")]
    pages: Option<String>,
}

impl Tool for Read {
    const DESCRIPTION: &str =
        "Read a text file, an image or a PDF. Each line of text comes after its number and a tab.";

    fn resource(&self) -> Option<String> {
        Some(self.file_path.clone())
    }

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let cancel = context.cancel.clone();
        blocking::run(&cancel, move |stop| self.show(&context, stop)).await
    }
}

impl Read {
    fn show(&self, context: &Context, stop: &Stop) -> Result<Outcome, ToolError> {
        let target = &context.target;
        let contents = &context.tool_state.contents;
        let read = (!target.is_output()).then(|| target.relative().to_owned());
        let bytes = if target.is_output() { None } else { content::bytes_of(target)? };
        let Some(bytes) = bytes else {
            return Ok(Outcome { read, ..Outcome::success(self.stream(context, stop)?) });
        };
        let seen = contents.see(target, &bytes);
        let content = contents.get(seen.digest, || {
            Content::decode(&bytes, &context.tool_state.workspace, &context.cancel)
        });
        let mut outcome = Outcome { read, seen: Some(seen), ..Outcome::default() };
        match &*content.map_err(|why| ToolError::Undecodable { path: target.name(), why })? {
            Content::Text(text, encoding) => {
                outcome.output = self.page(text.as_bytes(), context)?;
                if !encoding.is_utf8() {
                    outcome.remark(&format!(
                        "The file is in {}, which Edit and Write keep.",
                        encoding.name()
                    ));
                }
            }
            Content::Picture(picture, caption) => {
                (outcome.output, outcome.pictures) = (caption.clone(), vec![picture.clone()])
            }
            Content::Pdf(pages) => outcome.output = self.pdf(pages, context.room)?,
            Content::Binary => {
                return Err(ToolError::Binary { path: target.name(), bytes: bytes.len() as u64 });
            }
        }
        Ok(outcome)
    }

    /// Pages through a saved output, or a file too large to hold in memory, assuming UTF-8.
    fn stream(&self, context: &Context, stop: &Stop) -> Result<String, ToolError> {
        let target = &context.target;
        let (file, bytes) = file::open(target)?;
        let mut reader = BufReader::with_capacity(64 * 1024, stop.watch(file));
        let start = reader.fill_buf().map_err(|cause| target.failed("read", cause))?;
        if start.contains(&0) && !target.is_output() {
            return Err(ToolError::Binary { path: target.name(), bytes });
        }
        self.page(reader, context)
    }

    /// As many whole pages as there is room for, and at least one.
    fn pdf(&self, pages: &[String], room: usize) -> Result<String, ToolError> {
        let count = pages.len();
        let asked = self.pages.as_deref().unwrap_or("1-");
        let (first, last) = asked.split_once('-').unwrap_or((asked, asked));
        let last = if last.trim().is_empty() { Ok(count) } else { last.trim().parse() };
        let (first, last) = match (first.trim().parse(), last) {
            (Ok(first), Ok(last)) if (1..=count.min(last)).contains(&first) => {
                (first, count.min(last))
            }
            _ => {
                return Err(ToolError::Advice(format!(
                    "The PDF has {count} pages. Give `pages` like \"3\" or \"2-5\"."
                )));
            }
        };
        let mut shown = String::new();
        for number in first..=last {
            let page = &pages[number - 1];
            if number > first && shown.len() + page.len() > room {
                return Ok(format!("{shown}[More follows: Read with pages \"{number}-{last}\".]"));
            }
            shown += &format!("[Page {number} of {count}]\n{page}\n");
        }
        Ok(shown)
    }

    fn page(&self, mut reader: impl BufRead, context: &Context) -> Result<String, ToolError> {
        let target = &context.target;
        let failed = |cause| target.failed("read", cause);
        let offset = self.offset.unwrap_or(1).max(1);
        let mut skipped = 0;
        while skipped + 1 < offset && reader.skip_until(b'\n').map_err(failed)? > 0 {
            skipped += 1;
        }
        let mut page =
            Listing::new(self.limit.filter(|&limit| limit > 0).unwrap_or(PAGE_LINES), context.room);
        while let Some(line) = next_line(&mut reader).map_err(failed)?
            && page.push(&format!("{}\t{line}", skipped + page.lines() + 1))
        {}

        let last = skipped + page.lines();
        if last == 0 {
            return Ok("[The file is empty.]".into());
        }
        if page.lines() == 0 {
            return Err(ToolError::PastEnd { path: target.name(), lines: last, offset });
        }
        let more = page.is_cut().then(|| format!("More follows: Read with offset {}.", last + 1));
        Ok(page.finish(more))
    }
}

/// Holds no more of a line in memory than will be shown.
fn next_line(reader: &mut impl BufRead) -> io::Result<Option<String>> {
    let mut line = Vec::new();
    if reader.by_ref().take(text::line_bytes(LINE_CHARS) as u64).read_until(b'\n', &mut line)? == 0
    {
        return Ok(None);
    }
    if !line.ends_with(b"\n") {
        reader.skip_until(b'\n')?;
    }
    Ok(Some(text::line(&line, LINE_CHARS)))
}
