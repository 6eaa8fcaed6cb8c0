//! The paths that a pattern is meant for, in a form from which a path that two patterns share can be built.
//!
//! A shape is narrower than its pattern. By gitignore's rules `*.md` and `*.rs` share `a.md/b.rs`, and `api` and `web`
//! share `api/web`, but nobody means that. So a name with a dot is taken for a file, and a bare name stands at the
//! top, or where another pattern spells it out.

use std::path::PathBuf;

/// How many of the alternatives in one pattern's braces are looked at.
const MAX_ALTERNATIVES: usize = 16;
/// Longer patterns are ignored.
const MAX_BYTES: usize = 512;
/// Used where any character would match.
const FILLER: char = 'x';

pub(super) struct Shape {
    names: Vec<Part<Name>>,
    /// Whether the pattern is one name without wildcards, which matches at any depth.
    is_bare: bool,
}

/// An element of a path or of a name.
enum Part<T> {
    /// `**` or `*`: any number of them.
    Many,
    One(T),
}

type Name = Vec<Part<Character>>;

#[derive(Clone, Copy)]
enum Character {
    Exactly(char),
    /// `?` or a class, with a character that it is likely to accept.
    Like(char),
}

impl Shape {
    /// One shape for each alternative in the pattern's braces, and none if it only excludes.
    pub fn all_of(pattern: &str) -> Vec<Self> {
        let pattern = pattern.trim();
        if pattern.starts_with('!') || pattern.len() > MAX_BYTES {
            return Vec::new();
        }
        let is_anchored = pattern.trim_end_matches('/').contains('/');
        alternatives(pattern).iter().map(|text| Self::new(text, is_anchored)).collect()
    }

    fn new(text: &str, is_anchored: bool) -> Self {
        let written: Vec<_> = text.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        let part = |text: &&str| if *text == "**" { Part::Many } else { Part::One(name(text)) };
        let mut names: Vec<_> = written.iter().map(part).collect();
        let is_bare = !is_anchored && names.first().and_then(literal).is_some();
        if !is_anchored && !is_bare {
            names.insert(0, Part::Many);
        }
        match written.last() {
            Some(last) if *last != "**" && !text.ends_with('/') => {
                names.extend((!last.contains('.')).then_some(Part::Many));
            }
            _ => names.extend([Part::Many, Part::One(vec![Part::Many])]),
        }
        Self { names, is_bare }
    }

    /// A measure of how long a comparison takes.
    pub fn size(&self) -> usize {
        let size = |part: &Part<Name>| if let Part::One(name) = part { name.len() } else { 0 };
        self.names.iter().map(|part| size(part) + 1).sum()
    }

    /// The names that every path starts with, each followed by a slash.
    pub fn start(&self) -> String {
        self.names.iter().map_while(literal).map(|name| name + "/").collect()
    }

    pub fn bare_name(&self) -> Option<String> {
        self.names.first().filter(|_| self.is_bare).and_then(literal)
    }

    /// The names that are spelled out below the top.
    pub fn inner_names(&self) -> impl Iterator<Item = String> {
        self.names.iter().skip(1).filter_map(literal)
    }

    pub fn path_shared_with(&self, other: &Self) -> Option<PathBuf> {
        path(&self.names, &other.names)
    }

    /// A path of this shape, if `other` is a bare name that this shape spells out below the top.
    pub fn path_through(&self, other: &Self) -> Option<PathBuf> {
        let bare = other.bare_name()?;
        self.inner_names().find(|name| *name == bare).and_then(|_| path(&self.names, &[Part::Many]))
    }
}

fn path(one: &[Part<Name>], other: &[Part<Name>]) -> Option<PathBuf> {
    let names = shared(one, other, |one, other| {
        let other = other.map_or(&[Part::Many][..], Vec::as_slice);
        let name = String::from_iter(shared(one, other, character)?);
        Some(if name.is_empty() { FILLER.to_string() } else { name })
    })?;
    Some(names.iter().collect())
}

fn character(one: &Character, other: Option<&Character>) -> Option<char> {
    use Character::{Exactly, Like};
    match (*one, other.copied()) {
        (Exactly(one), Some(Exactly(other))) => (one == other).then_some(one),
        (Like(_), Some(Exactly(found))) | (Exactly(found) | Like(found), _) => Some(found),
    }
}

/// A sequence that both match. `both` picks an element that fits two parts, or one part if the other is a wildcard.
fn shared<T, E: Clone>(
    one: &[Part<T>],
    other: &[Part<T>],
    both: impl Fn(&T, Option<&T>) -> Option<E>,
) -> Option<Vec<E>> {
    let mut seen = vec![vec![false; other.len() + 1]; one.len() + 1];
    let mut open = vec![(0, 0, Vec::new())];
    while let Some((i, j, so_far)) = open.pop() {
        if std::mem::replace(&mut seen[i][j], true) {
            continue;
        }
        let left = one.get(i);
        let right = other.get(j);
        let step = match (left, right) {
            (None, None) => return Some(so_far),
            (Some(Part::One(left)), Some(Part::One(right))) => (1, 1, both(left, Some(right))),
            (Some(Part::One(left)), Some(Part::Many)) => (1, 0, both(left, None)),
            (Some(Part::Many), Some(Part::One(right))) => (0, 1, both(right, None)),
            _ => (0, 0, None),
        };
        if let (down, across, Some(element)) = step {
            open.push((i + down, j + across, [so_far.as_slice(), &[element]].concat()));
        }
        if matches!(left, Some(Part::Many)) {
            open.push((i + 1, j, so_far.clone()));
        }
        if matches!(right, Some(Part::Many)) {
            open.push((i, j + 1, so_far));
        }
    }
    None
}

fn name(text: &str) -> Name {
    let mut name = Vec::new();
    let mut rest = text.chars();
    while let Some(next) = rest.next() {
        name.push(match next {
            '*' => Part::Many,
            '?' => Part::One(Character::Like(FILLER)),
            '[' => {
                let first = rest.next().filter(|first| !matches!(first, '!' | '^'));
                rest.find(|next| *next == ']');
                Part::One(Character::Like(first.unwrap_or(FILLER)))
            }
            '\\' => Part::One(Character::Exactly(rest.next().unwrap_or(next))),
            _ => Part::One(Character::Exactly(next)),
        });
    }
    name
}

/// The one name that `part` matches, if it has no wildcard.
fn literal(part: &Part<Name>) -> Option<String> {
    let Part::One(name) = part else { return None };
    let exact = |part: &Part<Character>| match part {
        Part::One(Character::Exactly(character)) => Some(*character),
        _ => None,
    };
    name.iter().map(exact).collect()
}

/// Expands the alternatives in braces, innermost first.
fn alternatives(pattern: &str) -> Vec<String> {
    let mut done = Vec::new();
    let mut open = vec![pattern.to_owned()];
    while done.len() < MAX_ALTERNATIVES
        && let Some(text) = open.pop()
    {
        let braces = text.rsplit_once('{').filter(|(head, _)| !head.ends_with('\\'));
        match braces.and_then(|(head, rest)| Some((head, rest.split_once('}')?))) {
            Some((head, (list, tail))) => {
                open.extend(list.rsplit(',').map(|item| format!("{head}{item}{tail}")));
            }
            None => done.push(text),
        }
    }
    done
}
