//! Says why a function was not found, or which of its calls cannot have been counted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pmuon::events::nearest;

use super::file::{Contents, each_function};
use super::pattern::without_arguments;
use super::{NamedFunction, file_name, inlined, obstacle};
use crate::symbols::Image;
use crate::symbols::demangle::demangle;

const MOST_LISTED: usize = 6;
const KEEP_IT_WHOLE: &str = "mark it `__attribute__((noinline))`, or in Rust `#[inline(never)]`";

/// A file that was searched.
struct Searched<'a> {
    path: &'a Path,
    image: Image,
    contents: Contents,
}

impl NamedFunction {
    /// Why none of `files` has it, and what to do.
    pub fn explain_absence(&self, files: &BTreeSet<PathBuf>) -> String {
        Vec::from_iter([self.absence_from(files)].into_iter().chain(self.unsearched(files))).join("\n  ")
    }

    fn unsearched(&self, files: &BTreeSet<PathBuf>) -> Vec<String> {
        let wanted = files.iter().filter(|path| self.pattern.takes_file(path));
        let remark =
            |path: &PathBuf| Some(format!("{} was not searched, as {}", file_name(path), obstacle(path)?));
        wanted.filter_map(remark).collect()
    }

    fn absence_from(&self, files: &BTreeSet<PathBuf>) -> String {
        let (name, all) = (&self.pattern.name, self.open(files));
        let names =
            |files: &mut dyn Iterator<Item = &Searched<'_>>| list(files.map(|it| file_name(it.path).into()));
        let files = Vec::from_iter(all.iter().filter(|file| self.pattern.takes_file(file.path)));
        match &self.pattern.file {
            _ if all.is_empty() => {
                return format!(
                    "cannot look for `{name}`: the process has ended, or has no 64-bit program that can be read"
                );
            }
            Some(file) if files.is_empty() => {
                return format!("no file `{file}` was loaded\n  loaded: {}", names(&mut all.iter()));
            }
            _ => {}
        }
        if let Some(go) = files.iter().find(|file| file.contents.is_go) {
            return format!(
                "cannot count `{name}`: {} is a Go program, whose calls move between threads and stacks\n  \
                 fix: sample it with `pmuon record`, or mark the work with --control",
                file_name(go.path)
            );
        }
        let hosts = list(files.iter().flat_map(|file| self.hosts(file)));
        if !hosts.is_empty() {
            return format!(
                "`{name}` has no code of its own: the compiler inlined it into {hosts}\n  \
                 fix: count one of those, or {KEEP_IT_WHOLE}"
            );
        }
        let version = self.pattern.version.as_ref().map(|version| format!("@{version}")).unwrap_or_default();
        let mut text =
            format!("there is no function `{name}{version}` in {}", names(&mut files.iter().copied()));
        if let near @ [_, ..] = &self.near_names(&files)[..] {
            text += &format!("\n  did you mean: {}", near.join(", "));
        }
        let stripped = names(&mut files.iter().copied().filter(|file| !file.contents.has_all_symbols));
        if !stripped.is_empty() {
            text += &format!(
                "\n  stripped, so that only exported functions have names: {stripped}\n  \
                 fix: if it is there, use a build with symbols, install the debug file, or give its address as FILE:0x…"
            );
        }
        text + &format!("\n  fix: if it was inlined, {KEEP_IT_WHOLE}")
    }

    /// What of that name in `files` was left out of a count.
    pub fn caveats(&self, files: &BTreeSet<PathBuf>) -> Vec<String> {
        let (unsearched, mut files) = (self.unsearched(files), self.open(files));
        files.retain(|file| !file.contents.found.is_empty());
        let found = || files.iter().flat_map(|file| &file.contents.found);
        let best = found().map(|found| found.fit).min();
        let passed_over =
            list(found().filter(|found| Some(found.fit) != best).map(|found| found.name.clone()));
        let has_best = |file: &&Searched<'_>| file.contents.found.iter().any(|found| Some(found.fit) == best);
        let hosts = list(files.iter().filter(has_best).flat_map(|file| self.hosts(file)));
        let all = [
            (hosts, "the compiler inlined some calls, which are not counted, into"),
            (passed_over, "another function has exactly that name, so these are not counted:"),
        ];
        all.into_iter()
            .filter(|(names, _)| !names.is_empty())
            .map(|(names, lead)| format!("{lead} {names}"))
            .chain(unsearched)
            .collect()
    }

    fn open<'a>(&self, files: &'a BTreeSet<PathBuf>) -> Vec<Searched<'a>> {
        let open = |path: &'a PathBuf| {
            let image = Image::open(path).ok()?;
            Some(Searched {
                path,
                contents: Contents::read(&image, path, &self.pattern, &self.search)?,
                image,
            })
        };
        let mut files = Vec::from_iter(files.iter().filter_map(open));
        // Programs come before libraries.
        files.sort_by_key(|file| is_library(file.path));
        files
    }

    /// The other functions of `file` into which it was inlined.
    fn hosts(&self, file: &Searched<'_>) -> BTreeSet<String> {
        // What a system library has inlined is seldom the answer, and takes long to find.
        let is_system_library = |path: &Path| path.starts_with("/usr/lib/debug") && is_library(file.path);
        let in_debug_file = || {
            let (image, path) = self.search.debug_file(&file.image, file.path)?;
            (!is_system_library(&path)).then(|| inlined::hosts(&image, &self.pattern))?
        };
        let mut hosts = inlined::hosts(&file.image, &self.pattern).or_else(in_debug_file).unwrap_or_default();
        let mut names = BTreeSet::new();
        if !hosts.is_empty() {
            hosts.retain(|&host| !file.contents.found.iter().any(|found| found.address == host));
            each_function(&file.image, file.path, &self.search, |listing| {
                names.extend(
                    listing.address.filter(|address| hosts.remove(address)).map(|_| demangle(listing.name)),
                );
            });
        }
        names
    }

    fn near_names(&self, files: &[&Searched<'_>]) -> Vec<String> {
        let typed = without_arguments(self.pattern.name.split('(').next().unwrap_or_default());
        let mut known = BTreeSet::new();
        for file in files {
            each_function(&file.image, file.path, &self.search, |listing| {
                let name = without_arguments(&demangle(listing.name));
                // With the right name, it is the parameters or the version that were wrong.
                let whole = match listing.version {
                    _ if name != typed && !name.ends_with(&format!("::{typed}")) => name.clone(),
                    [] => crate::symbols::demangle::signature(listing.name),
                    version => format!("{name}@{}", version.escape_ascii()),
                };
                let last = name.rsplit("::").next().unwrap_or_default().to_owned();
                known.extend(listing.address.map(|_| (last, whole)));
            });
        }
        let near = nearest(typed.rsplit("::").next().unwrap_or_default(), known.iter().map(|(last, _)| last));
        let wholes = near.iter().flat_map(|near| known.iter().filter(move |(last, _)| last == near));
        wholes.take(MOST_LISTED).map(|(_, whole)| whole.clone()).collect()
    }
}

fn is_library(path: &Path) -> bool {
    file_name(path).contains(".so")
}

fn list(names: impl Iterator<Item = String>) -> String {
    let names = Vec::from_iter(names);
    match names.split_at_checked(MOST_LISTED) {
        Some((shown, more @ [_, ..])) => format!("{} and {} more", shown.join(", "), more.len()),
        _ => names.join(", "),
    }
}
