//! Reads every file, and tells results from damaged results and from other things.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::files::{self, quoted, shape};
use super::flags::{Flags, Kind};
use super::in_order;
use super::load::{Beginning, Content, Part, load};
use crate::failure::{Failure, Result};
use crate::text::printable;

pub struct Intake {
    pub kind: Kind,
    /// At least one.
    pub parts: Vec<Part>,
    pub damaged: Vec<(PathBuf, String)>,
}

pub fn read(flags: &Flags) -> Result<Intake> {
    let files = files::gather(&flags.files)?;
    let (mut parts, mut faults, mut keys) = (Vec::new(), Vec::new(), Arc::default());
    in_order::map(
        &files,
        64,
        |file| load(&file.path),
        |file, loaded| match loaded {
            Ok(found) => parts.extend(found.into_iter().map(|mut part| {
                if let Content::Counts(run) = &mut part.content {
                    run.share_keys(&mut keys);
                }
                part
            })),
            Err(fault) => faults.push((file.path.clone(), file.is_incidental, fault)),
        },
    );
    let named = faults.iter().filter(|(_, is_incidental, fault)| !is_incidental || fault.began_as.is_some());
    refuse_to_overwrite(flags, parts.iter().map(|part| &part.path).chain(named.map(|(path, ..)| path)))?;

    let is_wanted = |part: &Part| flags.kind.is_none_or(|kind| kind == part.kind());
    let (parts, others): (Vec<_>, Vec<_>) = parts.into_iter().partition(is_wanted);
    let Some(first) = parts.first() else {
        let fault =
            faults.iter().max_by_key(|(_, is_incidental, fault)| (!is_incidental, fault.began_as.is_some()));
        let what = flags.kind.map_or("results", Kind::name);
        let example =
            fault.map(|(path, _, fault)| format!("\n  {}: {}", quoted(path), printable(&fault.why)));
        return Err(Failure::Refused(format!("found no {what} to merge{}", example.unwrap_or_default())));
    };
    let kind = first.kind();
    if let Some(other) = parts.iter().find(|part| part.kind() != kind) {
        return Err(Failure::Usage(format!(
            "{} is among {}, and {} among {}\n  fix: choose one with --kind",
            quoted(&first.path),
            kind.name(),
            quoted(&other.path),
            other.kind().name()
        )));
    }

    let shapes = |parts: &[Part]| HashSet::<_>::from_iter(parts.iter().map(|part| shape(&part.path)));
    let (own_shapes, other_shapes) = (shapes(&parts), shapes(&others));
    let beginning = if kind == Kind::Recordings { Beginning::Recording } else { Beginning::Json };
    faults.retain(|(path, is_incidental, fault)| {
        let began_well = fault.began_as == Some(beginning) && !other_shapes.contains(&shape(path));
        !is_incidental || began_well || own_shapes.contains(&shape(path))
    });
    Ok(Intake {
        kind,
        parts,
        damaged: faults.into_iter().map(|(path, _, fault)| (path, fault.why)).collect(),
    })
}

fn refuse_to_overwrite<'a>(flags: &Flags, mut inputs: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    let identity =
        |path: &Path| path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
    let Some(output) = flags.report.recording.output.as_deref().and_then(identity) else { return Ok(()) };
    match inputs.find(|input| identity(input) == Some(output)) {
        Some(input) => Err(Failure::Usage(format!("-o would overwrite the input, {}", quoted(input)))),
        None => Ok(()),
    }
}
