//! Reads one file: what kind it is, whose it is and, for JSON, its figures.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pmuon::events::without_byte_order_mark;
use pmuon::rank::Rank;
use pmuon_profile::perfdata::read::{self, Reader, Step};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::flags::Kind;
use super::roll::MOST_RANKS;
use super::{counts, regions};

/// Enough to tell what a file is, and the whole of most.
const START: usize = 8 << 10;
/// Some 45 minutes of `stat -A -I 1000` on 512 CPUs. A file is held whole while it is read.
const MOST_BYTES: u64 = 4 << 30;

/// One process's result.
pub struct Part {
    pub path: PathBuf,
    /// The file's device and inode, and where in it this starts.
    pub source: (u64, u64, usize),
    pub modified: Option<SystemTime>,
    pub identity: Option<Rank>,
    pub pid: Option<u32>,
    pub content: Content,
}

pub enum Content {
    Counts(counts::Run),
    Regions(regions::Run),
    /// Its samples are read later, if it is wanted.
    Recording,
}

impl Part {
    pub fn kind(&self) -> Kind {
        match self.content {
            Content::Counts(_) => Kind::Counts,
            Content::Regions(_) => Kind::Regions,
            Content::Recording => Kind::Recordings,
        }
    }
}

/// Why a file gives nothing. It reads well after the file's name and a colon.
pub struct Fault {
    pub why: String,
    /// What it began as, if as a result.
    pub began_as: Option<Beginning>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Beginning {
    Json,
    Recording,
}

impl Fault {
    fn foreign(why: impl ToString) -> Self {
        Self { why: why.to_string(), began_as: None }
    }

    fn damaged(beginning: Beginning, why: impl ToString) -> Self {
        Self { why: why.to_string(), began_as: Some(beginning) }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::foreign(error)
    }
}

/// A file has several parts if ranks shared a stream, or runs were appended.
pub fn load(path: &Path) -> Result<Vec<Part>, Fault> {
    let mut file = match path == Path::new("-") {
        true => crate::recording::stdin()?,
        false => File::open(path)?,
    };
    let metadata = file.metadata()?;
    let modified = metadata.modified().ok();
    let part = |offset, identity, pid, content| Part {
        path: path.to_owned(),
        source: (metadata.dev(), metadata.ino(), offset),
        modified,
        identity,
        pid,
        content,
    };
    let mut bytes = Vec::with_capacity(START);
    if !metadata.is_dir() {
        file.by_ref().take(START as u64).read_to_end(&mut bytes)?;
    }
    if metadata.is_dir() || bytes.starts_with(b"PERFILE2") || bytes.starts_with(b"2ELIFREP") {
        if !metadata.is_dir() && !path.is_file() {
            return Err(Fault::foreign("a recording is read twice, and so must be named as a file"));
        }
        let identity = rank_of_recording(path).map_err(|why| Fault::damaged(Beginning::Recording, why))?;
        check_identity(identity.as_ref()).map_err(|why| Fault::damaged(Beginning::Recording, why))?;
        return Ok(vec![part(0, identity, None, Content::Recording)]);
    }
    match without_byte_order_mark(&bytes).trim_ascii_start() {
        [b'{', ..] => {}
        [] => return Err(Fault::foreign("it is empty")),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Err(Fault::foreign("it is UTF-16; save it as UTF-8")),
        start if start.starts_with(b"Counts for ") => {
            return Err(Fault::foreign("it is a table for people; count with `pmuon stat --json`"));
        }
        _ => {
            return Err(Fault::foreign(
                "it is neither a recording nor the JSON of `pmuon stat --json` or of regions",
            ));
        }
    }
    let too_large = || Fault::damaged(Beginning::Json, format!("it is larger than {} GiB", MOST_BYTES >> 30));
    if metadata.len() > MOST_BYTES {
        return Err(too_large());
    }
    if bytes.len() == START {
        bytes.try_reserve_exact(metadata.len() as usize).map_err(io::Error::from)?;
        file.take(MOST_BYTES).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > MOST_BYTES {
        return Err(too_large());
    }
    documents(without_byte_order_mark(&bytes), part)
}

/// The pipe form has its header among the records, before the first sample.
fn rank_of_recording(path: &Path) -> read::Result<Option<Rank>> {
    enum Stop {
        Found(Option<Rank>),
        Failed(read::Error),
    }
    impl From<read::Error> for Stop {
        fn from(error: read::Error) -> Self {
            Self::Failed(error)
        }
    }
    let reader = Reader::open(path)?;
    if !reader.header().events.is_empty() {
        return Ok(reader.header().rank());
    }
    let ending = reader.read(|header, step| match step {
        Step::Record { .. } => Err(Stop::Found(header.rank())),
        _ => Ok(()),
    });
    match ending {
        Ok(header) => Ok(header.rank()),
        Err(Stop::Found(rank)) => Ok(rank),
        Err(Stop::Failed(error)) => Err(error),
    }
}

/// What every kind of document may have.
#[derive(Deserialize)]
struct Head {
    schema: Option<u64>,
    kind: Option<String>,
    rank: Option<u32>,
    ranks: Option<u32>,
    host: Option<String>,
    job: Option<String>,
    pid: Option<u32>,
    counts: Option<IgnoredAny>,
}

/// A part whose file has not been read to the end.
enum Draft<'a> {
    Counts(Box<counts::Laps<'a>>),
    Regions(regions::Run),
}

fn documents(
    text: &[u8],
    part: impl Fn(usize, Option<Rank>, Option<u32>, Content) -> Part,
) -> Result<Vec<Part>, Fault> {
    let is_ours = text.windows(8).take(START).any(|word| word == b"\"schema\"");
    let damaged = |why: String| Fault { why, began_as: is_ours.then_some(Beginning::Json) };
    let mut stream = serde_json::Deserializer::from_slice(text).into_iter::<Head>();
    let (mut parts, mut latest) =
        (Vec::<(usize, Option<Rank>, Option<u32>, Draft<'_>)>::new(), HashMap::<Option<u32>, usize>::new());
    let mut start = 0;
    while let Some(head) = stream.next() {
        let head = head.map_err(|error| {
            damaged(match error.is_eof() {
                true => format!("it is cut off after {} bytes", text.len()),
                false => format!("its JSON is damaged: {error}"),
            })
        })?;
        let start = std::mem::replace(&mut start, stream.byte_offset());
        let document = text[start..stream.byte_offset()].trim_ascii_start();
        let invalid = |error: &dyn Display| {
            let line = 1 + text[..stream.byte_offset() - document.len()]
                .iter()
                .filter(|&&byte| byte == b'\n')
                .count();
            damaged(format!("the result that starts on line {line} is damaged: {error}"))
        };
        let Head { schema, kind, rank, ranks, host, job, pid, counts } = head;
        let identity = rank.map(|rank| Rank { rank, ranks, host: host.unwrap_or_default(), job });
        let draft = match (schema, kind.as_deref(), counts) {
            (Some(schema @ 2..), ..) => {
                return Err(damaged(format!("it has schema {schema}, from a later pmuon")));
            }
            (Some(1), Some("regions"), _) => {
                let run: regions::Run = serde_json::from_slice(document).map_err(|error| invalid(&error))?;
                run.check().map_err(damaged)?;
                Draft::Regions(run)
            }
            (Some(1), Some("merge"), _) => {
                return Err(Fault::foreign("it is merged already; name the ranks' own files"));
            }
            (Some(1), None, Some(_)) => {
                // One check of the whole is faster than one of each string.
                let document = str::from_utf8(document).map_err(|error| invalid(&error))?;
                let lap: counts::Lap<'_> = serde_json::from_str(document).map_err(|error| invalid(&error))?;
                lap.check().map_err(|why| invalid(&why))?;
                if let Some((_, earlier, _, Draft::Counts(laps))) =
                    latest.get(&rank).map(|&index| &mut parts[index])
                    && *earlier == identity
                    && laps.go_on_with(&lap)
                {
                    laps.add(lap);
                    continue;
                }
                Draft::Counts(counts::Laps::of(lap).into())
            }
            _ => return Err(Fault::foreign("its JSON is not that of `pmuon stat` or of regions")),
        };
        check_identity(identity.as_ref()).map_err(damaged)?;
        latest.insert(rank, parts.len());
        parts.push((start, identity, pid, draft));
    }
    let finish = |(start, identity, pid, draft)| match draft {
        Draft::Counts(laps) => part(start, identity, pid, Content::Counts(laps.finish())),
        Draft::Regions(run) => part(start, identity, pid, Content::Regions(run)),
    };
    Ok(parts.into_iter().map(finish).collect())
}

fn check_identity(identity: Option<&Rank>) -> Result<(), String> {
    match identity {
        Some(&Rank { rank, ranks: Some(ranks), .. }) if rank >= ranks => {
            Err(format!("it claims to be rank {rank} of {ranks}"))
        }
        Some(identity) if identity.ranks.unwrap_or(identity.rank.saturating_add(1)) > MOST_RANKS => {
            Err(format!("it goes past the limit of {MOST_RANKS} ranks"))
        }
        _ => Ok(()),
    }
}
