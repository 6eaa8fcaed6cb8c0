//! Entry points for the targets in `fuzz/`.

use withy_run::transcript::Reply;

use crate::wire::Reader;
use crate::{Fault, Format};

/// Reads a response's body as the client does, which stops once the stream says that it is over.
pub fn read<'a>(format: Format, pieces: impl Iterator<Item = &'a [u8]>) -> Result<Reply, Fault> {
    let mut reader = Reader::new(format);
    for piece in pieces {
        reader.feed(piece)?;
        if reader.is_done() {
            break;
        }
    }
    reader.finish()
}
