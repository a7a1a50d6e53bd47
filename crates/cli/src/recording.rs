//! What `report` and `script` share: the recording to read, the samples to take, and where to write.

use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use clap::Args;
use pmuon::events::written_groups;
use pmuon::table::quoted;
use pmuon::{CpuSet, Interrupts, Target, Wake, Watch};
use pmuon_profile::perfdata::read::{self, Header, Reader};
use pmuon_profile::replay::{Filter, Options, Totals};

use crate::failure::{Failure, Result};
use crate::output::{Output, Stream};
use crate::target::{Ids, id_list};
use crate::text::{DOUBTFUL, Palette, printable};

const DEFAULT_NAME: &str = "perf.data";

#[derive(Args)]
pub struct RecordingFlags {
    /// Read FILE, or - for standard input [default: a pipe on standard input, else perf.data]
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Write to FILE in place of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Look for binaries and debug files under DIR in place of /
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
    /// Show inlined functions as if they were called
    #[arg(long, overrides_with = "no_inline")]
    inline: bool,
    /// Never show inlined functions, and so read no debug information for them
    #[arg(long)]
    no_inline: bool,
    /// Accepted as in perf. A recording is read whoever owns it
    #[arg(short, long, hide = true)]
    force: bool,
    /// Take only these events
    #[arg(short, long, value_name = "EVENT,...", help_heading = "Samples")]
    event: Vec<String>,
    /// Take only threads with these names
    #[arg(short, long, value_name = "NAME,...", value_delimiter = ',', help_heading = "Samples")]
    comms: Vec<String>,
    /// Take only these processes
    #[arg(long, value_name = "PID,...", value_parser = id_list, help_heading = "Samples")]
    pid: Vec<Ids>,
    /// Take only these threads
    #[arg(long, value_name = "TID,...", value_parser = id_list, help_heading = "Samples")]
    tid: Vec<Ids>,
    /// Take only these CPUs, such as 0,2-5
    #[arg(short = 'C', long, value_name = "LIST", help_heading = "Samples")]
    cpu: Option<CpuSet>,
}

/// An open recording, and how to speak of it.
pub struct Source {
    pub reader: Reader,
    pub place: Place,
}

pub struct Place(String);

impl Place {
    pub fn failure(&self, error: read::Error) -> Failure {
        Failure::Refused(format!("cannot read {}: {}", self.0, printable(&error.to_string())))
    }
}

impl RecordingFlags {
    /// `None` for standard input.
    fn path(&self) -> Option<&Path> {
        match self.input.as_deref() {
            None if stdin().is_ok_and(|input| is_pipe(&input)) => None,
            None => Some(Path::new(DEFAULT_NAME)),
            Some(path) => Some(path).filter(|path| *path != Path::new("-")),
        }
    }

    pub fn check_symfs(&self) -> Result<()> {
        if let Some(root) = self.symfs.as_ref().filter(|root| !root.is_dir()) {
            return Err(Failure::Usage(format!(
                "--symfs needs a directory, and `{}` is not one",
                root.display()
            )));
        }
        Ok(())
    }

    pub fn open(&self) -> Result<Source> {
        self.check_symfs()?;
        let Some(path) = self.path() else { return self.open_stdin() };
        self.open_path(path)
    }

    fn open_stdin(&self) -> Result<Source> {
        if io::stdin().is_terminal() {
            return Err(Failure::Usage("standard input is a terminal, and not a recording".into()));
        }
        let place = Place("standard input".into());
        let file = stdin().map_err(|error| place.failure(error.into()))?;
        self.refuse_to_overwrite(file.metadata())?;
        if is_pipe(&file) {
            outlast_ctrl_c()?;
        }
        match Reader::from_file(file) {
            Ok(reader) => Ok(Source { reader, place }),
            // Scripts and build servers leave an empty pipe there.
            Err(read::Error::Empty) if self.input.is_none() && Path::new(DEFAULT_NAME).exists() => {
                warn(&[format!("the pipe on standard input is empty, so this is from `{DEFAULT_NAME}`")]);
                self.open_path(Path::new(DEFAULT_NAME))
            }
            Err(error) => Err(place.failure(error)),
        }
    }

    fn open_path(&self, path: &Path) -> Result<Source> {
        let place = Place(format!("`{}`", printable(&path.to_string_lossy())));
        // perf's directories have a file for each CPU.
        let parts = path.read_dir().into_iter().flatten().flatten();
        let is_part = |name: &str| {
            name == "data" || name.strip_prefix("data.").is_some_and(|number| number.parse::<u32>().is_ok())
        };
        let parts = parts.filter(|entry| entry.file_name().to_str().is_some_and(is_part));
        for file in parts.map(|entry| entry.path()).chain([path.to_owned()]) {
            self.refuse_to_overwrite(file.metadata())?;
        }
        pmuon::raise_descriptor_limit();
        match Reader::open(path) {
            Ok(reader) => Ok(Source { reader, place }),
            Err(read::Error::Io(error))
                if self.input.is_none() && error.kind() == io::ErrorKind::NotFound =>
            {
                let fix = match Path::new("perf.0.data").exists() {
                    true => "combine the ranks with `pmuon merge perf.*.data`, or name one with -i",
                    false => "make one with `pmuon record COMMAND`, or name a recording with -i",
                };
                Err(Failure::Refused(format!("there is no `{DEFAULT_NAME}` here\n  fix: {fix}")))
            }
            Err(error) => Err(place.failure(error)),
        }
    }

    fn refuse_to_overwrite(&self, input: io::Result<Metadata>) -> Result<()> {
        let identity = |file: io::Result<Metadata>| {
            file.ok().filter(Metadata::is_file).map(|file| (file.dev(), file.ino()))
        };
        let input = identity(input);
        match self.output.as_deref().filter(|output| input.is_some() && identity(output.metadata()) == input)
        {
            Some(output) => {
                Err(Failure::Usage(format!("-o would overwrite the recording, `{}`", output.display())))
            }
            None => Ok(()),
        }
    }

    pub fn open_output(&self) -> Result<Output> {
        Output::open_whole(self.output.as_deref(), Stream::Out)
    }

    /// Lines from a pipe cannot be made again, so they go into the file as they come.
    pub fn open_output_for_lines(&self) -> Result<Output> {
        let input = self.path().map_or_else(|| stdin()?.metadata(), Path::metadata);
        match input.is_ok_and(|input| !input.is_file() && !input.is_dir()) {
            true => Output::open(self.output.as_deref(), false, Stream::Out),
            false => self.open_output(),
        }
    }

    /// Whether a flag was given that makes sense only for samples.
    pub fn needs_samples(&self) -> bool {
        self.symfs.is_some() || self.inlines().is_some() || !self.comms.is_empty()
    }

    /// Whether inlined functions were asked for or against.
    pub fn inlines(&self) -> Option<bool> {
        (self.inline || self.no_inline).then_some(self.inline)
    }

    /// A recording may call an event what no list could, so what is not a list is one name.
    fn events(&self) -> impl Iterator<Item = &str> {
        let lists = self.event.iter().map(|list| written_groups(list).unwrap_or(vec![(list, 1)]));
        lists.flatten().map(|(name, _)| name)
    }

    pub fn options(&self) -> Options {
        let filter = Filter {
            events: self.events().map(String::from).collect(),
            names: self.comms.clone(),
            pids: Ids::joined(&self.pid),
            tids: Ids::joined(&self.tid),
            cpus: self.cpu.clone(),
        };
        Options { filter, root: self.symfs.clone(), ..Options::default() }
    }

    /// Refuses a filter that the recording cannot satisfy. The pipe form has no events at first.
    pub fn check(&self, header: &Header) -> Result<()> {
        if header.events.is_empty() {
            return Ok(());
        }
        if self.cpu.is_some() {
            require_cpus(header)?;
        }
        let names = Vec::from_iter((0..header.events.len()).map(|event| header.event_name(event)));
        let Some(absent) = self.events().find(|wanted| !names.iter().any(|name| Filter::picks(wanted, name)))
        else {
            return Ok(());
        };
        let names = quoted(names.iter().map(String::as_str));
        Err(Failure::Refused(format!(
            "the recording has no event `{absent}`\n  it has: {}",
            printable(&names)
        )))
    }
}

pub fn require_cpus(header: &Header) -> Result<()> {
    let has_cpu = |event: &read::Event| event.format.attributes().fields.contains(pmuon::record::Fields::CPU);
    if header.events.is_empty() || header.events.iter().any(has_cpu) {
        return Ok(());
    }
    Err(Failure::Refused(
        "the recording does not say which CPU each sample is from\n  fix: use `pmuon record`, or `perf record --sample-cpu`".into(),
    ))
}

pub fn note_on_no_samples(totals: &Totals) -> Option<String> {
    let is_filtered = totals.samples > totals.of_unknown_events;
    let note = if is_filtered { "no sample matches the filters" } else { "the recording has no samples" };
    (totals.visited == 0).then(|| note.into())
}

fn is_pipe(file: &File) -> bool {
    file.metadata().is_ok_and(|file| file.file_type().is_fifo())
}

/// Ctrl-C is how `record -o - | report` ends, and it reaches both. Only a second one ends the reader.
fn outlast_ctrl_c() -> Result<()> {
    let interrupts = Interrupts::catch()?;
    let watch = move || {
        let next = || Watch::new(&Target::AllCpus).wait(None, Some(&interrupts));
        let mut wake = next();
        if matches!(wake, Ok(Wake::Interrupted { from_terminal: true, .. })) {
            warn(&["reading the pipe to its end; another Ctrl-C gives up".into()]);
            wake = next();
        }
        if let Ok(Wake::Interrupted { signal, .. }) = wake {
            std::process::exit(128 + signal);
        }
    };
    let started = std::thread::Builder::new().spawn(watch);
    started.map(drop).map_err(|error| Failure::Refused(format!("cannot start a thread: {error}")))
}

pub fn stdin() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// Writes notes to standard error.
pub fn warn(notes: &[String]) {
    let mut stderr = io::stderr();
    let label = Palette::of(&stderr).paint(DOUBTFUL, "note:").to_string();
    let text: String = notes.iter().map(|note| format!("{label} {}\n", printable(note))).collect();
    let _ = stderr.write_all(text.as_bytes());
}
