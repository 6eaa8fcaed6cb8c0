//! Shows a file, one page at a time.

use std::io::{self, BufRead, BufReader, Read as _};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Outcome,
    blocking::{self, Stop},
    error::ToolError,
    file,
    listing::Listing,
    permission::{Permission, Target},
    text,
    tool::{Context, Flags, Tool},
};

const PAGE_LINES: u64 = 2_000;
const LINE_CHARS: usize = 2_000;
/// As for git, a file is binary if there is a NUL this near its start.
const SNIFF_BYTES: usize = 8_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Read {
    /// Relative to the worktree, or absolute.
    file_path: String,
    /// First line to show, from 1.
    offset: Option<u64>,
    /// Most lines to show.
    limit: Option<u64>,
}

impl Tool for Read {
    const NAME: &str = "Read";
    const DESCRIPTION: &str =
        "Read a page of a text file. Each line comes after its number and a tab.";
    const FLAGS: Flags = Flags::READS;

    fn permission(&self) -> Permission {
        Permission::Read(self.file_path.clone())
    }

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let (read, target) = (Some(context.target.relative().to_owned()), context.target);
        let page = blocking::run(&context.cancel, move |stop| self.page(&target, stop)).await?;
        Ok(Outcome { read, ..Outcome::success(page) })
    }
}

impl Read {
    fn page(&self, target: &Target, stop: &Stop) -> Result<String, ToolError> {
        let failed = |cause| target.failed("read", cause);
        let (file, bytes) = file::open(target)?;
        let mut reader = BufReader::with_capacity(64 * 1024, stop.watch(file));
        let start = reader.fill_buf().map_err(failed)?;
        if start.iter().take(SNIFF_BYTES).any(|&byte| byte == 0) {
            return Err(ToolError::Binary { path: target.name(), bytes });
        }
        if start.starts_with("\u{FEFF}".as_bytes()) {
            reader.consume('\u{FEFF}'.len_utf8());
        }

        let offset = self.offset.unwrap_or(1).max(1);
        let mut skipped = 0;
        while skipped + 1 < offset && reader.skip_until(b'\n').map_err(failed)? > 0 {
            skipped += 1;
        }
        let mut page = Listing::new(self.limit.filter(|&limit| limit > 0).unwrap_or(PAGE_LINES));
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
