//! No vendor's file or mapfile panics the importer, or leaves a catalog that does not load.
#![no_main]

mod events;

// Any mapfile follows a `~`.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut files = input.splitn(2, |&byte| byte == b'~');
    events::check_added(files.next().unwrap_or_default(), files.next());
});
