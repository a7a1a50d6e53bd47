//! `list`, `encode`, `plan`, `catalog` and `machine`.

use std::fs;
use std::path::Path;
use std::process::Command;

use pmuon_testkit::{Need, TRACEPOINT, require};
use serde_json::{Value, json};

use crate::support::{Outcome, Run, binary, stat};

/// `pmuon` with `words`, and the added catalogs in `catalogs`.
fn pmuon_with(catalogs: &Path, words: &str) -> Outcome {
    Command::new(binary()).args(words.split_whitespace()).env("PMUON_CATALOGS", catalogs).run()
}

fn pmuon(words: &str) -> Outcome {
    pmuon_with(Path::new("/nonexistent"), words)
}

#[track_caller]
fn answer(outcome: Outcome) -> Value {
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    let document: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(document["schema"], 1);
    document
}

fn item<'a>(listing: &'a Value, name: &str) -> &'a Value {
    listing["events"]
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item["name"] == name)
        .unwrap_or_else(|| panic!("no {name}"))
}

#[test]
fn encode_gives_the_attribute_the_registers_and_a_canonical_name() {
    let document =
        answer(pmuon("encode --json --model skl INST_RETIRED:ANY_P:u:c=1 frontend_retired.dsb_miss:pp"));
    let (event, second) = (&document["events"][0], &document["events"][1]["encodings"][0]);
    assert_eq!(
        [&event["event"], &event["canonical"]],
        ["INST_RETIRED:ANY_P:u:c=1", "skylake::INST_RETIRED.ANY_P:cmask=1:u"]
    );
    let fields = [
        "pmu",
        "type",
        "config",
        "config1",
        "config2",
        "exclude_user",
        "exclude_kernel",
        "precise_ip",
        "registers",
    ];
    let expected = json!(["cpu", 4, "0x10000c0", "0x0", "0x0", false, true, 0, [{"name": "IA32_PERFEVTSEL", "value": "0x15100c0"}]]);
    assert_eq!(json!(fields.map(|field| &event["encodings"][0][field])), expected);
    assert_eq!([&second["config1"], &second["precise_ip"]], [&json!("0x11"), &json!(2)]);
    let text = pmuon("encode --model skylake inst_retired.any_p:u").stdout;
    assert!(
        text.contains("type=4 config=0xc0 exclude_kernel=1") && text.contains("IA32_PERFEVTSEL=0x5100c0"),
        "{text}"
    );
}

#[test]
fn a_prefix_chooses_the_model_for_encode_but_is_never_counted_on_another() {
    let document = answer(pmuon("encode --json itanium2::IA64_INST_RETIRED:u"));
    assert_eq!(document["events"][0]["encodings"][0]["registers"][0]["value"], "0x828");
    stat("-e itanium2::IA64_INST_RETIRED true")
        .run()
        .assert_fails(125, &["it is an event of itanium2, which this CPU is not"]);
    pmuon("plan -e itanium2::IA64_INST_RETIRED").assert_fails(1, &["--model itanium2"]);
}

#[test]
fn encode_shows_what_a_portable_event_means_on_each_model() {
    let native = |model: &str| {
        answer(pmuon(&format!("encode --json --model {model} l2-misses")))["events"][0]["encodings"][0]["native"].clone()
    };
    assert_eq!(native("neoverse-n1"), "L2D_CACHE_REFILL");
    assert!(native("sapphirerapids").as_str().unwrap().starts_with("L2_"));
    pmuon("encode --model itanium2 l2-misses").assert_fails(1, &["knows no event of this CPU"]);
}

#[test]
fn mistakes_exit_with_1_and_usage_errors_with_2() {
    pmuon("encode --model skylake l2_rqsts.mis").assert_fails(1, &["^^^", "did you mean: MISS"]);
    pmuon("list --model skylak").assert_fails(1, &["unknown model `skylak`", "skylake"]);
    pmuon("plan --machine /proc/self -e cycles").assert_fails(1, &["is not a saved machine"]);
    pmuon("plan --model skylake").assert_fails(2, &["required"]);
}

#[test]
fn plan_packs_loose_events_and_names_those_that_collide() {
    let loads = ["l1_hit", "l1_miss", "l2_hit", "l2_miss", "l3_hit"]
        .map(|mask| format!("mem_load_retired.{mask}"))
        .join(",");
    let document = answer(pmuon(&format!("plan --json --model sapphirerapids -e instructions,{loads},cs")));
    let groups = document["groups"].as_array().unwrap();
    let counters = |group: &Value| {
        group.as_array().unwrap().iter().map(|placed| placed["counter"].clone()).collect::<Vec<_>>()
    };
    assert_eq!((groups.len(), &document["passes"]), (3, &json!(2)));
    assert_eq!((counters(&groups[0])[0].clone(), counters(&groups[2])), (json!("fixed0"), vec![json!(null)]));
    let general: Vec<Value> = groups[..2].iter().flat_map(counters).skip(1).collect();
    assert!(
        general.len() == 5
            && general.iter().all(|counter| ["gp0", "gp1", "gp2", "gp3"].iter().any(|own| counter == own))
    );
    let refused = pmuon(&format!("plan --model spr -e {{branches,{loads}}}"));
    refused.assert_fails(
        1,
        &["error: `mem_load_retired.l1_hit`", "`mem_load_retired.l3_hit` cannot be counted at once", "0-3"],
    );
}

#[test]
fn list_searches_names_and_descriptions_in_either_syntax() {
    let names = |words: &str| {
        let listing = answer(pmuon(&format!("list --json --model skylake {words}")));
        listing["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(names("Mem_Load_Retired:L3_Miss"), ["MEM_LOAD_RETIRED.L3_MISS"]);
    assert_eq!(names("mem_load_retired.l?_hit vendor").len(), 3);
    assert!(names("retired level miss").contains(&"MEM_LOAD_RETIRED.L3_MISS".to_owned()));
    assert!(names("").len() > 600 && names("no such thing").is_empty());
    assert!(pmuon("list --model skylake topdown").stdout.contains("Metrics, for -M"));
}

#[test]
fn list_says_what_really_opens() {
    let listing = answer(pmuon("list --json --all"));
    for (name, need) in
        [("page-faults", Need::Counting), ("instructions", Need::Pmu), ("cpu-migrations", Need::Kernel)]
    {
        let item = item(&listing, name);
        assert_eq!(
            (&item["available"], item["reason"].is_null()),
            (&json!(need.is_met()), need.is_met()),
            "{item}"
        );
    }
    assert_eq!(listing.to_string().contains(TRACEPOINT), Need::Tracepoints.is_met());
    assert_eq!(pmuon("list").stdout.contains("\n  instructions "), Need::Pmu.is_met());
}

#[test]
fn lab_a_known_event_that_this_cpu_lacks_is_not_offered_or_counted_as_0() {
    require!(ExactLab);
    let listing = answer(pmuon("list --json"));
    assert_eq!(
        [&item(&listing, "INST_RETIRED")["available"], &item(&listing, "L1D_CACHE")["available"]],
        [true, false]
    );
    stat("-e L1D_CACHE true").run().assert_fails(125, &["this CPU does not implement it"]);
}

#[test]
fn an_added_catalog_brings_a_new_cpu_with_its_descriptions_and_metrics() {
    let dir = tempfile::tempdir().unwrap();
    let (source, catalogs) = (dir.path().join("x86"), dir.path().join("catalogs"));
    fs::create_dir_all(source.join("futurelake")).unwrap();
    fs::write(source.join("mapfile.csv"), "GenuineIntel-21-1,v1,futurelake,core\r\n").unwrap();
    let objects = json!([
        {"EventName": "WARP.JUMPS", "EventCode": "0x77", "UMask": "0x2", "Counter": "1", "BriefDescription": "Jumps\nto \u{1b}[2J warp"},
        {"MetricName": "jumps_per_cycle", "MetricExpr": "WARP.JUMPS / cycles", "MetricGroup": "Warp"},
    ]);
    fs::write(source.join("futurelake/warp.json"), objects.to_string()).unwrap();
    let run = |words: &str| pmuon_with(&catalogs, words);
    run("encode --model GenuineIntel-21-1-0 warp.jumps").assert_fails(1, &["pmuon catalog add"]);
    assert!(
        run(&format!("catalog add {}", source.display()))
            .stdout
            .starts_with("futurelake: 1 events and 1 metrics, for GenuineIntel-21-1")
    );
    fs::remove_dir_all(source).unwrap();

    let event = &answer(run("encode --json --model GenuineIntel-21-1-0 warp.jumps"))["events"][0];
    assert_eq!([&event["description"], &event["encodings"][0]["config"]], ["Jumps to [2J warp", "0x277"]);
    assert_eq!(answer(run("plan --json --model futurelake -M warp"))["groups"][0][0]["counter"], "gp1");
    assert!(run("catalog list").stdout.contains("(added)"));

    fs::write(catalogs.join("futurelake.txt"), "@format 1\ngarbage").unwrap();
    run("encode baclears.any").assert_fails(1, &["futurelake.txt", "add it again"]);
    run("catalog remove futurelake skylake").assert_fails(1, &["no added model is called `skylake`"]);
    assert_eq!(
        (run("catalog remove FutureLake").status, fs::read_dir(&catalogs).unwrap().count()),
        (Some(0), 0)
    );
}

#[test]
fn adding_and_removing_catalogs_loses_nothing_else() {
    let dir = tempfile::tempdir().unwrap();
    let catalogs = dir.path().join("catalogs");
    let run = |words: &str| pmuon_with(&catalogs, words);
    let add = |source: &str, event: &str, cpu: &str| {
        let source = dir.path().join(source);
        fs::create_dir_all(&source).unwrap();
        fs::write(source.join("a.json"), json!([{"EventName": event, "EventCode": "7"}]).to_string())
            .unwrap();
        assert_eq!(
            run(&format!("catalog add {} --cpu GenuineIntel-21-{cpu}", source.display())).status,
            Some(0)
        );
    };
    let has = |event: &str, cpu: &str| {
        run(&format!("encode --model GenuineIntel-21-{cpu}-0 {event}")).status == Some(0)
    };
    fs::create_dir(&catalogs).unwrap();
    fs::write(catalogs.join("events.txt"), "my notes").unwrap();
    add("a/events", "OLD", "1");
    add("b/events", "OTHER", "2");
    add("mine", "EXTRA", "1");
    assert_eq!(
        [has("OLD", "1"), has("EXTRA", "1"), has("OTHER", "2"), has("OTHER", "1")],
        [true, true, true, false]
    );
    add("a/events", "NEW", "1");
    assert_eq!([has("NEW", "1"), has("EXTRA", "1"), has("OLD", "1")], [true, true, false]);
    assert_eq!(run("catalog remove events").status, Some(0));
    assert_eq!([has("NEW", "1"), has("EXTRA", "1")], [false, true]);
    assert_eq!(fs::read_to_string(catalogs.join("events.txt")).unwrap(), "my notes");
}

mod faults {
    use pmuon_testkit::{attempts, moment};

    use super::*;

    /// Runs `words`, with files held to `blocks` of 512 bytes.
    fn on_a_full_disk(catalogs: &Path, blocks: u32, words: &str) -> Outcome {
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {words}");
        Command::new("sh").args(["-c", &script]).arg(binary()).env("PMUON_CATALOGS", catalogs).run()
    }

    /// Kills `words` at some moment of the time that it takes.
    fn kill_midway(catalogs: &Path, words: &str, attempt: u32, span: std::time::Duration) {
        let mut command = Command::new(binary());
        command.args(words.split(' ')).env("PMUON_CATALOGS", catalogs).stdout(std::process::Stdio::null());
        let mut child = command.spawn().unwrap();
        std::thread::sleep(moment(attempt, span));
        child.kill().and_then(|()| child.wait()).unwrap();
    }

    #[test]
    fn a_failed_or_killed_add_leaves_the_old_catalog_or_the_new() {
        let dir = tempfile::tempdir().unwrap();
        let (source, catalogs) = (dir.path().join("chip"), dir.path().join("catalogs"));
        let write = |code: u32| {
            let event = |number| json!({"EventName": format!("E{number}"), "EventCode": code});
            fs::write(source.join("a.json"), (0..100).map(event).collect::<Value>().to_string()).unwrap();
        };
        let last_code = || {
            let encoded = answer(pmuon_with(&catalogs, "encode --json --model chip E99"));
            encoded["events"][0]["encodings"][0]["config"].as_str().unwrap().to_owned()
        };
        let (add, start) = (format!("catalog add {}", source.display()), std::time::Instant::now());
        fs::create_dir(&source).unwrap();
        write(1);
        assert_eq!(pmuon_with(&catalogs, &add).status, Some(0));
        let span = start.elapsed();
        write(2);
        on_a_full_disk(&catalogs, 1, &add).assert_fails(1, &["cannot write", "chip.txt"]);
        assert_eq!((&*last_code(), fs::read_dir(&catalogs).unwrap().count()), ("0x1", 1));
        for attempt in 0..attempts(1, 200) {
            write(1 + attempt % 2);
            kill_midway(&catalogs, &add, attempt, span);
            assert!(["0x1", "0x2"].contains(&&*last_code()));
        }
    }

    #[test]
    fn a_failed_or_killed_save_leaves_no_part_that_passes_for_a_machine() {
        let (dir, nowhere) = (tempfile::tempdir().unwrap(), Path::new("/nonexistent"));
        let saved = dir.path().join("saved");
        let save = format!("machine save {}", saved.display());
        on_a_full_disk(nowhere, 0, &save).assert_fails(1, &["cannot save the machine"]);
        assert_eq!(fs::read_dir(&saved).unwrap().count(), 0);
        // Saving every tracepoint takes seconds under emulation.
        for attempt in 0..attempts(0, 30) {
            let list = || pmuon(&format!("list --json --all --machine {}", saved.display()));
            let start = std::time::Instant::now();
            assert_eq!(pmuon(&save).status, Some(0));
            let (span, whole) = (start.elapsed(), list().stdout);
            fs::remove_dir_all(&saved).unwrap();
            kill_midway(nowhere, &save, attempt, span);
            let after = list();
            if after.status == Some(0) {
                assert!(after.stdout == whole, "a part passed for the whole");
                fs::remove_dir_all(&saved).unwrap();
            }
        }
    }
}

#[test]
fn a_saved_machine_gives_the_same_encodings_and_plans() {
    let dir = tempfile::tempdir().unwrap();
    let saved = dir.path().join("saved");
    assert_eq!(pmuon(&format!("machine save {}", saved.display())).status, Some(0));
    let tracepoint = if Need::Tracepoints.is_met() { TRACEPOINT } else { "cs" };
    for job in ["encode", "plan"] {
        let words = format!("{job} --json cycles,instructions,r8,branches,page-faults,{tracepoint}");
        assert_eq!(answer(pmuon(&format!("{words} --machine {}", saved.display()))), answer(pmuon(&words)));
    }
    pmuon(&format!("machine save {}", dir.path().display())).assert_fails(1, &["not empty"]);
}
