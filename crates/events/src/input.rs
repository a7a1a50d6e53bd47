//! Text that someone else wrote: typed, pasted, or in a file that may be of any kind or size.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// `text` without the mark with which some editors start a file.
pub fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(text)
}

/// Includes the byte order mark, which `$(cat FILE)` can put anywhere in a list.
pub(crate) fn is_blank(c: char) -> bool {
    c.is_whitespace() || BYTE_ORDER_MARK.starts_with(c)
}

/// The items between commas or line breaks.
pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '\n']).map(|item| item.trim_matches(is_blank)).filter(|item| !item.is_empty())
}

/// Points out a character that may pass for ASCII, such as a typeset dash or quote.
pub(crate) fn remark_on_non_ascii(text: &str) -> Option<String> {
    let stranger = text.chars().find(|c| !c.is_ascii())?;
    let (shown, code) = (stranger.escape_debug(), u32::from(stranger));
    Some(format!("`{shown}` is U+{code:04X}, which is not ASCII; if the text was pasted, type it again"))
}

/// Opens a plain file. To open or read a pipe, a device or `/proc/kmsg` could take for ever.
pub(crate) fn open_plain(path: &Path) -> io::Result<File> {
    open_within(path, u64::MAX)
}

fn open_within(path: &Path, most_bytes: u64) -> io::Result<File> {
    match path.metadata()? {
        file if !file.is_file() => Err(io::Error::other("it is not a plain file")),
        file if file.len() > most_bytes => Err(too_large(most_bytes)),
        _ => File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path),
    }
}

pub(crate) fn too_large(most_bytes: u64) -> io::Error {
    io::Error::other(format!("it is larger than {} MiB", most_bytes >> 20))
}

/// The content of a plain file of at most `most_bytes`, which is a number of MiB.
pub(crate) fn read_bytes(path: &Path, most_bytes: u64) -> io::Result<Vec<u8>> {
    // Most files are one line of sysfs.
    let mut bytes = Vec::with_capacity(128);
    // The kernel's own files do not give their true size.
    if open_within(path, most_bytes)?.take(most_bytes + 1).read_to_end(&mut bytes)? as u64 > most_bytes {
        return Err(too_large(most_bytes));
    }
    bytes.drain(..bytes.len() - without_byte_order_mark(&bytes).len());
    Ok(bytes)
}

/// As [`read_bytes`], for UTF-8.
pub(crate) fn read_text(path: &Path, most_bytes: u64) -> io::Result<String> {
    String::from_utf8(read_bytes(path, most_bytes)?)
        .map_err(|_| io::Error::other("it is not UTF-8 text; save it as that"))
}
