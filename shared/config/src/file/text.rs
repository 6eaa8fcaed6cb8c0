//! Reads a text file, with any of the usual encodings and line endings.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use withy_run::error::{PlanError, quote_path};

pub const MAX_FILE_BYTES: usize = 1024 * 1024;

/// Reads a file of at most 1 MiB, in UTF-8 or in UTF-16 with a byte order mark.
///
/// The text comes back without the mark, and with `\n` at the end of its lines. A pipe or a device is read only as far
/// as the limit.
pub fn read_text(path: &Path) -> Result<String, PlanError> {
    read_input(path, File::open(path).map_err(|error| unreadable(path, &error))?)
}

/// Like [`read_text`], for input that is already open. `path` is its name in errors.
pub fn read_input(path: &Path, input: impl Read) -> Result<String, PlanError> {
    let mut bytes = Vec::new();
    input
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| unreadable(path, &error))?;
    decode(path, &bytes)
}

pub fn decode(path: &Path, bytes: &[u8]) -> Result<String, PlanError> {
    let name = quote_path(path);
    if bytes.len() > MAX_FILE_BYTES {
        let remedy = "check that it is the right file; keep long text in the repository, and name it in a prompt";
        return Err(PlanError::new(format!("{name} is too large: the limit is 1 MiB"), remedy));
    }
    // A byte order mark overrides the encoding that is named here.
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");

    let (cause, offset) = if let Some(offset) = text.find('\0') {
        (
            format!(
                "{name} contains a NUL byte: it is binary, UTF-32, or UTF-16 without a byte order mark"
            ),
            offset,
        )
    } else if is_malformed {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        (format!("{name} is not valid {}", encoding.name()), offset)
    } else {
        return Ok(text);
    };
    Err(PlanError::new(cause, "save the file as UTF-8 text").in_file(
        path,
        &text,
        offset..offset + 1,
    ))
}

pub fn unreadable(path: &Path, error: &io::Error) -> PlanError {
    let (reason, remedy) = match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => {
            ("there is no such file".to_owned(), "check the path")
        }
        ErrorKind::IsADirectory => ("it is a folder".to_owned(), "name a file"),
        _ => (error.to_string(), "check the path, and that you may read it"),
    };
    PlanError::new(format!("cannot read {}: {reason}", quote_path(path)), remedy)
}
