//! The catalogs that a user has added. Each model is a file of text tables.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, io};

use super::store::schema::{Flag, SectionKind};
use super::store::source::Section;
use super::store::{Book, Heading, Store, pack, source};
use crate::error::{Error, ErrorKind};
use crate::input::{is_blank, open_plain, read_text};

pub(crate) const EXTENSION: &str = "txt";
/// How far into a file its heading is looked for.
const HEADING_LINES: usize = 100;
const HEADING_BYTES: u64 = 1 << 20;
/// For a catalog and for a vendor's file. It is forty times the largest that Intel publishes.
pub(crate) const MAX_FILE_BYTES: u64 = 256 << 20;
/// Ten times as many kinds of PMU as any CPU has.
pub(crate) const MAX_TABLES: usize = 256;

/// Where added catalogs are kept: `$PMUON_CATALOGS`, or `pmuon/catalogs` in the user's data directory.
pub fn user_catalogs() -> Option<PathBuf> {
    let setting = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let data = || setting("XDG_DATA_HOME").or_else(|| Some(setting("HOME")?.join(".local/share")));
    setting("PMUON_CATALOGS").or_else(|| Some(data()?.join("pmuon/catalogs")))
}

/// The models in `dir`, newest first, so that the latest word on a CPU holds.
pub(crate) fn files(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = match fs::read_dir(dir) {
        Ok(entries) => entries,
        // Another user's home, as after `su`, holds nothing of this user's.
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied | io::ErrorKind::NotADirectory
            ) =>
        {
            return Ok(Vec::new());
        }
        Err(error) => return Err(damaged(dir, error)),
    };
    let mut paths: Vec<PathBuf> = entries.filter_map(|entry| Some(entry.ok()?.path())).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION) && is_catalog(path));
    paths.sort_by_cached_key(|path| {
        (std::cmp::Reverse(path.metadata().and_then(|file| file.modified()).ok()), path.clone())
    });
    Ok(paths)
}

/// Whether `path` is one of our files, whole or damaged. The user may keep others beside them.
pub(crate) fn is_catalog(path: &Path) -> bool {
    let is_ours = |line: String| {
        ["@format", "@model"].iter().any(|word| line.trim_start_matches(is_blank).starts_with(word))
    };
    // One that cannot be read is reported when it is loaded.
    path.is_file() && first_lines(path).map_or(true, |lines| lines.map_while(Result::ok).any(is_ours))
}

fn first_lines(path: &Path) -> io::Result<impl Iterator<Item = io::Result<String>>> {
    Ok(BufReader::new(open_plain(path)?.take(HEADING_BYTES)).lines().take(HEADING_LINES))
}

/// The models in `dir` whose headings are `wanted`, newest first. Of the others, only the headings are read.
pub(crate) fn find(
    dir: Option<&Path>,
    wanted: impl Fn(&Heading) -> bool,
) -> Result<Vec<(PathBuf, Book)>, Error> {
    let mut found = Vec::new();
    for path in dir.map_or(Ok(Vec::new()), files)? {
        if wanted(&heading(&path)?) {
            let text = read_text(&path, MAX_FILE_BYTES).map_err(|error| damaged(&path, error))?;
            let book = load(&path, text)?;
            found.push((path, book));
        }
    }
    Ok(found)
}

pub(crate) fn heading(path: &Path) -> Result<Heading, Error> {
    let mut start = String::new();
    for line in first_lines(path).map_err(|error| damaged(path, error))? {
        let line = line.map_err(|error| damaged(path, error))?;
        start.extend([&line, "\n"]);
        if line.starts_with("@model") {
            break;
        }
    }
    Ok(load(path, start)?.heading())
}

/// Tables last as long as the program, like the built-in ones. So each text is packed only once.
fn load(path: &Path, text: String) -> Result<Book, Error> {
    static LOADED: Mutex<Vec<(String, Store)>> = Mutex::new(Vec::new());
    let mut loaded = LOADED.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let store = match loaded.iter().find(|(known, _)| *known == text) {
        Some(&(_, store)) => store,
        None => {
            let packed = source::parse(text.trim_start_matches(is_blank))
                .and_then(|sections| check(&sections).and_then(|()| pack::pack(&sections)));
            let store = Store(packed.map_err(|problem| damaged(path, problem))?.leak());
            loaded.push((text, store));
            store
        }
    };
    store.books().next().ok_or_else(|| damaged(path, "it has no model"))
}

/// The built-in tables have a richer form, whose numbers and aliases the encoder trusts.
fn check(sections: &[Section]) -> Result<(), String> {
    if sections.len() > 1 + MAX_TABLES {
        return Err(format!("it has more than {MAX_TABLES} tables"));
    }
    for (position, section) in sections.iter().enumerate() {
        let refuse = |what: &str| Err(format!("`{}` {what}", section.name));
        if (section.kind == SectionKind::Model) != (position == 0) {
            return refuse("is out of place: a file has one model, and then its tables");
        }
        if section.name.is_empty() || section.name.contains(|c: char| !c.is_ascii_graphic()) {
            return refuse("is not a name");
        }
        let is_built_in_form = section.properties.contains("names=libpfm")
            || section.values("same").next().is_some()
            || section
                .entries
                .iter()
                .any(|entry| !entry.masks.is_empty() || entry.flags & Flag::Alias.bit() != 0);
        if is_built_in_form {
            return refuse("has what only built-in tables may have");
        }
        let mut scales = section.entries.iter().flat_map(|entry| source::values(&entry.properties, "scale"));
        if scales.any(|scale| source::parse_scale(scale).is_none()) {
            return refuse("has a scale that is not a positive number");
        }
    }
    Ok(())
}

fn damaged(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::BadCatalog, format!("cannot read the added catalog {}: {problem}", path.display()))
        .help("fix: add it again with `pmuon catalog add`, or delete it")
}
