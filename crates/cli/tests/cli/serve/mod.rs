//! `pmuon serve`, through its socket.

mod cgroups;
mod clients;
mod faults;
mod hardware;
mod tasks;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};

use pmuon_testkit::{Running, Script};
use rustix::process::Signal;

use crate::hardship::{PATIENCE, eventually, with_limit};
use crate::support::{binary, signal};

const REQUEST: &str = "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n";

/// `pmuon serve` on a free port with `flags`, which are split at spaces.
fn serve(flags: &str) -> Command {
    let mut command = Command::new(binary());
    command.args(["serve", "--listen", "0"]).args(flags.split_whitespace());
    command
}

fn with_descriptors(limit: usize, command: &Command) -> Command {
    with_limit(&format!("-n {limit}"), command)
}

/// A process that takes `faults` page faults at each `advance`.
fn worker(faults: u64) -> Running {
    let mut running = Script::new(format!("wait touch 1 repeat 9 ( wait touch {faults} ) wait")).start();
    running.advance();
    running
}

struct Serving {
    child: Child,
    address: String,
    log: String,
    stderr: BufReader<ChildStderr>,
    latest: BTreeMap<String, f64>,
}

impl Serving {
    fn start(command: &mut Command) -> Self {
        Self::of(command.stderr(Stdio::piped()).spawn().unwrap()).unwrap()
    }

    /// If it ends before it serves, the error is what it said.
    fn of(mut child: Child) -> Result<Self, String> {
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let mut serving =
            Self { child, stderr, address: String::new(), log: String::new(), latest: BTreeMap::new() };
        while !serving.log.ends_with("/metrics\n") {
            if serving.stderr.read_line(&mut serving.log).unwrap() == 0 {
                return Err(serving.log.clone());
            }
        }
        serving.address = serving.log.rsplit('/').nth(1).unwrap().to_owned();
        Ok(serving)
    }

    fn send(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    /// It checks that no series is there twice, and that no counter has fallen since any earlier scrape.
    #[track_caller]
    fn scrape(&mut self) -> Page {
        let (head, body) = answer(self.send(REQUEST));
        assert!(head.starts_with("HTTP/1.1 200 "), "{head}");
        let mut page = BTreeMap::new();
        for line in String::from_utf8(body).unwrap().lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let value: f64 = value.parse().unwrap();
            assert!(page.insert(series.to_owned(), value).is_none(), "{series} is there twice");
            if series.split('{').next().unwrap().ends_with("_total") {
                let before = self.latest.insert(series.to_owned(), value);
                assert!(before <= Some(value), "{series} fell from {before:?} to {value}");
            }
        }
        Page(page)
    }

    /// How many of its descriptors lead to something with `word` in its name.
    fn descriptors(&self, word: &str) -> usize {
        let entries = std::fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap();
        let links = entries.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
        links.filter(|link| link.to_string_lossy().contains(word)).count()
    }

    /// Gives all that it said. It must end cleanly.
    #[track_caller]
    fn terminate(mut self) -> String {
        signal(&self.child, Signal::TERM);
        self.stderr.read_to_string(&mut self.log).unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(0), "{}", self.log);
        std::mem::take(&mut self.log)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// The head and the body.
fn answer(mut stream: TcpStream) -> (String, Vec<u8>) {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    let body = bytes.split_off(bytes.windows(4).position(|four| four == b"\r\n\r\n").unwrap() + 4);
    (String::from_utf8(bytes).unwrap(), body)
}

#[derive(Debug)]
struct Page(BTreeMap<String, f64>);

impl Page {
    /// The samples of `pmuon_NAME` whose labels hold each of `parts`.
    fn values(&self, name: &str, parts: &[&str]) -> Vec<f64> {
        let is_wanted = |series: &str| {
            series.split('{').next() == Some(&format!("pmuon_{name}"))
                && parts.iter().all(|part| series.contains(part))
        };
        self.0.iter().filter(|(series, _)| is_wanted(series)).map(|(_, &value)| value).collect()
    }

    fn counts(&self, parts: &[&str]) -> Vec<f64> {
        self.values("events_total", parts)
    }
}
