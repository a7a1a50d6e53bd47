//! Which rank of a parallel job this process is, and a file name of its own.
//!
//! ```
//! let path = pmuon::rank::output_path("counts.json".as_ref())?; // counts.3.json in rank 3
//! # Ok::<(), std::io::Error>(())
//! ```

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

/// Each launcher's variables for the rank and for the number of ranks. Launchers nest, as `mpirun`
/// does in Slurm, and a process has the variables of all: the usual inner ones come first.
const LAUNCHERS: &str = "\
    PMUON_RANK PMUON_RANKS,\
    RANK WORLD_SIZE,\
    OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE,\
    MV2_COMM_WORLD_RANK MV2_COMM_WORLD_SIZE,\
    PMI_RANK PMI_SIZE,\
    PMI_ID PMI_SIZE,\
    PALS_RANKID PMI_SIZE,\
    ALPS_APP_PE PMI_SIZE,\
    JSM_NAMESPACE_RANK JSM_NAMESPACE_SIZE,\
    FLUX_TASK_RANK FLUX_JOB_SIZE,\
    PMIX_RANK PMUON_RANKS,\
    SLURM_PROCID SLURM_STEP_NUM_TASKS";

/// Variables that are the same in all ranks of one launch, and differ in the next.
const JOBS: &str = "PMUON_JOB PMIX_NAMESPACE PALS_APID ALPS_APP_ID FLUX_JOB_ID";

/// One process of a job that `mpirun`, `srun` or a like launcher started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rank {
    /// From 0.
    pub rank: u32,
    /// How many ranks the job has, if the launcher says.
    pub ranks: Option<u32>,
    /// The machine's name.
    pub host: String,
    /// What tells this launch from others, if the launcher says.
    pub job: Option<String>,
}

impl Rank {
    /// This process's rank, by the environment. `None` if no launcher started it.
    pub fn current() -> Option<Self> {
        Self::from_variables(variable, hydra_launch).ok().flatten()
    }

    fn from_variables(
        get: impl Fn(&str) -> Option<String>,
        hydra_launch: fn() -> Option<String>,
    ) -> io::Result<Option<Self>> {
        let is_from_srun = || get("PMIX_NAMESPACE").is_some_and(|name| name.starts_with("slurm."));
        let applies = |name: &str| match name {
            // Other programs use so plain a name too.
            "RANK" => get("TORCHELASTIC_RUN_ID").is_some(),
            // Slurm's own variables have the number of ranks as well.
            "PMIX_RANK" => !is_from_srun() || get("SLURM_STEP_NUM_TASKS").is_none(),
            // A batch script has SLURM_PROCID too, and is no rank.
            "SLURM_PROCID" => get("SLURM_STEP_NUM_TASKS").is_some() || !is_batch_script(&get),
            _ => true,
        };
        let mut launchers = LAUNCHERS.split(',').filter_map(|pair| pair.split_once(' '));
        let found =
            launchers.find_map(|(rank, ranks)| Some((rank, get(rank).filter(|_| applies(rank))?, ranks)));
        let Some((name, text, ranks)) = found else { return Ok(None) };
        let rank = text.parse().map_err(|_| {
            let why = format!("{name} is {text:?}, and a rank is a whole number from 0");
            io::Error::new(io::ErrorKind::InvalidInput, why)
        })?;
        let ranks = get(ranks).or_else(|| get("SLURM_NTASKS").filter(|_| name == "SLURM_PROCID"));
        // Below another launcher, only the ranks on some hosts are in a step.
        let step = || match get("SLURM_STEP_ID").filter(|_| name == "SLURM_PROCID") {
            Some(step) => Some(format!("{}.{step}", get("SLURM_JOB_ID")?)),
            None => get("SLURM_JOB_ID"),
        };
        let of_any = || JOBS.split(' ').find_map(&get).or_else(step);
        Ok(Some(Self {
            rank,
            ranks: ranks.and_then(|text| text.parse().ok()).filter(|&ranks| ranks > rank),
            host: host(),
            // Ranks that the user numbers may be jobs of their own, as in a job array.
            job: match name {
                "PMUON_RANK" => get("PMUON_JOB"),
                "MV2_COMM_WORLD_RANK" | "PMI_RANK" | "PMI_ID" => {
                    let own = || get("I_MPI_HYDRA_UUID").or_else(|| get("MPIRUN_ID")).or_else(hydra_launch);
                    get("PMUON_JOB").or_else(own).or_else(|| get("PMI_JOBID")).or_else(of_any)
                }
                _ => of_any(),
            },
        }))
    }
}

/// Such as `rank 3 of 64 on node7`.
impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}", self.rank)?;
        self.ranks.map_or(Ok(()), |ranks| write!(f, " of {ranks}"))?;
        write!(f, " on {}", self.host.escape_debug())
    }
}

/// The file that `pattern` names in this process.
///
/// `%r` is the rank, or 0 with no launcher; `%h` is the host, `%p` the process id and `%%` a `%`.
/// Folders whose names have these are made.
///
/// In a job of several ranks, a pattern with neither `%r` nor both `%h` and `%p` gets the rank
/// before its extension, so that no two ranks share a file. `-`, devices and pipes stay as they are.
pub fn output_path(pattern: &Path) -> io::Result<PathBuf> {
    let rank = Rank::from_variables(variable, || None)?;
    let expand = |pattern: &Path| expand(pattern, rank.as_ref(), std::process::id());
    if let Some(parent) = pattern.parent()
        && let (folder, uses) = expand(parent)
        && uses != Uses::default()
    {
        fs::create_dir_all(folder)?;
    }
    let (path, uses) = expand(pattern);
    let is_own = uses.rank || uses.host && uses.pid;
    Ok(match rank.as_ref().filter(|rank| rank.ranks != Some(1) && !is_own && !is_stream(&path)) {
        // What follows a dot in a host's name is no extension.
        Some(_) => expand(&with_rank(pattern)).0,
        None => path,
    })
}

#[derive(Default, PartialEq)]
struct Uses {
    rank: bool,
    host: bool,
    pid: bool,
}

fn expand(pattern: &Path, rank: Option<&Rank>, pid: u32) -> (PathBuf, Uses) {
    let (mut path, mut uses) = (Vec::new(), Uses::default());
    let mut rest = pattern.as_os_str().as_bytes();
    while let [first, after @ ..] = rest {
        let text = match (first, after.first()) {
            (b'%', Some(b'%')) => "%".to_owned(),
            (b'%', Some(b'r')) => {
                uses.rank = true;
                rank.map_or(0, |rank| rank.rank).to_string()
            }
            (b'%', Some(b'h')) => {
                uses.host = true;
                rank.map_or_else(host, |rank| rank.host.clone()).replace('/', "_")
            }
            (b'%', Some(b'p')) => {
                uses.pid = true;
                pid.to_string()
            }
            _ => {
                path.push(*first);
                rest = after;
                continue;
            }
        };
        path.extend(text.bytes());
        rest = &after[1..];
    }
    (OsString::from_vec(path).into(), uses)
}

/// The pattern that [`output_path`] uses in place of one that ranks would share: `perf.%r.data` for `perf.data`.
///
/// The extension stays last, so that `perf.*.data` matches no `.old` file.
pub fn with_rank(pattern: &Path) -> PathBuf {
    let extension = pattern.extension().map(|extension| [OsStr::new("%r"), extension].join(OsStr::new(".")));
    pattern.with_extension(extension.as_deref().unwrap_or(OsStr::new("%r")))
}

pub(crate) fn is_stream(path: &Path) -> bool {
    // These may stand for a regular file, which the process then has open already.
    let is_descriptor = "- /dev/stdout /dev/stderr".split(' ').any(|name| path == Path::new(name))
        || path.starts_with("/dev/fd")
        || path.starts_with("/proc");
    is_descriptor
        || path.as_os_str().as_bytes().ends_with(b"/")
        || path.metadata().is_ok_and(|found| !found.is_file())
}

/// MPICH puts no name in the environment. But on each host its ranks descend from a proxy, whose
/// arguments have the port that `mpiexec` took for this launch.
fn hydra_launch() -> Option<String> {
    let parent = |pid: &String| {
        let status = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/status")).ok()?).into_owned();
        status.lines().find_map(|line| line.strip_prefix("PPid:")).map(|pid| pid.trim().to_owned())
    };
    std::iter::successors(parent(&"self".into()), parent).find_map(|pid| {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let after = |flag| line.split('\0').skip_while(|word| *word != flag).nth(1);
        // Each call of `MPI_Comm_spawn` starts another group, whose ranks count from 0 again.
        Some(format!("{}/{}", after("--control-port")?, after("--pgid")?))
    })
}

fn is_batch_script(get: impl Fn(&str) -> Option<String>) -> bool {
    get("SLURM_STEP_ID").is_none() && get("SLURM_JOB_ID").is_some()
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank_in(environment: &str) -> io::Result<Option<Rank>> {
        let get = |name: &str| {
            environment
                .split(' ')
                .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        Rank::from_variables(get, || None)
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        let step = "SLURM_JOB_ID=77 SLURM_STEP_ID=2 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_NTASKS=64";
        for (inner, expected) in [
            ("", (1, Some(2), "77.2")),
            (
                "OMPI_COMM_WORLD_RANK=9 OMPI_COMM_WORLD_SIZE=64 PMIX_RANK=9 PMIX_NAMESPACE=5",
                (9, Some(64), "5"),
            ),
            ("PMI_RANK=9 PMI_SIZE=64", (9, Some(64), "77")),
            ("PMI_RANK=9 PMI_SIZE=64 I_MPI_HYDRA_UUID=9d26", (9, Some(64), "9d26")),
            ("PMIX_RANK=1 PMIX_NAMESPACE=slurm.pmix.77.2", (1, Some(2), "slurm.pmix.77.2")),
            ("PMIX_RANK=1 PMIX_NAMESPACE=prterun-a-1@1", (1, None, "prterun-a-1@1")),
            ("RANK=5 WORLD_SIZE=8", (1, Some(2), "77.2")),
            ("RANK=5 WORLD_SIZE=8 TORCHELASTIC_RUN_ID=none", (5, Some(8), "77")),
            ("PMUON_RANK=4 PMUON_RANKS=4 PMUON_JOB=mine PMI_RANK=0", (4, None, "mine")),
        ] {
            let found = rank_in(&format!("{step} {inner}")).unwrap().unwrap();
            assert_eq!((found.rank, found.ranks, &found.job.unwrap()[..]), expected, "{inner}");
        }
    }

    #[test]
    fn a_batch_script_is_no_rank() {
        assert_eq!(rank_in("SLURM_JOB_ID=77 SLURM_PROCID=0 SLURM_NTASKS=64").unwrap(), None);
        assert_eq!(rank_in("").unwrap(), None);
    }

    #[test]
    fn a_rank_that_is_no_number_is_refused() {
        assert!(rank_in("PMUON_RANK=two").unwrap_err().to_string().contains("PMUON_RANK is \"two\""));
    }

    #[test]
    fn patterns_expand_once() {
        let rank = Rank { rank: 3, ranks: Some(4), host: "a/%r.b".into(), job: None };
        let name = |pattern: &Path| expand(pattern, Some(&rank), 42).0.into_os_string();
        assert_eq!(name("%r-%h-%p-%%r-50%.%".as_ref()), "3-a_%r.b-42-%r-50%.%");
        for (pattern, expected) in [
            ("perf.data", "perf.3.data"),
            ("a.b/out", "a.b/out.3"),
            (".hidden", ".hidden.3"),
            ("%h", "a_%r.b.3"),
            ("50%", "50%.3"),
        ] {
            assert_eq!(name(&with_rank(pattern.as_ref())), expected);
        }
    }
}
