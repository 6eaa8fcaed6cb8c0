//! Puts resource limits on commands, and not on the keeper that has to outlast them.

use std::{os::unix::process::CommandExt, process};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::ResourceLimits;

#[derive(Clone, Default)]
pub(crate) struct Limits(Vec<(Resource, Rlimit)>);

impl Limits {
    pub(crate) fn new(asked: ResourceLimits) -> Limits {
        // A limit on address space would stop Node and Java, which reserve far more than they use.
        let memory = asked.memory_mib.filter(|_| cfg!(target_os = "linux"));
        let memory = memory.map(|mib| limit(Resource::Data, mib.saturating_mul(1 << 20), 0));
        // The extra second lets SIGXCPU, which names the cause, arrive before SIGKILL.
        let cpu = asked.cpu_seconds.map(|seconds| limit(Resource::Cpu, seconds, 1));
        // The kernel counts all of the user's threads, and not only the job's.
        #[cfg(target_os = "linux")]
        let processes = asked.processes.map(|n| n.saturating_add(crate::procfs::user_threads()));
        #[cfg(not(target_os = "linux"))]
        let processes = asked.processes;
        let processes = processes.map(|count| limit(Resource::Nproc, count, 0));
        Limits([memory, cpu, processes].into_iter().flatten().collect())
    }

    pub(crate) fn impose(&self, command: &mut process::Command) {
        for &(resource, limit) in &self.0 {
            // SAFETY: the closure makes one async-signal-safe system call, and does not allocate.
            #[allow(unsafe_code)]
            unsafe {
                command.pre_exec(move || Ok(setrlimit(resource, limit)?));
            }
        }
    }
}

fn limit(resource: Resource, value: u64, spare: u64) -> (Resource, Rlimit) {
    let ceiling = getrlimit(resource).maximum;
    let capped = |value: u64| Some(ceiling.map_or(value, |ceiling| ceiling.min(value)));
    (resource, Rlimit { current: capped(value), maximum: capped(value.saturating_add(spare)) })
}
