//! Bad input is refused, or left out, with its cause.

use std::fs::{self, File};

use crate::support::{Scene, events};

const GOOD: &str = "GOOD; EventCode=0x11";

#[test]
fn a_damaged_file_is_named() {
    let whole = events(&[GOOD]);
    let utf16: Vec<u8> = "\u{feff}[]".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let nested = "[".repeat(100_000);
    for (content, cause) in [
        (&whole.as_bytes()[..whole.len() - 3], "EOF"),
        (b"", "EOF"),
        (b"<html>", "not plain JSON: expected value at line 1"),
        (b"7", "not a list of events"),
        (b"[7]", "not a list of events"),
        (br#"{"Events": 7}"#, "not a list of events"),
        (&utf16, "UTF-8"),
        (nested.as_bytes(), "recursion"),
    ] {
        let scene = Scene::new();
        scene
            .write("chip/a.json", &whole)
            .write("chip/b.json", content)
            .assert_refused("chip", &["b.json", cause]);
    }
}

#[test]
fn an_event_outside_a_list_is_not_lost() {
    let scene = Scene::new();
    scene
        .write("chip/a.json", events(&[GOOD]))
        .write("chip/b.json", r#"{"EventName": "LONE", "EventCode": 7}"#);
    assert_eq!(scene.import("chip")[0].events(), 2);
}

#[test]
fn a_place_without_events_is_refused() {
    let scene = Scene::new();
    scene.write("chip/notes.txt", "").assert_refused("chip", &["no JSON files"]);
    scene.assert_refused("chip/notes.txt", &["not a directory"]);
    scene.assert_refused("absent", &["absent", "No such file"]);
    scene.write("chip/a.json", events(&["BAD; EventCode=soon"])).assert_refused("chip", &["BAD", "`soon`"]);
}

#[test]
fn input_past_a_limit_is_refused() {
    let scene = Scene::new();
    File::create(scene.write("huge/a.json", "").path("huge/a.json")).unwrap().set_len(1 << 30).unwrap();
    scene.assert_refused("huge", &["a.json", "256 MiB"]);
    for (count, line, cause) in [
        (70_000, "E#; EventCode=1", "too many entries"),
        (300, "E; EventCode=1; Unit=u#", "256 kinds of PMU"),
        (300, "E#; EventCode=1; Compat=chip#", "`Compat`"),
    ] {
        let lines: Vec<String> = (0..count).map(|number| line.replace('#', &number.to_string())).collect();
        let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
        scene.write("chip/a.json", events(&lines)).assert_refused("chip", &[cause]);
    }
}

#[test]
fn a_bad_mapfile_is_refused_with_its_line() {
    let scene = Scene::new();
    scene.write("x86/chip/a.json", events(&[GOOD]));
    for (line, cause) in [
        ("GenuineIntel-6-F0;v1;chip;core", "between commas"),
        ("GenuineIntel-6-F0,v1", "between commas"),
        ("GenuineIntel-6-(F0,v1,chip,core", "unknown CPU id"),
        ("GenuineIntel-6-0xF0,v1,chip,core", "unknown CPU id"),
        ("0x1-0x2-0x3 same=chip,v1,chip,core", "unknown CPU id"),
        ("v1,GenuineIntel-6-F0,chip,core", "unknown CPU id"),
        ("GenuineIntel-6-F0,v1,../chip,core", "no path within"),
    ] {
        scene.write("x86/mapfile.csv", format!("# A comment\n{line}\n"));
        scene.assert_refused("x86", &["mapfile.csv", "line 2", cause]);
    }
    scene.write("x86/mapfile.csv", "\n".repeat(5000)).assert_refused("x86", &["4096 lines"]);
}

#[test]
fn a_bad_event_is_left_out_and_the_rest_kept() {
    let long = format!("{}; EventCode=1", "N".repeat(100_000));
    let bad_names =
        ["@model x", "#x", "a b", "a\nb", "a/b", "a,b", "-x", "é"].map(|name| format!("{name}; EventCode=1"));
    let mut cases = vec![
        (events(&[&long]), "its name"),
        (events(&["EventCode=1"]), "no EventName"),
        (events(&["X"]), "no code"),
        (events(&["X; EventCode=-1"]), "not a number"),
        (events(&["X; EventCode=0x1ffffffffffffffff"]), "not a number"),
        (events(&["X; UMask=1; UMaskExt=0xffffffffffffffff"]), "wider than 64 bits"),
        (events(&["X; EventCode=1; MSRIndex=0x999; MSRValue=1"]), "unknown register 0x999"),
        (events(&["X; EventCode=1; Filter=colour=3"]), "filter `colour=3`"),
        (events(&["X; EventCode=1; CounterType=FREERUN"]), "free-running"),
        (events(&["good; EventCode=0x12"]), "earlier event"),
        (r#"[{"EventName": "X", "UMask": "1", "EventCode": ["0x11"]}]"#.to_owned(), "EventCode"),
        (r#"[{"EventName": "X", "EventCode": 1.5}]"#.to_owned(), "`1.5`"),
    ];
    cases.extend(bad_names.iter().map(|line| (events(&[line]), "its name")));
    for (file, cause) in cases {
        let scene = Scene::new();
        let models = scene.write("chip/a.json", events(&[GOOD])).write("chip/b.json", file).add("chip");
        assert!(matches!(models[0].skipped(), [why] if why.contains(cause) && why.len() < 300), "{cause}");
        assert_eq!((models[0].events(), &*scene.encode("chip", "good")), (1, "cpu=0x11"));
    }
}

#[test]
fn text_cannot_add_lines_to_the_saved_tables() {
    let scene = Scene::new();
    let hostile = "one\n@model other\r\nGOOD event=9\ttwo \u{1b}[2J";
    let lines = [
        format!("A; EventCode=1; BriefDescription={hostile}; ScaleUnit=2{hostile}"),
        format!("B; EventCode=2; Unit={hostile}; Compat={hostile}"),
        format!("C; EventCode=3; BriefDescription={0}; ScaleUnit=1{0}", "é".repeat(100_000)),
    ];
    let model =
        scene.write("chip/a.json", events(&[&lines[0], &lines[1], &lines[2], GOOD])).import("chip").remove(0);
    let saved = fs::read_to_string(model.save(&scene.catalogs(), hostile).unwrap()).unwrap();
    assert_eq!(saved.lines().filter(|line| line.starts_with("@model")).count(), 1);
    assert_eq!(["good", "a", "c"].map(|name| scene.encode("chip", name)), ["cpu=0x11", "cpu=0x1", "cpu=0x3"]);
    let description = scene.encodings("chip", "a")[0].entry.unwrap().description();
    assert_eq!(description, Some("one @model other GOOD event=9 two [2J"));
}

#[test]
fn a_failed_save_leaves_nothing_behind() {
    let scene = Scene::new();
    let model = scene.write("chip/a.json", events(&[GOOD])).import("chip").remove(0);
    fs::create_dir_all(scene.catalogs().join("chip.txt")).unwrap();
    assert!(model.save(&scene.catalogs(), "").unwrap_err().to_string().contains("chip.txt"));
    assert_eq!(fs::read_dir(scene.catalogs()).unwrap().count(), 1);
}

#[test]
fn a_damaged_added_catalog_is_named_with_the_fix() {
    let scene = Scene::new();
    scene.write("chip/a.json", events(&[GOOD])).add("chip");
    let path = scene.catalogs().join("chip.txt");
    let whole = fs::read_to_string(&path).unwrap();
    for text in
        [whole.replace("@format 1", ""), whole.replace("@format 1", "@format 2"), whole.replace("0x11", "0x")]
    {
        fs::write(&path, text).unwrap();
        let message = scene.machine("chip").unwrap_err().to_string();
        assert!(message.contains("chip.txt") && message.contains("catalog add"), "{message}");
    }
}

#[test]
fn fields_that_are_written_loosely_are_read_or_reported() {
    let scene = Scene::new();
    let objects = r#"[
        {"EventName": "LOOSE", "EventCode": "0x11", "Umask": "0x41", "Counter": "0-1,"},
        {"EventName": "HALF", "EventCode": "0x12", "MSRValue": "0x10001"},
        {"MetricName": "empty"}
    ]"#;
    scene
        .write("tree/package.json", "{ not JSON")
        .write("tree/mapfile.csv", "GenuineIntel-21-1,v1,chip,core");
    let model = scene.write("tree/chip/a.json", objects).import("tree/chip").remove(0);
    assert_eq!(
        model.skipped(),
        ["`HALF`: it has an MSRValue, and no MSRIndex", "`empty`: it has no formula"]
    );
    let saved = fs::read_to_string(model.save(&scene.catalogs(), "").unwrap()).unwrap();
    assert!(saved.contains("LOOSE event=0x11 umask=0x41 counters=3"), "{saved}");
}
