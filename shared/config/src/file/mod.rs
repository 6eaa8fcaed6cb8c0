//! Reads a user's file, limits the paths that it may refer to, and locates errors in it.

mod project;
mod source;
mod text;

use std::io::ErrorKind;
use std::path::Path;

pub use self::project::Project;
pub use self::source::{Place, Source};
pub use self::text::{MAX_FILE_BYTES, decode, read_input, read_text, unreadable};

/// A file that may be there but cannot be seen counts as present, so that reading it reports why.
pub fn is_present(path: &Path) -> bool {
    !path
        .metadata()
        .is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
}
