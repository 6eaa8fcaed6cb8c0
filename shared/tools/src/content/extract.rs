//! Gets the text out of PDFs and web pages, in a process of its own in the sandbox.
//!
//! A document can make the libraries that read it overflow their stack, fill the memory or never end.

use std::{
    io::{self, Read, Write},
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use htmd::HtmlToMarkdown;
use pdf_extract::{Document, PlainTextOutput, output_doc_page};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use withy_sandbox::{Command, End};

use crate::{Workspace, file, target::Target};

const TIME_LIMIT: Duration = Duration::from_secs(45);
const TEXT_BYTES: usize = 8 << 20;
/// `ulimit` may fail silently, because macOS can't limit memory.
const SCRIPT: &str =
    r#"ulimit -v 2000000 2>/dev/null; exec "$WITHY_PROGRAM" serve extractor <"$WITHY_DOCUMENT""#;
const PAGE_BREAK: &str = "\u{c}";
const NO_TEXT: &str = "[This page has no text that can be read. It may be a picture.]";
const UNREAD_TAGS: [&str; 7] = ["head", "script", "style", "noscript", "template", "svg", "iframe"];

pub(crate) fn is_pdf(bytes: &[u8]) -> bool {
    bytes.starts_with(b"%PDF-")
}

/// The text of each page of a PDF, or else the Markdown of HTML in UTF-8. It blocks.
pub(crate) fn pages(
    document: &[u8],
    workspace: &Workspace,
    cancel: &CancellationToken,
) -> Result<Vec<String>, String> {
    let copy =
        Target::output(&workspace.outputs, format!("document-{:x}", fastrand::u64(..)).as_ref());
    file::save(&copy, document).map_err(|error| error.to_string())?;
    let env = [
        ("WITHY_PROGRAM", workspace.program.display().to_string()),
        ("WITHY_DOCUMENT", copy.name()),
    ];
    let command = Command {
        env: env.map(|(name, value)| (name.to_owned(), value)).into(),
        split_stdout: true,
        ..Command::new(SCRIPT, TIME_LIMIT, TEXT_BYTES)
    };
    let output = Handle::current().block_on(workspace.sandbox.run(command, cancel));
    // If this fails, the file is deleted later with its folder.
    let _ = std::fs::remove_file(copy.absolute());
    let output = output.map_err(|error| error.to_string())?;
    match output.end {
        End::Exited(0) => Ok(output.stdout.split(PAGE_BREAK).map(str::to_owned).collect()),
        End::Exited(_) => Err(output.text.trim().trim_start_matches("error: ").to_owned()),
        end => Err(format!("it is too large or too deeply nested, and its reader {end}")),
    }
}

/// The extractor process's `main`: reads a document on stdin and writes its text to stdout. Errors are worded for the model.
pub fn extract() -> Result<(), String> {
    let mut document = Vec::new();
    io::stdin().read_to_end(&mut document).map_err(|error| error.to_string())?;
    let pages = if is_pdf(&document) { pdf(&document)? } else { vec![markdown(&document)?] };
    let pages: Vec<_> = pages.iter().map(|page| page.replace(PAGE_BREAK, "\n")).collect();
    io::stdout().write_all(pages.join(PAGE_BREAK).as_bytes()).map_err(|error| error.to_string())
}

fn markdown(html: &[u8]) -> Result<String, String> {
    let converter = HtmlToMarkdown::builder().skip_tags(UNREAD_TAGS.into()).build();
    converter.convert(String::from_utf8_lossy(html)).map_err(|error| error.to_string())
}

fn pdf(bytes: &[u8]) -> Result<Vec<String>, String> {
    let document =
        Document::load_mem(bytes).map_err(|error| format!("the PDF is damaged ({error})"))?;
    if document.is_encrypted() {
        return Err("the PDF needs a password".to_owned());
    }
    let page = |number| {
        let mut text = String::new();
        // The library panics on fonts that it does not know. The other pages still count.
        let _ = catch_unwind(AssertUnwindSafe(|| {
            output_doc_page(&document, &mut PlainTextOutput::new(&mut text), number)
        }));
        if text.trim().is_empty() { NO_TEXT } else { text.trim() }.to_owned()
    };
    let pages: Vec<_> = document.get_pages().into_keys().map(page).collect();
    match pages.iter().map(|page| page.len() + 1).sum() {
        0 => Err("the PDF is damaged, or has no pages".to_owned()),
        TEXT_BYTES.. => Err("the PDF has over 8 MiB of text".to_owned()),
        _ => Ok(pages),
    }
}
