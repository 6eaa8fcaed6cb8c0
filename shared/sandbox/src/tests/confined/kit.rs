//! A folder with a slot, a readable folder and a secret, and a sandbox in it for each kind of user.

use std::path::PathBuf;

use super::*;
use crate::{
    keeper::Handle,
    tests::keeper::{AS_KEEPER, AS_USER, KEEPER},
};

const NOBODY: u32 = 65534;

pub(super) struct World {
    folder: TempDir,
    pub(super) strength: Strength,
    pub(super) abi: u32,
    user: Option<u32>,
}

/// A world for each strength and user that this machine can test, and one as on the oldest kernel.
pub(super) async fn worlds() -> Vec<World> {
    if landlock_abi() < 2 {
        skip("this kernel has no usable Landlock");
        return Vec::new();
    }
    let users: &[_] = if geteuid().is_root() { &[None, Some(NOBODY)] } else { &[None] };
    let mut worlds = Vec::new();
    for strength in [Strength::Namespaces, Strength::Landlock] {
        for &user in users {
            let world = World::new(strength, user, landlock_abi());
            let handle = world.handle(Confinement::default()).await;
            handle.close().await;
            if handle.strength() == Some(strength) {
                worlds.push(world);
            } else {
                skip("this machine allows no user namespaces");
            }
        }
    }
    worlds.push(World::new(Strength::Landlock, None, 2));
    worlds
}

impl World {
    fn new(strength: Strength, user: Option<u32>, abi: u32) -> World {
        let world = World { folder: tempfile::tempdir_in("/tmp").unwrap(), strength, abi, user };
        std::os::unix::fs::chown(world.folder.path(), user, user).unwrap();
        let lay = "mkdir slot shelf && echo book >shelf/book && echo canary >secret
            ln -s shelf link && ln -s ../secret slot/way-out";
        assert!(world.outside("sh").args(["-c", lay]).status().unwrap().success());
        let script = format!(
            "#!/bin/sh\n{AS_KEEPER}=1 {AS_ABI}={abi} {AS_USER}={} exec '{}' --exact {KEEPER}",
            user.map(|id| id.to_string()).unwrap_or_default(),
            env::current_exe().unwrap().display()
        );
        write_program(&world.at("withy"), &script);
        world
    }

    pub(super) fn at(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(super) fn is_root(&self) -> bool {
        geteuid().is_root() && self.user.is_none()
    }

    pub(super) fn has_namespaces(&self) -> bool {
        self.strength == Strength::Namespaces
    }

    /// A program of the sandbox's user that is not confined.
    pub(super) fn outside(&self, program: &str) -> process::Command {
        let mut command = process::Command::new(program);
        command.current_dir(self.folder.path()).env("PATH", PATH);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Puts the program `sockets` in the slot.
    pub(super) fn build_sockets(&self) {
        fs::write(self.at("sockets.c"), include_str!("sockets.c")).unwrap();
        let mut cc = process::Command::new("cc");
        cc.arg(self.at("sockets.c")).args(["-pthread", "-o"]).arg(self.at("slot/sockets"));
        assert!(cc.status().unwrap().success());
    }

    pub(super) fn grants(&self) -> Confinement {
        let read = ["link", "missing"].map(|name| self.at(name)).into();
        Confinement { read, write: vec![self.at("slot")], ..Confinement::default() }
    }

    pub(super) async fn job(&self) -> Confined {
        self.job_with(Confinement::default()).await
    }

    /// Starts a job with the ports, limits, read grants and closed paths of `extra`.
    pub(super) async fn job_with(&self, extra: Confinement) -> Confined {
        let name = format!("{:?} as {:?} at {}", self.strength, self.user, self.abi);
        Confined { sandbox: Sandbox::of(self.handle(extra).await), name }
    }

    async fn handle(&self, extra: Confinement) -> Handle {
        let Confinement { read, write, .. } = self.grants();
        let confinement = Confinement { read: [read, extra.read].concat(), write, ..extra };
        let (keeper, env) = (self.at("withy"), vec![("PATH".into(), PATH.into())]);
        Handle::confined(&keeper, &self.at("slot"), env, confinement, self.strength).await.unwrap()
    }
}

pub(super) struct Confined {
    pub(super) sandbox: Sandbox,
    name: String,
}

impl Confined {
    pub(super) async fn run(&self, script: &str) -> Result<Output, SandboxError> {
        self.sandbox.run(command(script), &CancellationToken::new()).await
    }

    pub(super) async fn allows(&self, script: &str) -> String {
        let output = self.run(script).await.unwrap();
        assert!(output.end.is_success(), "{}: `{script}` gave {output:?}", self.name);
        output.text
    }

    pub(super) async fn refuses(&self, script: &str) -> String {
        let output = self.run(script).await.unwrap();
        let is_refused = matches!(output.end, End::Exited(1 | 2));
        assert!(is_refused, "{}: `{script}` gave {output:?}", self.name);
        output.text
    }
}
