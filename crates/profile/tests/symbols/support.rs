//! Builds `fixture.c`, and asks about its marks.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use pmuon_profile::symbols::{Code, Image, NoSymbols, Origin, Symbolizer, Symbols};
use pmuon_testkit::report_skip;
use tempfile::TempDir;

const SOURCE: &str = include_str!("fixture.c");

pub const INLINED: &str = "<in an inlined function>";
pub const STATIC: &str = "<in a static function...";
pub const EXPORTED: &str = "<in an exported function";

/// A directory with the fixture's binary in it, named `program`.
pub struct Fixture {
    directory: TempDir,
    bytes: Vec<u8>,
}

impl Fixture {
    /// `compiler` is a command line. Where a tool is missing this says so, and gives nothing.
    pub fn build(compiler: &str) -> Option<Self> {
        let mut fixture = Self { directory: TempDir::new().unwrap(), bytes: Vec::new() };
        fs::write(fixture.path("fixture.c"), SOURCE).unwrap();
        if let Some(linker) = compiler.split(' ').find_map(|flag| flag.strip_prefix("-fuse-ld=")) {
            fixture.run(&format!("ld.{linker} --version"))?;
        }
        let (program, flags) = compiler.split_once(' ').unwrap_or((compiler, ""));
        fixture.run(&format!("{program} -O1 -g -Wl,--build-id {flags} fixture.c -o program"))?;
        fixture.bytes = fs::read(fixture.path("program")).unwrap();
        Some(fixture)
    }

    /// Runs command lines, separated by `;`, in the directory.
    pub fn run(&self, commands: &str) -> Option<()> {
        for command in commands.split(';') {
            let words = Vec::from_iter(command.split_whitespace());
            match Command::new(words[0]).args(&words[1..]).current_dir(&self.directory).output() {
                Err(why) if why.kind() == ErrorKind::NotFound => {
                    report_skip(&format!("it needs {}", words[0]));
                    return None;
                }
                output => assert!(output.as_ref().unwrap().status.success(), "{command}: {output:?}"),
            }
        }
        Some(())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn build_id(&self) -> Vec<u8> {
        Image::from(self.bytes.clone()).build_id().unwrap_or_default().into()
    }

    pub fn open(&self) -> Result<Symbols, NoSymbols> {
        open(&self.path("program"), &self.build_id())
    }

    pub fn offset(&self, mark: &str) -> u64 {
        self.bytes.windows(mark.len()).position(|bytes| bytes == mark.as_bytes()).expect(mark) as u64
    }

    pub fn name_at(&self, mark: &str) -> Option<String> {
        name(&self.open().unwrap(), self.offset(mark))
    }

    /// Checks the functions, files and lines at the marks.
    #[track_caller]
    pub fn assert_frames(&self, symbols: &mut Symbols) {
        for (mark, functions) in [(INLINED, &["inner", "unexported"][..]), (EXPORTED, &["exported"])] {
            let frames = symbols.frames(self.offset(mark));
            assert_eq!(symbols.frames_of_all(&[u64::MAX, self.offset(mark)]), [Vec::new(), frames.clone()]);
            let line =
                |function| SOURCE.lines().position(|line| line.ends_with(&format!("line: {function} */")));
            let expected =
                functions.iter().map(|&function| (function, line(function).map(|at| at as u32 + 1)));
            let found = frames.iter().map(|frame| (&*frame.function, frame.line));
            assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
            assert!(
                frames.iter().all(|frame| frame.file.as_ref().unwrap().ends_with("/fixture.c")),
                "{frames:?}"
            );
        }
    }
}

pub fn open(path: &Path, build_id: &[u8]) -> Result<Symbols, NoSymbols> {
    Symbolizer::new(Origin::default()).open(Code::File { path, build_id })
}

pub fn rooted_at(root: impl Into<PathBuf>) -> Symbolizer {
    Symbolizer::new(Origin { root: Some(root.into()), ..Origin::default() })
}

pub fn name(symbols: &Symbols, offset: u64) -> Option<String> {
    symbols.function(offset).map(|function| function.name())
}
