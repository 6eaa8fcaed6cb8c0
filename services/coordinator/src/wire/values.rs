//! Values that several messages share.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use withy_git::{ChangeKind, FileChange};
use withy_proto::v1;

use super::Invalid;
use crate::driver::lone_check::Finding;
use crate::machine::{Duty, LeaseEnd, Red, Remedy, Ruling, RunStatus, TaskStatus, Usage, Verdict};

/// An enum that stands in messages as a number.
pub trait Numbered: Sized {
    fn number(self) -> i32;
    fn from_number(number: i32) -> Result<Self, Invalid>;
}

/// Pairs the variants of one of our enums with those of the wire's enum of the same name.
macro_rules! numbered {
    ($name:ident: $($variant:ident),+) => {
        impl Numbered for $name {
            fn number(self) -> i32 {
                match self {
                    $(Self::$variant => v1::$name::$variant.into(),)+
                }
            }

            fn from_number(number: i32) -> Result<Self, Invalid> {
                match v1::$name::try_from(number) {
                    $(Ok(v1::$name::$variant) => Ok(Self::$variant),)+
                    Ok(v1::$name::Unspecified) | Err(_) => Err(Invalid::new(format!("{number} is no {}", stringify!($name)))),
                }
            }
        }
    };
}

numbered!(RunStatus: Running, Paused, Succeeded, Partial, Failed, Cancelled);
numbered!(TaskStatus: Pending, Running, Queued, Paused, Merged, Unchanged, Conflict, CheckFailed, OutOfScope, Failed, Skipped, Held, Cancelled);
numbered!(Remedy: Resolve, Rebase, Continue);
numbered!(Ruling: Allowed, Approved, Denied, Blocked, Invalid);
numbered!(LeaseEnd: Succeeded, Failed, Stopped, Lost);
numbered!(ChangeKind: Added, Modified, Deleted);

pub fn write_files(files: &[FileChange]) -> Vec<v1::FileChange> {
    let write = |file: &FileChange| v1::FileChange {
        path: write_path(&file.path),
        kind: file.kind.number(),
        added: file.added,
        removed: file.removed,
        bytes: file.bytes,
    };
    files.iter().map(write).collect()
}

pub fn read_files(files: Vec<v1::FileChange>) -> Result<Vec<FileChange>, Invalid> {
    let read = |v1::FileChange { path, kind, added, removed, bytes }| {
        Ok(FileChange {
            path: read_path(path),
            kind: ChangeKind::from_number(kind)?,
            added,
            removed,
            bytes,
        })
    };
    files.into_iter().map(read).collect()
}

impl From<Usage> for v1::Usage {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            cached_tokens: usage.cached_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            output_tokens: usage.output_tokens,
            usd: usage.usd,
            known_usd: usage.known_usd,
            unpriced_tokens: usage.unpriced_tokens,
        }
    }
}

/// The usage of one call.
pub fn read_charge(charge: v1::Usage) -> Usage {
    let tokens = v1::Tokens {
        input: charge.input_tokens,
        cache_read: charge.cached_tokens,
        cache_write: charge.cache_write_tokens,
        output: charge.output_tokens,
    };
    Usage::from(tokens).costing(charge.usd)
}

impl From<Verdict> for v1::Verdict {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Green { .. } => Self::default(),
            Verdict::Red(Red { failure, output, never_began }) => {
                Self { failure: Some(failure), output, never_began, warnings: Vec::new() }
            }
        }
    }
}

impl From<Finding> for v1::Verdict {
    fn from(Finding { verdict, warnings }: Finding) -> Self {
        Self { warnings, ..verdict.into() }
    }
}

/// Gives nothing for a verdict that is green.
pub fn read_red(v1::Verdict { failure, output, never_began, .. }: v1::Verdict) -> Option<Red> {
    Some(Red { failure: failure?, output, never_began })
}

pub fn write_path(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().to_vec()
}

pub fn read_path(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

pub fn write_duty(duty: Duty) -> i32 {
    let duty = match duty {
        Duty::Work => v1::Duty::Work,
        Duty::Supervisor => v1::Duty::Supervisor,
        Duty::Reviewer(_) => v1::Duty::Reviewer,
        Duty::Subagent(_) => v1::Duty::Subagent,
    };
    duty.into()
}

pub fn read_duty(number: i32, parent: Option<u32>) -> Result<Duty, Invalid> {
    Ok(match (v1::Duty::try_from(number), parent.map(|parent| parent as usize)) {
        (Ok(v1::Duty::Work), None) => Duty::Work,
        (Ok(v1::Duty::Supervisor), None) => Duty::Supervisor,
        (Ok(v1::Duty::Reviewer), Some(parent)) => Duty::Reviewer(parent),
        (Ok(v1::Duty::Subagent), Some(parent)) => Duty::Subagent(parent),
        _ => {
            return Err(Invalid::new(format!("{number} is no Duty, or its `parent` does not fit")));
        }
    })
}
