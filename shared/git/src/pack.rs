//! Moves commits between repositories as packs.

use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::program::Git;
use crate::{GitError, ObjectId, Spool};

/// Smaller packs become loose objects, as in `git fetch`, since every pack slows every later look-up.
const UNPACK_BELOW: u32 = 100;

/// Packs what `wants` need beyond `haves`. All of them must be in the repository.
pub(crate) async fn make(
    git: &Git,
    spool_folder: &Path,
    wants: &[ObjectId],
    haves: &[ObjectId],
) -> Result<Spool, GitError> {
    make_of(git, spool_folder, revisions(wants, haves)).await
}

/// Packs what a list of revisions names.
pub(crate) async fn make_of(
    git: &Git,
    spool_folder: &Path,
    revisions: String,
) -> Result<Spool, GitError> {
    let pack = Spool::on_disk(spool_folder)?;
    let call = git.call("pack-objects --revs --stdout --quiet --delta-base-offset");
    call.input(revisions).output_file(pack.handle().await?).run().await?;
    Ok(pack)
}

/// Writes a pack of what a list of revisions names, and its index, into `folder`. What a partial clone lacks is left out.
pub(crate) async fn write(
    git: &Git,
    folder: &Path,
    revisions: String,
    is_partial: bool,
) -> Result<(), GitError> {
    // Looking for new deltas would take most of the time.
    let call = git.call("pack-objects --quiet --non-empty --delta-base-offset --window=0");
    let call = match is_partial {
        // Only `rev-list` can pass over a missing tree.
        true => call.input(
            git.call("rev-list --objects --missing=allow-any --stdin")
                .input(revisions)
                .run()
                .await?,
        ),
        false => call.arg("--revs").input(revisions),
    };
    call.arg(folder.join("pack")).run().await.map(drop)
}

pub(crate) fn revisions(wants: &[ObjectId], haves: &[ObjectId]) -> String {
    let wants = wants.iter().map(|want| format!("{want}\n"));
    wants.chain(haves.iter().map(|have| format!("^{have}\n"))).collect()
}

/// Adds a pack's objects to the repository. `options` are given to whichever command does it.
pub(crate) async fn receive(git: &Git, pack: &Spool, options: &[&str]) -> Result<(), GitError> {
    let file = pack.handle().await?;
    let mut header = [0; 12];
    file.read_exact_at(&mut header, 0).map_err(|_| GitError::BadPack)?;
    let [b'P', b'A', b'C', b'K', _, _, _, _, count @ ..] = header else {
        return Err(GitError::BadPack);
    };
    let call = match u32::from_be_bytes(count) {
        0 => return Ok(()),
        1..UNPACK_BELOW => git.call("unpack-objects -q"),
        _ => git.call("index-pack --stdin"),
    };
    call.args(options).input_file(file).run().await.map(drop)
}
