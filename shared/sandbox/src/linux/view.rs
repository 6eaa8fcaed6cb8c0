//! The files that a job with namespaces sees: a new root that holds its grants and nothing else.
//!
//! Landlock alone lets `chmod` and `stat` through, and on most kernels a connection to a socket.
//! None of those reaches a file that is absent, and a read-only mount stops `chmod` on the rest.

use std::{
    env,
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::symlink,
    },
    path::Path,
};

use rustix::{
    fs::{CWD, FileType, fstat},
    io::Errno,
    mount::{
        MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount,
        mount_change, move_mount, open_tree, unmount,
    },
    process::pivot_root,
};

use super::{cannot_grant, checked, could_not};
use crate::reach::Reach;

const DEVICE_LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// A copy of the mounts at and below a path, not yet attached anywhere.
struct Tree {
    mounts: OwnedFd,
    is_folder: bool,
}

pub(super) fn enter(reach: &Reach, temporary: &Path) -> io::Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let private = Tree::copy(temporary, true)?;
    let mut trees = Vec::new();
    for place in reach.places.iter().filter(|place| !place.path.starts_with("/proc")) {
        match Tree::copy(&place.path, place.is_writable) {
            Ok(tree) => trees.push((place.path.as_path(), tree)),
            // In the new user namespace, root can no longer enter other users' folders.
            Err(error) if is_out_of_reach(&error) => {}
            Err(error) => return Err(cannot_grant(place.path.display(), &error)),
        }
    }
    // A grant of the machine's `/tmp` is mounted over the job's own, which would hide `TMPDIR`.
    if reach.places.iter().any(|place| place.path == Path::new("/tmp")) {
        trees.push((temporary, Tree::copy(temporary, true)?));
    }
    change_root(temporary)?;
    // These come first, so that the grants that lie in them are not hidden.
    private.attach(Path::new("/tmp"))?;
    mount_new("tmpfs", "/dev/shm", MountFlags::NODEV)?;
    fs::create_dir_all("/dev/pts")?;
    mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666")?;
    for (link, text) in DEVICE_LINKS {
        symlink(text, link)?;
    }
    let mut covers = Vec::new();
    for (path, tree) in trees {
        tree.attach(path).map_err(|error| cannot_grant(path.display(), &error))?;
        // Mount an empty tmpfs over each closed folder. Grants inside it are mounted on top.
        let folders = reach.closed.folders.iter().filter(|folder| folder.starts_with(path));
        for folder in folders.filter(|folder| folder.is_dir()) {
            mount("tmpfs", folder, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=0755")?;
            covers.push(File::open(folder)?.into());
        }
    }
    for (link, text) in reach.links.iter().filter(|(link, _)| !link.is_symlink()) {
        // Failure is harmless: the place can still be reached by its real path.
        let _ = link.parent().map(fs::create_dir_all);
        let _ = symlink(text, link);
    }
    // `TMPDIR` is not `/tmp` itself, so emptying it cannot touch a worktree that lies there.
    fs::create_dir_all(temporary)?;
    covers.push(File::open("/")?.into());
    covers.iter().try_for_each(|cover| make_read_only(cover, 0))
}

/// Switches to an empty root with a fresh `/proc`, and detaches the machine's files.
fn change_root(scaffold: &Path) -> io::Result<()> {
    mount("tmpfs", scaffold, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=0755")?;
    env::set_current_dir(scaffold)?;
    // The kernel allows this only while the old `/proc` is still in sight.
    mount_new("proc", "proc", MountFlags::NODEV | MountFlags::NOEXEC)?;
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    env::set_current_dir("/")
}

fn mount_new(kind: &str, path: &str, flags: MountFlags) -> io::Result<()> {
    fs::create_dir_all(path)?;
    mount(kind, path, kind, flags | MountFlags::NOSUID, c"").map_err(could_not("mount"))
}

fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::ACCESS | Errno::NOENT))
}

impl Tree {
    fn copy(path: &Path, is_writable: bool) -> io::Result<Tree> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE;
        let mounts = open_tree(CWD, path, flags)?;
        let kind = FileType::from_raw_mode(fstat(&mounts)?.st_mode);
        // A device or a socket takes writes even on a read-only mount.
        if !(is_writable && (kind.is_dir() || kind.is_file())) {
            make_read_only(&mounts, libc::AT_RECURSIVE)?;
        }
        Ok(Tree { mounts, is_folder: kind.is_dir() })
    }

    fn attach(self, path: &Path) -> io::Result<()> {
        if self.is_folder {
            fs::create_dir_all(path)?;
        } else if !path.exists() {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::create_new(path)?;
        }
        Ok(move_mount(&self.mounts, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
    }
}

fn make_read_only(mounts: &OwnedFd, flags: libc::c_int) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let file = mounts.as_raw_fd();
    let flags = flags | libc::AT_EMPTY_PATH;
    let size = size_of_val(&change);
    // SAFETY: the call only reads the empty string and `change`, whose size it is given.
    #[allow(unsafe_code)]
    let result =
        unsafe { libc::syscall(libc::SYS_mount_setattr, file, c"".as_ptr(), flags, &change, size) };
    checked(result).map(drop)
}
