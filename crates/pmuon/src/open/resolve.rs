//! Resolves names on the running system.

use std::os::fd::{AsRawFd, OwnedFd};

use pmuon_events::{EventList, Machine, Origin, resolve};
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use crate::error::descriptor_limit;
use crate::sys::process::highest_are_free;
use crate::{Error, Result};

/// The most descriptors that looking up events and targets has open at once.
const LOOKUP_DESCRIPTORS: usize = 3;

pub(crate) fn resolve_here(list: &str, machine: &Machine) -> Result<EventList> {
    // Files that cannot be opened would pass for PMUs and events that do not exist.
    if !highest_are_free::<LOOKUP_DESCRIPTORS>()
        && matches!(
            [(); LOOKUP_DESCRIPTORS].map(|()| eventfd(0, EventfdFlags::CLOEXEC)),
            [.., Err(Errno::MFILE)]
        )
    {
        return Err(Error::NoDescriptors { limit: descriptor_limit() });
    }
    let resolved = resolve(list, machine)?;
    if resolved.events.iter().any(|event| event.origin == Origin::HiddenTracepoint { mounted: false }) {
        return Ok(with_tracepoints(machine, |machine| resolve(list, machine))?);
    }
    Ok(resolved)
}

/// Runs `work` on `machine`, the running system, with its tracepoints in reach if they can be.
///
/// Where tracefs is not mounted, root gets a mount of its own that is attached nowhere and ends with
/// this call, so the system stays as it was.
pub fn with_tracepoints<T>(machine: &Machine, work: impl FnOnce(&Machine) -> T) -> T {
    match (!machine.has_tracefs()).then(detached_tracefs) {
        Some(Ok(mount)) => {
            work(&machine.clone().with_tracefs(format!("/proc/self/fd/{}", mount.as_raw_fd())))
        }
        _ => work(machine),
    }
}

fn detached_tracefs() -> rustix::io::Result<OwnedFd> {
    let context = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&context)?;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY)
}
