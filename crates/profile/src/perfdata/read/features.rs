//! The optional parts of a recording: sections in the file form, and records in the pipe form.

use pmuon::record::{Attributes, ByteOrder, Cursor, Malformed, Mode, Raw};

use super::error::{Error, Result};
use super::header::{Header, Tracepoint};
use crate::perfdata::format::{BUILD_ID_HAS_SIZE, UPDATE_NAME, feature, kind};

pub const USED: [u32; 11] = [
    feature::TRACING_DATA,
    feature::BUILD_ID,
    feature::HOSTNAME,
    feature::OS_RELEASE,
    feature::VERSION,
    feature::ARCH,
    feature::CPU_ID,
    feature::COMMAND_LINE,
    feature::EVENT_DESCRIPTION,
    feature::DIRECTORY,
    feature::CLOCK_DATA,
];

/// Names are printed for every sample or row, so a damaged one must not be long.
const LONGEST_NAME: usize = 1024;

type Parsed<T = ()> = Result<T, Malformed>;

pub fn within_limit(size: u64, offset: u64) -> Result<u64> {
    (size <= 64 << 20)
        .then_some(size)
        .ok_or(Error::Limit { offset, what: "64 MB for a section of the header" })
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(Cursor::new(bytes, ByteOrder::NATIVE).text()).into_owned()
}

fn name(bytes: &[u8]) -> String {
    text(&bytes[..bytes.len().min(LONGEST_NAME)])
}

fn take_string<'a>(cursor: &mut Cursor<'a>) -> Parsed<&'a [u8]> {
    let length = cursor.u32()?;
    cursor.bytes(length.into())
}

fn take_file<'a>(cursor: &mut Cursor<'a>) -> Parsed<&'a [u8]> {
    let length = cursor.u64()?;
    cursor.bytes(length)
}

fn take_until_nul<'a>(cursor: &mut Cursor<'a>) -> Parsed<&'a [u8]> {
    cursor.bytes(cursor.clone().text().len() as u64 + 1)
}

impl Header {
    /// Takes what a tool's record says. Other types are passed over.
    pub(super) fn take_record(&mut self, raw: Raw<'_>, offset: u64) -> Result<()> {
        let damaged = |why| Error::damaged(offset, why);
        let mut body = raw.body();
        match raw.kind() {
            kind::ATTR => {
                let mut start = body;
                let size = start.u32().and_then(|_pmu| start.u32()).map_err(damaged)?;
                let attr = body.bytes(if size == 0 { Attributes::SMALLEST as u64 } else { size.into() });
                let ids = body.words(body.rest().len() as u64 / 8).map_err(damaged)?;
                self.add_event(attr.map_err(damaged)?, ids, offset)
            }
            kind::FEATURE => {
                let bit = body.u64().map_err(damaged)?.try_into().unwrap_or(u32::MAX);
                self.take_feature(bit, body.rest(), offset)
            }
            kind::BUILD_ID => self.take_build_id(raw).map_err(damaged),
            kind::EVENT_TYPE => {
                self.names_by_config.insert(body.u64().map_err(damaged)?, name(body.rest()));
                Ok(())
            }
            kind::EVENT_UPDATE => {
                let (what, id) = (body.u64().map_err(damaged)?, body.u64().map_err(damaged)?);
                if let (UPDATE_NAME, Some(event)) = (what, self.event_with_id(id)) {
                    self.events[event].name = Some(name(body.rest()));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn take_feature(&mut self, bit: u32, bytes: &[u8], offset: u64) -> Result<()> {
        let cursor = &mut Cursor::new(bytes, self.order);
        let parsed = match bit {
            feature::DIRECTORY if cursor.clone().u64().is_ok_and(|version| version > 1) => {
                return Err(Error::Foreign("part of a directory whose layout is newer than version 1"));
            }
            feature::DIRECTORY => {
                self.is_part_of_directory = true;
                Ok(())
            }
            _ if bytes.is_empty() => Ok(()),
            feature::TRACING_DATA => self.take_tracing_data(bytes),
            feature::BUILD_ID => self.take_build_ids(cursor),
            feature::OS_RELEASE => {
                take_string(cursor).map(|release| self.kernel_release = Some(name(release)))
            }
            feature::HOSTNAME => take_string(cursor).map(|host| self.host = Some(name(host))),
            feature::VERSION => take_string(cursor).map(|version| self.recorder = Some(name(version))),
            feature::ARCH => take_string(cursor).map(|arch| self.arch = Some(name(arch))),
            feature::CPU_ID => take_string(cursor).map(|id| self.cpu_id = Some(name(id))),
            feature::CLOCK_DATA => self.take_clocks(cursor),
            feature::COMMAND_LINE => self.take_command_line(cursor),
            feature::EVENT_DESCRIPTION => self.take_event_names(cursor),
            _ => Ok(()),
        };
        let offset = offset + (bytes.len() - cursor.rest().len()) as u64;
        parsed.map_err(|_| Error::damaged(offset, format!("a length in feature section {bit} does not fit")))
    }

    fn take_clocks(&mut self, cursor: &mut Cursor<'_>) -> Parsed {
        let (_version, _clock) = (cursor.u32()?, cursor.u32()?);
        self.clocks = Some((cursor.u64()?, cursor.u64()?));
        Ok(())
    }

    fn take_command_line(&mut self, cursor: &mut Cursor<'_>) -> Parsed {
        let count = cursor.u32()?.min(1 << 16);
        self.command_line = (0..count).map(|_| take_string(cursor).map(text)).collect::<Parsed<_>>()?;
        Ok(())
    }

    fn take_event_names(&mut self, cursor: &mut Cursor<'_>) -> Parsed {
        let (count, attr_size) = (cursor.u32()?, cursor.u32()?);
        for index in 0..count as usize {
            cursor.bytes(attr_size.into())?;
            let (id_count, written) = (cursor.u32()?, take_string(cursor)?);
            let by_id = cursor.words(id_count.into())?.next().and_then(|id| self.event_with_id(id));
            if let Some(event) = self.events.get_mut(by_id.unwrap_or(index)) {
                event.name = Some(name(written)).filter(|name| !name.is_empty());
            }
        }
        Ok(())
    }

    fn take_build_ids(&mut self, cursor: &mut Cursor<'_>) -> Parsed {
        while !cursor.rest().is_empty() {
            let raw = Raw::first(cursor.rest(), self.order)?.ok_or(Malformed::Overrun)?;
            self.take_build_id(raw)?;
            cursor.bytes(raw.bytes().len() as u64)?;
        }
        Ok(())
    }

    fn take_build_id(&mut self, raw: Raw<'_>) -> Parsed {
        let mut body = raw.body();
        let (_pid, id, path) = (body.u32()?, body.array::<24>()?, body.text());
        let size = if raw.misc() & BUILD_ID_HAS_SIZE != 0 { id[20].min(20) } else { 20 };
        if matches!(raw.mode(), Mode::GuestKernel | Mode::GuestUser) {
            return Ok(());
        }
        let file_name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        if raw.mode() == Mode::Kernel && (path.starts_with(b"[kernel.") || file_name.starts_with(b"vmlinu")) {
            self.kernel_path = Some(path.to_vec());
        }
        self.build_ids.insert(path.to_vec(), id[..size.into()].to_vec());
        Ok(())
    }

    /// The data is the start of a `trace.dat` file, with a byte order of its own.
    pub(super) fn take_tracing_data(&mut self, bytes: &[u8]) -> Parsed {
        let cursor = &mut Cursor::new(bytes, self.order);
        let _magic_and_version = take_until_nul(cursor)?;
        let [is_big_endian, _long_size, _page_size @ ..] = cursor.array::<6>()?;
        *cursor =
            Cursor::new(cursor.rest(), if is_big_endian == 0 { ByteOrder::Little } else { ByteOrder::Big });
        for _ring_format in 0..2 {
            take_until_nul(cursor)?;
            take_file(cursor)?;
        }
        self.take_tracepoints("ftrace", cursor)?;
        for _ in 0..cursor.u32()? {
            let system = name(take_until_nul(cursor)?);
            self.take_tracepoints(&system, cursor)?;
        }
        Ok(())
    }

    fn take_tracepoints(&mut self, system: &str, cursor: &mut Cursor<'_>) -> Parsed {
        for _ in 0..cursor.u32()? {
            let format = text(take_file(cursor)?);
            let value = |key| format.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
            if let (Some(event), Some(Ok(id))) = (value("name:"), value("ID:").map(str::parse)) {
                let name = name(format!("{system}:{event}").as_bytes());
                self.tracepoints.insert(id, Tracepoint { name, format });
            }
        }
        Ok(())
    }
}
