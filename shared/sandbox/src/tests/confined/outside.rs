//! The user's things that a job can see but must not touch: modes, closed folders, terminals and memory.

use std::{
    io::{BufRead, BufReader},
    os::unix::fs::MetadataExt,
};

use super::*;
use crate::Closed;

fn python(script: &str) -> String {
    format!("python3 -c '{script}'")
}

#[tokio::test]
async fn modes_owners_times_and_attributes_change_only_inside() {
    let script = r#"
import os, sys
def changes(file):
    yield lambda: os.chmod(file, 0o751)
    if isinstance(file, str):
        yield lambda: os.truncate(file, 1)
    yield lambda: os.chown(file, os.getuid(), -1)
    yield lambda: os.utime(file, ns=(1, 5000000007))
    yield lambda: os.setxattr(file, "user.a", b"b")
    yield lambda: os.removexattr(file, "user.a")
def works(change):
    try:
        return change() is None
    except OSError:
        return False
held = os.open(sys.argv[1], os.O_RDONLY)
for file in sys.argv[1], os.path.abspath(sys.argv[1]), held, f"/proc/self/fd/{held}":
    print(*{works(change) for change in changes(file)})
"#;
    for world in worlds().await {
        let job = world.job().await;
        let stamp =
            |name| world.at(name).metadata().map(|it| (it.ctime(), it.ctime_nsec())).unwrap();
        let before = ["secret", "shelf/book"].map(stamp);
        job.allows("touch own && ln -s ../shelf/book way-in").await;
        for (file, works) in
            [("own", "True\n"), ("../shelf/book", "False\n"), ("way-in", "False\n")]
        {
            assert_eq!(job.allows(&format!("{} {file}", python(script))).await, works.repeat(4));
        }
        job.refuses("chmod +x ../secret || chmod +x way-out || chmod 666 /dev/null").await;
        job.refuses(&python(r#"import os; os.open("../shelf/book", os.O_TRUNC)"#)).await;
        job.allows("touch -h -d @7 way-out && cp -a own way-out $TMPDIR").await;
        let own = world.at("slot/own").metadata().unwrap();
        assert_eq!((own.mode() & 0o777, own.mtime(), own.mtime_nsec()), (0o751, 5, 7));
        assert_eq!(world.at("slot/way-out").symlink_metadata().unwrap().mtime(), 7);
        assert_eq!(["secret", "shelf/book"].map(stamp), before);
        job.sandbox.close().await;
    }
}

#[tokio::test]
async fn what_is_closed_in_a_readable_folder_opens_only_by_name() {
    for world in worlds().await {
        // With namespaces, whatever is granted in `/tmp` lies in the job's own.
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        let at = |name: &str| folder.path().join(name);
        let lay = "mkdir -p deep/home/tool etc; ln -s deep/home alias
            for file in deep/home/canary deep/home/tool/bin deep/beside etc/key etc/named etc/public
            do echo text >$file; done; chmod 600 etc/key etc/named";
        assert!(
            world.outside("sh").args(["-c", lay]).current_dir(&folder).status().unwrap().success()
        );
        let mut closed = Closed { folders: vec![at("deep/home")], private: Vec::new() };
        closed.search(folder.path(), 2);
        let read = ["", "deep/home/tool", "etc/named"].map(at);
        let confinement = Confinement { read: read.into(), closed, ..world.grants() };
        let confined = ProgramSandbox::new(&confinement).unwrap();
        let job = world.job_with(confinement).await;
        for (script, is_allowed) in [
            ("cat deep/beside deep/home/tool/bin etc/public && ls etc", true),
            ("cat etc/named", world.is_root() == geteuid().is_root()),
            ("cat deep/home/canary || cat alias/canary || cat etc/key", false),
            ("ls deep/home | grep canary || cp /dev/null deep/home/new", false),
        ] {
            let script = format!("cd {} && {{ {script}; }}", folder.path().display());
            let mut shell = confined.command("/bin/sh");
            let restrained = shell.args(["-c", &script]).env("PATH", PATH).output().unwrap();
            assert_eq!(restrained.status.success(), is_allowed, "{script}");
            let output = job.run(&script).await.unwrap();
            assert_eq!(
                output.end.is_success(),
                is_allowed || script.contains("named"),
                "{output:?}"
            );
        }
        job.sandbox.close().await;
    }
}

#[tokio::test]
async fn terminals_and_shared_memory_are_each_jobs_own() {
    // It holds a terminal, a file in /dev/shm and System V memory until its input ends.
    let hold = r#"
import ctypes, os, sys
libc, name, key = ctypes.CDLL(None), f"/dev/shm/withy-test-{os.getpid()}", 0x77000000 + os.getpid()
print(os.ttyname(os.openpty()[1]), name, key, memory := libc.shmget(key, 64, 0o3600), open(name, "w").write("x"), flush=True)
sys.stdin.read(), os.unlink(name), libc.shmctl(memory, 0, None)
"#;
    let own = r#"
import ctypes, multiprocessing, os
near, far = os.openpty()
os.write(os.open(os.ttyname(far), os.O_WRONLY), b"x")
assert os.read(near, 1) == b"x"
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map(abs, [-1]) == [1]
libc = ctypes.CDLL(None)
memory = libc.shmget(7, 77777, 0o3600)
assert memory == libc.shmget(7, 0, 0) >= 0 and libc.shmat(memory, None, 0) != -1
"#;
    for world in worlds().await {
        let mut holder = world.outside("python3");
        holder.args(["-c", hold]).stdin(process::Stdio::piped()).stdout(process::Stdio::piped());
        let mut holder = holder.spawn().unwrap();
        let held = BufReader::new(holder.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let [terminal, file, key, id, _] = *held.split(' ').collect::<Vec<_>>() else { panic!() };
        let (job, other) = (world.job().await, world.job().await);
        job.refuses(&format!("echo >{terminal} || cat {file} || unlink {file}")).await;
        let find = format!(
            "import ctypes; c = ctypes.CDLL(None); print(c.shmget({key}, 0, 0), c.shmat({id}, None, 0))"
        );
        assert_eq!(job.allows(&python(&find)).await, "-1 -1\n");
        holder.wait().unwrap();

        job.allows(&python(own)).await;
        assert_eq!(job.allows(&format!("echo left >{file}; cat {file}")).await, "left\n");
        other.refuses(&format!("cat {file}")).await;
        tokio::join!(job.sandbox.close(), other.sandbox.close());
        assert!(!Path::new(file).exists());
        assert!(!fs::read_to_string("/proc/sysvipc/shm").unwrap().contains(" 77777 "));
    }
}
