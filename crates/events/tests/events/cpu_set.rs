//! CPU lists.

use pmuon_events::CpuSet;

#[test]
fn a_list_is_sorted_merged_and_printed_as_the_kernel_does() {
    for (typed, printed, count) in [
        ("", "", 0),
        ("3\n", "3", 1),
        ("\u{feff}0\r\n2-3\r\n", "0,2-3", 3),
        ("0,1", "0-1", 2),
        ("8, 2 - 3 ,0,", "0,2-3,8", 4),
        ("0-9,2-3,5-12,12", "0-12", 13),
        ("0-65535", "0-65535", 65_536),
    ] {
        let cpus: CpuSet = typed.parse().unwrap();
        assert_eq!((cpus.to_string().as_str(), cpus.len(), cpus.is_empty()), (printed, count, count == 0));
    }
}

#[test]
fn a_bad_list_is_refused_with_the_item_at_fault() {
    let message = |typed: &str| typed.parse::<CpuSet>().unwrap_err().to_string();
    for item in ["all", "-1", "1-", "1-2-3", "0x3", "1 2", "99999999999"] {
        let expected = format!("`{item}` is not a CPU number or a range; write a list such as 0,2-5");
        assert_eq!(message(&format!("0,{item}")), expected);
    }
    assert_eq!(message("5-2"), "the CPU range 5-2 runs backwards");
    assert_eq!(message("65536"), "CPU 65536 is beyond the limit of 65536 CPUs");
    assert_eq!(message("0-4000000000"), "CPU 4000000000 is beyond the limit of 65536 CPUs");
}
