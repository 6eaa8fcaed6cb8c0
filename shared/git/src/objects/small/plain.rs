//! Reads packs, commits and trees in their plainest form only, which `git fsck` is sure to accept.

use std::collections::HashSet;
use std::io::Read;

use flate2::bufread::ZlibDecoder;
use git2::ObjectType;

use super::Object;
use crate::ObjectId;

const FOLDER: &[u8] = b"40000";
const SUBMODULE: &[u8] = b"160000";
const MODES: [&[u8]; 5] = [b"100644", b"100755", b"120000", FOLDER, SUBMODULE];

/// Some file systems allow no longer name, and a future `git fsck` may refuse one.
const MAX_NAME_BYTES: usize = 255;

#[derive(PartialEq)]
pub(crate) struct Entry<'a> {
    mode: &'a [u8],
    pub name: &'a [u8],
    pub id: &'a [u8],
}

impl Entry<'_> {
    pub fn kind(&self) -> ObjectType {
        match self.mode {
            FOLDER => ObjectType::Tree,
            SUBMODULE => ObjectType::Commit,
            _ => ObjectType::Blob,
        }
    }

    /// Whether the name is safe on every file system: none could read it as a path, or as one of git's own files.
    pub fn is_harmless(&self) -> bool {
        let is_plain = |byte: &u8| (b' '..b'~').contains(byte) && !b"/\\:".contains(byte);
        self.name.iter().all(is_plain)
            && self.name.len() <= MAX_NAME_BYTES
            && !self.name.iter().all(|byte| b". ".contains(byte))
            && !self.name.to_ascii_lowercase().starts_with(b".git")
    }

    /// Git sorts a folder as if its name ended in a slash.
    fn sort_key(&self) -> impl Iterator<Item = &u8> {
        self.name.iter().chain((self.mode == FOLDER).then_some(&b'/'))
    }
}

/// The objects of a pack that has no deltas. The pack's checksum is skipped, since each object is named by its own hash.
pub(crate) fn pack(bytes: &[u8], max_objects: usize, mut room: usize) -> Option<Vec<Object>> {
    let (count, mut rest) = bytes.strip_prefix(b"PACK\0\0\0\x02")?.split_first_chunk()?;
    let count = usize::try_from(u32::from_be_bytes(*count)).ok().filter(|it| *it <= max_objects)?;
    let object = |_| {
        let (kind, size) = header(&mut rest)?;
        room = room.checked_sub(size)?;
        let mut content = Vec::with_capacity(size);
        ZlibDecoder::new(&mut rest).take(size as u64 + 1).read_to_end(&mut content).ok()?;
        (content.len() == size).then_some((kind, content))
    };
    (0..count).map(object).collect()
}

/// Parses an object's header. The first byte has three bits of kind and four of size; each later byte adds seven of size.
fn header(rest: &mut &[u8]) -> Option<(ObjectType, usize)> {
    let length = rest.iter().take(4).position(|byte| byte & 0x80 == 0)? + 1;
    let (first, more) = rest.split_off(..length)?.split_first()?;
    let kind = match first >> 4 & 7 {
        1 => ObjectType::Commit,
        2 => ObjectType::Tree,
        3 => ObjectType::Blob,
        _ => return None,
    };
    let high = more.iter().rev().fold(0, |size, byte| size << 7 | usize::from(byte & 0x7f));
    Some((kind, high << 4 | usize::from(first & 0xf)))
}

/// The tree and the one parent of a commit.
pub(crate) fn commit(bytes: &[u8]) -> Option<(ObjectId, ObjectId)> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))?;
    let headers: Vec<_> = text.split_once("\n\n")?.0.split('\n').collect();
    let [tree, parent, author, committer] = headers[..] else { return None };
    let ids =
        (tree.strip_prefix("tree ")?.parse().ok()?, parent.strip_prefix("parent ")?.parse().ok()?);
    check_signature(author.strip_prefix("author ")?)?;
    check_signature(committer.strip_prefix("committer ")?)?;
    Some(ids)
}

/// `NAME <EMAIL> SECONDS +ZONE`
fn check_signature(line: &str) -> Option<()> {
    let (name, rest) = line.split_once(" <")?;
    let (email, rest) = rest.split_once("> ")?;
    let (seconds, zone) = rest.split_once(' ')?;
    let zone = zone.strip_prefix(['+', '-'])?;
    let is_sound = [name, email].iter().all(|part| !part.is_empty() && !part.contains(['<', '>']))
        && seconds.parse::<u32>().is_ok_and(|number| number.to_string() == seconds)
        && zone.len() == 4
        && zone.bytes().all(|byte| byte.is_ascii_digit());
    is_sound.then_some(())
}

/// Parses a tree. `None` unless its entries are in order, with no name twice.
pub(crate) fn tree(mut bytes: &[u8], id_bytes: usize) -> Option<Vec<Entry<'_>>> {
    let mut entries = Vec::<Entry<'_>>::new();
    let mut names = HashSet::new();
    while !bytes.is_empty() {
        let mode = until(&mut bytes, b' ').filter(|mode| MODES.contains(mode))?;
        let name = until(&mut bytes, 0).filter(|name| names.insert(*name))?;
        let entry = Entry { mode, name, id: bytes.split_off(..id_bytes)? };
        if entries.last().is_some_and(|last| last.sort_key().ge(entry.sort_key())) {
            return None;
        }
        entries.push(entry);
    }
    Some(entries)
}

/// Returns the bytes before `end`, and consumes them and `end`.
fn until<'a>(bytes: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let length = memchr::memchr(end, bytes)?;
    bytes.split_off(..=length)?.get(..length)
}
