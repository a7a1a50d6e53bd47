//! Finds tracepoints in tracefs.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use glob::Pattern;

use super::{ANY_CASE, Machine, list_dir, read_file};

/// A readable `events` directory.
pub(crate) struct Tracefs(pub PathBuf);

pub(crate) struct Tracepoint {
    pub subsystem: String,
    pub name: String,
    pub id: u64,
}

/// Why tracepoints cannot be looked up.
pub(crate) struct Unreachable {
    pub mounted: bool,
}

impl Machine {
    /// The subsystems that have tracepoints, in order. Empty if tracefs is out of reach.
    pub fn tracepoint_subsystems(&self) -> Vec<String> {
        let entries = Tracefs::find(self).ok().and_then(|tracefs| tracefs.0.read_dir().ok());
        let dirs = entries
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let mut names: Vec<String> = dirs.filter_map(|dir| dir.file_name().into_string().ok()).collect();
        names.sort_unstable();
        names
    }

    /// The name and id of each tracepoint of `subsystem` that this user may look up.
    pub fn tracepoints_of(&self, subsystem: &str) -> Vec<(String, u64)> {
        let Ok(tracefs) = Tracefs::find(self) else { return Vec::new() };
        let names = tracefs.list(subsystem).unwrap_or_default();
        let found = names.iter().filter_map(|name| tracefs.tracepoint(subsystem, name).ok()?);
        found.map(|tracepoint| (tracepoint.name, tracepoint.id)).collect()
    }
}

impl Tracefs {
    pub fn find(machine: &Machine) -> Result<Self, Unreachable> {
        let usual = || machine.tracefs.clone().unwrap_or_else(|| machine.root.join("sys/kernel/tracing"));
        let elsewhere = || match machine.tracefs {
            Some(_) => None,
            None => machine
                .mount_point("tracefs", "")
                .or_else(|| Some(machine.mount_point("debugfs", "")?.join("tracing"))),
        };
        let mut mounted = false;
        for dir in [usual()].into_iter().chain(std::iter::once_with(elsewhere).flatten()) {
            let events = dir.join("events");
            match events.read_dir() {
                Ok(_) => return Ok(Self(events)),
                Err(error) => mounted |= error.kind() == ErrorKind::PermissionDenied,
            }
        }
        Err(Unreachable { mounted })
    }

    /// The tracepoints that two globs match, in any letter case.
    pub fn matching(&self, subsystem: &Pattern, name: &Pattern) -> Result<Vec<Tracepoint>, Unreachable> {
        // Listing a large subsystem takes milliseconds, so a plain name is tried as it stands.
        if let Some(found) =
            self.tracepoint(&subsystem.as_str().to_ascii_lowercase(), &name.as_str().to_ascii_lowercase())?
        {
            return Ok(vec![found]);
        }
        let mut found = Vec::new();
        for subsystem in self.list("")?.iter().filter(|entry| subsystem.matches_with(entry, ANY_CASE)) {
            for name in self.list(subsystem)?.iter().filter(|entry| name.matches_with(entry, ANY_CASE)) {
                found.extend(self.tracepoint(subsystem, name)?);
            }
        }
        Ok(found)
    }

    /// Every `subsystem:name`.
    pub fn names(&self) -> Vec<String> {
        let list = |dir: &str| self.list(dir).unwrap_or_default().into_iter();
        let within = |subsystem: String| {
            let names = list(&subsystem).filter(|name| name != "enable" && name != "filter");
            names.map(move |name| format!("{subsystem}:{name}"))
        };
        list("").flat_map(within).collect()
    }

    /// Every `subsystem:name` that this user may look up, with its id.
    pub fn ids(&self) -> Vec<(String, u64)> {
        let id = |name: &str| {
            name.split_once(':').and_then(|(subsystem, name)| self.tracepoint(subsystem, name).ok()?)
        };
        self.names()
            .into_iter()
            .filter_map(|name| Some((id(&name)?.id, name)))
            .map(|(id, name)| (name, id))
            .collect()
    }

    fn list(&self, subsystem: &str) -> Result<Vec<String>, Unreachable> {
        Ok(unless_closed(list_dir(&self.0.join(subsystem)))?.unwrap_or_default())
    }

    fn tracepoint(&self, subsystem: &str, name: &str) -> Result<Option<Tracepoint>, Unreachable> {
        let id = unless_closed(read_file(&self.0.join(subsystem).join(name).join("id")))?;
        let id = id.and_then(|id| id.trim().parse().ok());
        Ok(id.map(|id| Tracepoint { subsystem: subsystem.to_owned(), name: name.to_owned(), id }))
    }
}

/// What is closed to this user may well exist, and so must not pass for missing.
fn unless_closed<T>(read: io::Result<T>) -> Result<Option<T>, Unreachable> {
    match read {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(Unreachable { mounted: true }),
        read => Ok(read.ok()),
    }
}
