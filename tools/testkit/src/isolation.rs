//! Keeps a test apart from the others, or from root's privileges.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use std::{env, io};

use rustix::fs::{FlockOperation, flock};

use crate::is_root;
use crate::needs::test_name;

/// The user and group that root becomes.
pub const ORDINARY_USER: u32 = 65534;

/// Set in a test's own process, to the test's name.
const ISOLATED: &str = "PMUON_ISOLATED_TEST";

/// A command for the binary at the path `program`. If this process is root's, it runs as
/// [`ORDINARY_USER`] in the temporary directory, even from a directory that is closed to that user.
pub fn ordinary_user_command(program: impl AsRef<Path>) -> Command {
    let program = program.as_ref();
    if !is_root() {
        return Command::new(program);
    }
    let file = File::open(program).unwrap();
    let mut command = Command::new(format!("/proc/self/fd/{}", file.as_raw_fd()));
    command.arg0(program).uid(ORDINARY_USER).gid(ORDINARY_USER).current_dir(env::temp_dir());
    let keep_open = move || {
        let _ = &file;
        Ok(())
    };
    // SAFETY: the hook does nothing.
    unsafe { command.pre_exec(keep_open) };
    command
}

/// Runs `body` in a process with no other test, by running the calling test again there. Whatever
/// the test does before this call is done in both processes; the other one exits after `body`.
///
/// All of its code, data and stack is mapped in first, so that `body` takes no page fault by the way.
pub fn in_own_process(body: impl FnOnce()) {
    run_again(Command::new, body);
}

/// Like [`in_own_process`], but as an ordinary user even if this is root.
pub fn as_ordinary_user(body: impl FnOnce()) {
    run_again(ordinary_user_command, body);
}

fn run_again(command_for: impl FnOnce(PathBuf) -> Command, body: impl FnOnce()) {
    // No harness exits with this, so it shows that `body` was reached.
    const PASSED: i32 = 42;
    let test = test_name();
    if env::var(ISOLATED).is_ok_and(|isolated| isolated == test) {
        map_everything_in();
        body();
        std::process::exit(PASSED);
    }
    let mut command = command_for("/proc/self/exe".into());
    command.args([&test, "--exact", "--nocapture", "--include-ignored"]).env(ISOLATED, &test);
    let status = command.stdout(Stdio::null()).status().unwrap();
    assert_eq!(status.code(), Some(PASSED), "the test failed in its own process, as printed above");
}

/// Which first use of a function or variable faults would otherwise depend on where the linker put it.
fn map_everything_in() {
    for line in fs::read_to_string("/proc/self/maps").unwrap().lines() {
        let mut fields = line.split([' ', '-']).map(|field| usize::from_str_radix(field, 16));
        let [start, end] = [(); 2].map(|()| fields.next().unwrap().unwrap());
        let advice = if line.contains(" rw") { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
        // SAFETY: it changes no memory's content. Guard pages and the kernel's own pages refuse it.
        unsafe { libc::madvise(start as *mut _, end - start, advice) };
    }
    // The clock's pages are among those.
    std::hint::black_box(std::time::Instant::now());
}

/// Makes `perf_event_open` fail with `errno` in the calling thread and whatever it starts, as a
/// container's seccomp filter does. It is safe to call in `pre_exec`.
pub fn block_perf_events(errno: i32) -> io::Result<()> {
    block_system_call(libc::SYS_perf_event_open, errno)
}

/// The same for the system call with this `number`.
pub fn block_system_call(number: libc::c_long, errno: i32) -> io::Result<()> {
    let instruction = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, number as u32, 1),
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32, 0),
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: `program` points to a live filter of its length.
    match unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// From [`lock_breakpoints`].
#[derive(Debug)]
pub struct BreakpointLock(File);

/// Waits until no other test on this machine holds the lock. A breakpoint on a whole CPU or a cgroup
/// takes one of every thread's four slots, so a test needs this to set one, or to use all four.
pub fn lock_breakpoints() -> BreakpointLock {
    // Any user can open this directory, and nothing else locks it.
    let shared = File::open("/sys/bus/event_source/devices/breakpoint").unwrap();
    flock(&shared, FlockOperation::LockExclusive).unwrap();
    BreakpointLock(shared)
}

impl Drop for BreakpointLock {
    fn drop(&mut self) {
        // Closing would not be enough while a forked child has a copy.
        let _ = flock(&self.0, FlockOperation::Unlock);
    }
}

/// An empty cgroup below this process's own. Dropping it removes it, once its processes are gone.
#[derive(Debug)]
pub struct ScratchCgroup {
    name: String,
    path: PathBuf,
}

impl ScratchCgroup {
    /// Makes one. It takes [`Need::Cgroups`](crate::Need::Cgroups).
    pub fn create() -> Self {
        Self::try_new().expect("this user can make a cgroup")
    }

    pub(crate) fn try_new() -> Option<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
        let within = |marker| memberships.lines().find_map(|line| Some(line.split_once(marker)?.1));
        let (roots, own): (&[_], _) = match within(":perf_event:") {
            Some(own) => (&["/sys/fs/cgroup/perf_event"], own),
            None => (&["/sys/fs/cgroup/unified", "/sys/fs/cgroup"], within("0::")?),
        };
        let root = roots.iter().find(|root| Path::new(root).join("cgroup.procs").exists())?;
        let (own, number) = (own.trim_end_matches('/'), MADE.fetch_add(1, Relaxed));
        let name = format!("{own}/pmuon-test-{}-{number}", std::process::id());
        let path = PathBuf::from(format!("{root}{name}"));
        fs::create_dir(&path).ok().map(|()| Self { name, path })
    }

    /// Its name within the hierarchy, as `/proc/PID/cgroup` shows it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Moves the process `pid` into it.
    pub fn add(&self, pid: u32) {
        fs::write(self.path.join("cgroup.procs"), pid.to_string()).unwrap();
    }
}

impl Drop for ScratchCgroup {
    fn drop(&mut self) {
        // A process that has been waited for can take a moment more to leave.
        for _ in 0..200 {
            if fs::remove_dir(&self.path).is_ok() {
                return;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

/// Keeps CPU 1 offline until dropped.
#[derive(Debug)]
pub struct Offline;

impl Offline {
    /// Takes it offline, on the lab's hybrid machine alone.
    pub fn begin() -> Self {
        Self::set_online("0");
        Self
    }

    fn set_online(value: &str) {
        assert!(crate::Need::HybridLab.is_met(), "only the lab's CPUs may be switched");
        fs::write("/sys/devices/system/cpu/cpu1/online", value).unwrap();
    }
}

impl Drop for Offline {
    fn drop(&mut self) {
        Self::set_online("1");
    }
}
