//! What may be attached to a report.

use crate::v1::Picture;

impl Picture {
    pub const MAX_COUNT: usize = 8;
    pub const MAX_BYTES: usize = 2 << 20;

    /// The extension for a PNG or a JPEG that is not too large. Neither can hold a script.
    pub fn extension(data: &[u8]) -> Option<&'static str> {
        match data {
            _ if data.len() > Self::MAX_BYTES => None,
            [0x89, b'P', b'N', b'G', ..] => Some("png"),
            [0xff, 0xd8, 0xff, ..] => Some("jpg"),
            _ => None,
        }
    }
}
