//! Entry points for the targets in `fuzz/`, which have text and no worktree.

pub fn apply_patch(old: &[u8], patch: &str) -> Result<Vec<u8>, String> {
    crate::tools::edit::patch::apply(old, patch)
}
