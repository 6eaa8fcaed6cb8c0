//! The entry point for the targets in `fuzz/`, which have bytes and no repository.

use std::hint::black_box;

use crate::merge::merge_in;
use crate::objects::small::plain;
use crate::refs::refs_in;
use crate::user::apply::{history, obstacles};
use crate::user::output::{config_in, gitlinks_in, identity_in, uncommitted_in};
use crate::worktree::merge::merged_in;

/// Feeds `output` to each parser of git's output and objects.
pub fn read(output: &[u8]) {
    let _ = black_box(config_in(output));
    let _ = black_box(gitlinks_in(output));
    let _ = black_box(identity_in(output));
    let _ = black_box(refs_in(output));
    let _ = black_box(uncommitted_in(output));
    let _ = black_box(merge_in(output, false));
    let work = "0".repeat(40).parse().expect("it is an id");
    let _ = black_box(merged_in(output, &work));
    let _ = black_box(plain::pack(output, 64, 1 << 18));
    let _ = black_box(plain::commit(output));
    let _ = black_box(plain::tree(output, 20));
    let _ = black_box(history::commits_in(output));
    let _ = black_box(obstacles::changes_in(output));
}
