//! Programs that cost a process its counters when it runs them.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use std::process::{Command, Stdio};

use pmuon::{Builder, Cause, Counters, Status, Target};
use pmuon_testkit::{ORDINARY_USER, Running, Script, as_ordinary_user, is_root, require, skip};
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::support::{Sysctl, assert_says, count_command, holds_after_fork, missing, spawn_paused, value_of};

fn builder() -> Builder {
    Counters::builder("task-clock,page-faults")
}

/// Runs `check` on a copy of the script program that has this owner and mode.
fn with_copy(owner: Option<u32>, mode: u32, check: fn(&Path)) {
    let dir = tempfile::tempdir().unwrap();
    if statvfs(dir.path()).unwrap().f_flag.contains(StatVfsMountFlags::NOSUID) && owner.is_some() {
        skip!("the temporary directory is mounted nosuid");
    }
    let program = dir.path().join("privileged");
    assert!(Command::new("cp").arg(&Script::new("").argv()[0]).arg(&program).status().unwrap().success());
    chown(&program, owner, None).unwrap();
    fs::set_permissions(&program, Permissions::from_mode(mode)).unwrap();
    check(&program);
}

#[track_caller]
fn assert_removed(counters: &mut Counters) {
    for row in counters.read().unwrap().rows() {
        assert_eq!(missing(row, Status::Denied), Cause::PrivilegedCommand);
    }
    assert_says(counters.last_read().require_all().unwrap_err(), &["set-user-ID", "fix: run as the user"]);
}

fn check_first_exec(program: &Path) {
    let mut command = Command::new(program);
    command.args(["touch", "10", "wait"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let (mut counters, mut workload) = builder().spawn(command).unwrap();
    let running = Running::through_pipes_of(workload.child_mut());
    assert_removed(&mut counters);
    drop(running);
    assert!(workload.wait().unwrap().status.success());
    assert_removed(&mut counters);
}

fn check_every_exec(program: &Path) {
    check_first_exec(program);
    // The children's records fill the ring several times.
    let script = Script::new(format!("repeat 300 ( fork ( ) ) wait exec {} wait", program.display()));
    let (of_command, mut workload, mut running) = spawn_paused(&builder(), &script);
    let attach = |target| builder().open(target).unwrap();
    let mut all = [of_command, attach(Target::Process(running.pid())), attach(Target::Thread(running.pid()))];
    all.iter_mut().for_each(|counters| counters.read().unwrap().require_all().unwrap());
    running.advance();
    all.iter_mut().for_each(assert_removed);
    drop(running);
    assert!(workload.wait().unwrap().status.success());
    all.iter_mut().for_each(assert_removed);
}

#[test]
fn a_set_user_id_program_is_denied() {
    require!(Root, Counting);
    if rustix::thread::no_new_privs().unwrap() {
        skip!("this process may not gain privileges");
    }
    with_copy(Some(ORDINARY_USER), 0o4755, check_every_exec);
}

#[test]
fn an_unreadable_program_is_denied() {
    require!(Paranoid2);
    as_ordinary_user(|| with_copy(None, 0o111, check_every_exec));
}

#[test]
fn a_descendant_that_hides_most_of_the_work_is_noticed() {
    require!(Paranoid2);
    if pmuon_testkit::lab().is_some() {
        skip!("under emulation, starting a program outweighs the work");
    }
    as_ordinary_user(|| {
        with_copy(None, 0o111, |program| {
            let count = |program: &str| {
                let mut shell = Command::new("sh");
                shell.args([
                    "-c",
                    "\"$0\" -c 'i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done'; true",
                    program,
                ]);
                count_command(&builder(), shell)
            };
            fs::remove_file(program).unwrap();
            assert!(
                Command::new("install")
                    .args(["-m", "111", "/bin/sh"])
                    .arg(program)
                    .status()
                    .unwrap()
                    .success()
            );
            count("/bin/sh").require_all().unwrap();
            for row in count(program.to_str().unwrap()).rows() {
                assert_eq!(missing(row, Status::Denied), Cause::PrivilegedCommand);
            }
        });
    });
}

#[test]
fn an_ordinary_exec_is_counted_through() {
    require!(Counting);
    let script = Script::new(format!("touch 300 exec {} touch 400", Script::new("").argv()[0]));
    assert!(value_of(&count_command(&builder(), script.command()), "page-faults") >= 700);
}

#[test]
fn a_forked_child_reads_without_the_rings() {
    require!(Counting);
    pmuon_testkit::in_own_process(|| {
        let running = Script::new("wait").start();
        let mut counters = builder().open(Target::Process(running.pid())).unwrap();
        assert!(holds_after_fork(|| counters.read().is_ok()));
    });
}

#[test]
fn lab_without_locked_memory_counting_goes_on_and_the_first_exec_is_watched() {
    require!(Lab);
    let _setting = is_root().then(|| Sysctl::set("perf_event_mlock_kb", 0));
    if fs::read_to_string("/proc/sys/kernel/perf_event_mlock_kb").unwrap().trim() != "0" {
        skip!("it needs root");
    }
    as_ordinary_user(|| {
        setrlimit(Resource::Memlock, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
        let counts = count_command(&Counters::builder("page-faults,cs"), Script::new("touch 300").command());
        assert!(value_of(&counts, "page-faults") >= 300);
        missing(counts.row("cs").unwrap(), Status::Denied);
        let running = Script::new("wait").start();
        builder().open(Target::Process(running.pid())).unwrap().read().unwrap().require_all().unwrap();
        with_copy(None, 0o111, check_first_exec);
    });
}
