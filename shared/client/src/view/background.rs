//! What outlasts a run: memory, health and statistics.

pub use withy_proto::v1::change_memory_request::Change;
pub use withy_proto::v1::{
    Alert, Archived, ChangeMemoryResponse as Changed, Dream, MemoryListing as Listing, Merge, Note,
    Notices,
};

use super::Usage;

/// Totals for the finished tasks of one role and model.
#[derive(Default)]
pub struct StatsRow {
    pub role: String,
    pub model: String,
    pub tasks: u32,
    pub landed: u32,
    pub first_try: u32,
    pub repairs: u32,
    pub usage: Usage,
}
