//! Works out what stops us from reading a process.

use std::fs;

use rustix::process::{WaitOptions, waitpid};

use crate::procfs::{ProcDir, hex, status_words};

const CAP_SYS_PTRACE: u64 = 1 << 19;

/// Whether `probe` gives true. Under a seccomp filter, which may kill whoever makes a system call,
/// it runs in a child. It must not allocate or take locks.
pub(crate) fn filter_allows(probe: fn() -> bool) -> bool {
    // SAFETY: this request takes no pointer.
    if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } <= 0 {
        return probe();
    }
    // SAFETY: the child makes only system calls before `_exit`, which is safe after `fork`.
    let child = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::_exit(i32::from(!probe()));
        }
        child
    };
    let Some(child) = rustix::process::Pid::from_raw(child.max(0)) else { return false };
    let status = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
    matches!(status, Ok(Some((_, status))) if status.exit_status() == Some(0))
}

/// Names the obstacle between us and a process, and the way past it.
pub(crate) fn obstacle(dir: &ProcDir) -> String {
    let namespace = |path| rustix::fs::statat(dir, path, rustix::fs::AtFlags::empty());
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    Situation {
        ours: &fs::read_to_string("/proc/self/status").unwrap_or_default(),
        theirs: &dir.text("status").unwrap_or_default(),
        owner: namespace("mem").map_or(0, |stat| stat.st_uid),
        yama: scope.trim().parse().unwrap_or(0),
    }
    .obstacle()
}

struct Situation<'a> {
    /// The two `status` files.
    ours: &'a str,
    theirs: &'a str,
    /// Who owns the process's files in `/proc`: root, if it is not dumpable.
    owner: u32,
    yama: u8,
}

impl Situation<'_> {
    /// Follows the order of the kernel's own checks.
    fn obstacle(&self) -> String {
        let mask = |status, key| status_words(status, key).find_map(|word| hex(word.as_bytes()));
        let capabilities = mask(self.ours, "CapEff").unwrap_or(0);
        let our = |key| status_words(self.ours, key).next().unwrap_or("?");
        let foreign = |key| status_words(self.theirs, key).take(3).find(|&id| id != our(key));
        let remedy = if our("Uid") == "0" {
            "grant the CAP_SYS_PTRACE capability (in Docker, --cap-add SYS_PTRACE)"
        } else {
            "use sudo, or grant the CAP_SYS_PTRACE capability"
        };

        if self.yama >= 3 {
            return "Yama forbids it to everyone (kernel.yama.ptrace_scope is 3); change that \
                    setting and reboot"
                .into();
        }
        if capabilities & CAP_SYS_PTRACE == 0 {
            for (key, id) in [("Uid", "uid"), ("Gid", "gid")] {
                if let Some(theirs) = foreign(key) {
                    let ours = our(key);
                    return format!(
                        "it runs as {id} {theirs} and stackglass as {id} {ours}; run as its \
                         user, or {remedy}"
                    );
                }
            }
            if mask(self.theirs, "CapPrm").unwrap_or(0) & !capabilities != 0 {
                return format!("it holds capabilities that stackglass lacks; {remedy}");
            }
            if self.owner.to_string() != our("Uid") {
                return format!("it is marked as not dumpable; {remedy}");
            }
            match self.yama {
                0 => {}
                1 => {
                    return format!(
                        "Yama lets us read only our descendants (kernel.yama.ptrace_scope is 1); \
                         start the program with `stackglass run`, or {remedy}"
                    );
                }
                _ => return format!("kernel.yama.ptrace_scope is 2, so Yama forbids it; {remedy}"),
            }
        }
        let filter = if our("Seccomp") == "2" { "a seccomp filter, " } else { "" };
        format!(
            "{filter}a security module (AppArmor, SELinux) or a user namespace forbids it; run \
             stackglass outside that confinement"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(uid: u32, capabilities: u64, seccomp: u8) -> String {
        format!(
            "Uid:\t{uid}\t{uid}\t{uid}\t{uid}\nGid:\t5\t5\t5\t5\nCapPrm:\t{capabilities:016x}\n\
             CapEff:\t{capabilities:016x}\nSeccomp:\t{seccomp}\n"
        )
    }

    #[test]
    fn the_first_real_obstacle_is_named() {
        let (user, tracer) = (status(1000, 0, 0), status(0, CAP_SYS_PTRACE, 2));
        let cases = [
            (&user, status(33, 0, 0), 33, 1, "it runs as uid 33 and stackglass as uid 1000"),
            (&status(0, 1, 2), status(33, 0, 0), 33, 0, "--cap-add SYS_PTRACE"),
            (&user, status(1000, 1, 0), 1000, 0, "holds capabilities"),
            (&user, user.clone(), 0, 1, "not dumpable"),
            (&user, user.clone(), 1000, 1, "ptrace_scope is 1"),
            (&user, user.clone(), 1000, 2, "ptrace_scope is 2"),
            (&tracer, user.clone(), 1000, 3, "ptrace_scope is 3"),
            (&tracer, user.clone(), 1000, 1, "a seccomp filter"),
        ];
        for (ours, theirs, owner, yama, expected) in cases {
            let message = Situation { ours, theirs: &theirs, owner, yama }.obstacle();
            assert!(message.contains(expected), "{message:?} lacks {expected:?}");
        }
    }
}
