//! The directory of `perf record --threads`: `data` has the header, and `data.0` onwards the rings' records.

use std::fs::{self, File};
use std::path::Path;

use super::error::{Error, Result};
use crate::regular::open_regular;

/// As many as Linux can have CPUs.
const MOST_PARTS: usize = 8192;

pub fn open_header(directory: &Path) -> Result<File> {
    let path = directory.join("data");
    if !path.is_file() {
        return Err(Error::Foreign("a directory with no recording in it"));
    }
    Ok(open_regular(&path)?)
}

/// `is_expected` if the header says that it has parts.
pub fn open_parts(directory: &Path, is_expected: bool) -> Result<Vec<File>> {
    let mut count = usize::from(is_expected);
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix("data.")?.parse::<u32>().ok());
        count = count.max(number.map_or(0, |number| number as usize + 1));
    }
    if count > MOST_PARTS {
        return Err(Error::Limit { offset: 0, what: "8,192 files in a directory" });
    }
    let open = |number| {
        let name = format!("data.{number}");
        open_regular(&directory.join(&name)).map_err(|cause| Error::Part { name, cause })
    };
    (0..count).map(open).collect()
}
