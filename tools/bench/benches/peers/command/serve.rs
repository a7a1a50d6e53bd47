//! What `serve` costs, with its default events on empty cgroups.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Pid;

use super::process::cpu_ms_of;
use super::sleepers::Sleepers;
use crate::path_from;
use crate::rounds::{Figures, Skipped, Tool, interleave};
use crate::table::{Line, Table};

/// Far shorter than the default, to see several.
const INTERVAL: Duration = Duration::from_millis(200);
const INTERVALS: u32 = 5;

pub fn add_rows(table: &mut Table) {
    for (size, cgroups) in [("1 cgroup", 1), ("500 cgroups", 500)] {
        let names =
            ["a scrape", "a gzip scrape", "idle CPU each -I"].map(|cost| format!("`serve`, {size}, {cost}"));
        table.add(names.each_ref().map(|name| Line { name, unit: "ms", targets: &[] }), || costs(cgroups));
    }
    let line = |name| [Line { name, unit: "ms", targets: &[] }];
    table.add(line("`serve`, 1,000 threads, a scrape"), || {
        let sleepers = Sleepers::start(1000)?;
        scrapes(&["-p", &sleepers.pid().to_string()])
    });
    table.add(line("`serve`, 200 events, a scrape"), || {
        let events = Vec::from_iter((0..200).map(|number| format!("page-faults/name=e{number}/")));
        scrapes(&["-t", &std::process::id().to_string(), "-e", &events.join(",")])
    });
}

fn scrapes(flags: &[&str]) -> Result<Figures<1>> {
    let server = Server::with_flags(flags)?;
    Ok(interleave(41, &[Tool::Pmuon], |_| Ok([server.scrape("identity")?.1])))
}

fn costs(cgroups: usize) -> Result<Figures<3>> {
    let tree = Tree::create(cgroups).context("cannot make cgroups").map_err(Skipped::because)?;
    let idle = {
        let server = Server::start(&tree, INTERVAL)?;
        std::thread::sleep(INTERVAL / 2);
        let before = cpu_ms_of(Pid::from_child(&server.child))?;
        std::thread::sleep(INTERVAL * INTERVALS);
        (cpu_ms_of(Pid::from_child(&server.child))? - before) / f64::from(INTERVALS)
    };
    let server = Server::start(&tree, Duration::from_secs(3600))?;
    let page = server.scrape("identity")?.0;
    let samples =
        String::from_utf8(page)?.lines().filter(|line| line.starts_with("pmuon_events_total")).count();
    ensure!(samples >= 4 * cgroups, "it served only {samples} counts");
    Ok(interleave(41, &[Tool::Pmuon], |_| Ok([server.scrape("identity")?.1, server.scrape("gzip")?.1, idle])))
}

/// A cgroup with others below it.
struct Tree(Vec<PathBuf>);

impl Tree {
    fn create(size: usize) -> Result<Self> {
        let root = pmuon::Machine::host().cgroup_root().context("none are mounted")?;
        let top = root.join(format!("pmuon-bench-{}", std::process::id()));
        let mut tree = Self(Vec::new());
        for path in [top.clone()].into_iter().chain((0..size).map(|number| top.join(number.to_string()))) {
            fs::create_dir(&path)?;
            tree.0.push(path);
        }
        Ok(tree)
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.0.iter().rev().for_each(|path| drop(fs::remove_dir(path)));
    }
}

struct Server {
    child: Child,
    address: String,
}

impl Server {
    fn start(tree: &Tree, interval: Duration) -> Result<Self> {
        Self::with_flags(&[
            "-I",
            &interval.as_millis().to_string(),
            "-G",
            &tree.0[0].join("*").to_string_lossy(),
        ])
    }

    fn with_flags(flags: &[&str]) -> Result<Self> {
        let mut command = Command::new(path_from("PMUON_BIN")?);
        let child = command.args(["serve", "--listen", "0"]).args(flags).stderr(Stdio::piped()).spawn()?;
        let mut server = Self { child, address: String::new() };
        let mut log =
            BufReader::new(server.child.stderr.take().context("no pipe")?).lines().map_while(Result::ok);
        let address =
            |line: String| Some(line.strip_prefix("serving http://")?.split('/').next()?.to_owned());
        server.address = log.find_map(address).context("it did not start")?;
        Ok(server)
    }

    /// The answer, and the milliseconds from connecting to its end.
    fn scrape(&self, encoding: &str) -> Result<(Vec<u8>, f64)> {
        let request = format!("GET /metrics HTTP/1.1\r\nAccept-Encoding: {encoding}\r\n\r\n");
        let (mut answer, began) = (Vec::new(), Instant::now());
        let mut stream = TcpStream::connect(&self.address)?;
        stream.write_all(request.as_bytes())?;
        stream.read_to_end(&mut answer)?;
        ensure!(answer.starts_with(b"HTTP/1.1 200"), "the scrape failed");
        Ok((answer, began.elapsed().as_secs_f64() * 1e3))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
