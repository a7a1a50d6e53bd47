//! `pmuon.h` agrees with the library: the compiler checks it against a list made from the Rust types.

use std::any::type_name_of_val;
use std::collections::BTreeSet;
use std::process::Command;

use pmuon_c::*;
use pmuon_testkit::{has_tools, output_of};

use crate::PMUON;

const HEADER: &str = include_str!("../../include/pmuon.h");

/// Each function's name and type, given a blank for each argument.
macro_rules! functions {
    ($($name:ident($($blank:tt)*))*) => {
        [$((stringify!($name), type_name_of_val(&($name as unsafe extern "C" fn($($blank),*) -> _)))),*]
    };
}

fn functions() -> Vec<(&'static str, &'static str)> {
    Vec::from(functions! {
        pmuon_version() pmuon_error_text() pmuon_status_name(_) pmuon_encode(_ _ _ _ _)
        pmuon_group_open(_ _) pmuon_group_close(_) pmuon_group_size(_) pmuon_group_name(_ _)
        pmuon_group_reads_in_user_space(_) pmuon_group_read(_ _) pmuon_group_since(_ _ _ _)
        pmuon_group_between(_ _ _ _ _) pmuon_group_counts(_ _ _) pmuon_group_start(_) pmuon_group_stop(_)
        pmuon_group_reset(_)
        pmuon_counters_open(_ _ _) pmuon_counters_close(_) pmuon_counters_size(_) pmuon_counters_describe(_ _ _)
        pmuon_counters_read(_ _ _) pmuon_counters_lap(_ _ _) pmuon_counters_start(_) pmuon_counters_stop(_)
        pmuon_counters_reset(_)
        pmuon_overflow_spawn(_ _ _ _ _ _) pmuon_overflow_open(_ _ _ _ _ _) pmuon_overflow_fd(_)
        pmuon_overflow_deliver(_ _) pmuon_overflow_start(_) pmuon_overflow_stop(_) pmuon_overflow_set_period(_ _)
        pmuon_overflow_finish(_ _) pmuon_overflow_close(_)
        pmuon_region_begin(_) pmuon_region_end(_) pmuon_region_enter(_) pmuon_region_leave(_)
        pmuon_region_enter_sized(_ _) pmuon_region_end_sized(_ _)
        pmuon_regions_enabled() pmuon_regions_start(_) pmuon_regions_read(_) pmuon_regions_finish(_)
        pmuon_report_events(_) pmuon_report_rows(_) pmuon_report_event(_ _ _) pmuon_report_row(_ _ _)
        pmuon_report_total(_ _ _) pmuon_report_text(_ _) pmuon_report_close(_)
    })
}

/// A Rust type in C.
fn in_c(rust: &str) -> String {
    const CALLBACK: &str = "core::option::Option<";
    if let Some((before, rest)) = rust.split_once(CALLBACK) {
        let (callback, after) = rest.split_once('>').unwrap();
        assert_eq!(callback, std::any::type_name::<abi::pmuon_callback>());
        return in_c(&format!("{before}*mut pmuon_callback{after}"));
    }
    if let Some(signature) = rust.strip_prefix("unsafe extern \"C\" fn(") {
        let (arguments, result) = signature.split_once(')').unwrap();
        let arguments: Vec<String> = arguments.split(", ").map(in_c).collect();
        return format!("{} ({})", in_c(result.trim_start_matches(" -> ")), arguments.join(", "));
    }
    match rust.split_once(' ') {
        Some(("*const", "i8" | "u8")) => "const char *".to_owned(),
        Some(("*const", target)) => format!("{} const *", in_c(target)),
        Some(("*mut", target)) => format!("{} *", in_c(target)),
        Some((item, length)) => format!("{}[{length}", in_c(item.trim_matches(['[', ';']))),
        None => match rust.rsplit("::").next().unwrap() {
            "" | "c_void" => "void",
            "i32" => "int32_t",
            "u32" => "uint32_t",
            "u64" => "uint64_t",
            "usize" => "size_t",
            "f64" => "double",
            "perf_event_attr" => "struct perf_event_attr",
            name => name,
        }
        .to_owned(),
    }
}

/// The words of the header's code.
fn declared(wanted: impl Fn(&str, &str) -> bool) -> BTreeSet<String> {
    let code: String = HEADER.split("/*").filter_map(|part| Some(part.split_once("*/")?.1)).collect();
    let pieces = code.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
    let words = pieces.map(|piece| piece.split_at(piece.len() - 1));
    let words = words.filter(|(word, _)| !word.to_lowercase().starts_with("pmuon_inline_"));
    words.filter(|(word, next)| wanted(word, next)).map(|(word, _)| word.to_owned()).collect()
}

#[test]
fn it_declares_what_the_library_exports() {
    let Some(exports) = PMUON.exports() else { return };
    let names = declared(|word, next| word.starts_with("pmuon_") && word != "pmuon_callback" && next == "(");
    assert_eq!(Vec::from_iter(&names | &["pmuon_regions_may_be_on".to_owned()].into()), exports);
    assert_eq!(names, functions().iter().map(|(name, _)| name.to_string()).collect());
    let macros = ["PMUON_H", "PMUON_FAST", "PMUON_REGION"];
    let constants = declared(|word, _| word.starts_with("PMUON_") && !macros.contains(&word));
    assert_eq!(constants, abi::CONSTANTS.iter().map(|(name, _)| name.to_string()).collect());
}

#[test]
fn its_types_and_constants_are_the_librarys() {
    let same_type =
        |name: &str, rust| format!("__builtin_types_compatible_p(__typeof__({name}), {})", in_c(rust));
    let mut facts = vec![same_type("pmuon_callback", std::any::type_name::<abi::pmuon_callback>())];
    facts.extend(functions().iter().map(|(name, rust)| same_type(name, rust)));
    facts
        .extend(abi::CONSTANTS.iter().map(|(name, value)| format!("(uint64_t){name} == {}u", *value as u64)));
    for (structure, size, members) in abi::layouts() {
        facts.push(format!("sizeof({structure}) == {size}"));
        for (member, rust, offset) in members {
            facts.push(format!("offsetof({structure}, {member}) == {offset}"));
            facts.push(same_type(&format!("(({structure} *)0)->{member}"), rust));
        }
    }
    let checks: String = facts.iter().map(|fact| format!("_Static_assert({fact}, \"{fact}\");\n")).collect();
    let main = "int main(void) { return puts(pmuon_version()) < 0; }";
    let text = || Some(format!("#include <stdio.h>\n#include <pmuon.h>\n{checks}{main}\n"));
    let Some(program) = PMUON.program_from("agreement.c", &[], text) else { return };
    assert_eq!(program.run(&[]).trim_end(), env!("CARGO_PKG_VERSION"));
}

#[test]
fn both_headers_are_strict_c_and_cpp() {
    for (compiler, language, standard) in [("cc", "c", "c99"), ("cc", "c", "gnu2x"), ("c++", "c++", "c++11")]
    {
        if !has_tools(&[compiler]) {
            return;
        }
        let mut command = Command::new(compiler);
        command.current_dir(PMUON.package).args([
            "-x",
            language,
            &format!("-std={standard}"),
            "-fsyntax-only",
        ]);
        command.args(["-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror", "-Iinclude"]);
        output_of(command.args(["-include", "pmuon.h", "examples/header_only.c"]));
    }
}
