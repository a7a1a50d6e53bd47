//! Stacks made by hand, and stacks and binaries that make no sense.

use pmuon_profile::unwind::{Arch, Cut, Place, Snapshot, Tables, Unwinder};
use pmuon_testkit::{Split, skip};
use proptest::prelude::*;

const SP: u64 = 0x7000_0010;
const CODE: u64 = 0x5000_0000;

fn unwind<'t>(
    arch: Arch,
    [pc, fp]: [u64; 2],
    words: &[u64],
    by_kernel: &[u64],
    locate: impl FnMut(u64) -> Place<'t>,
) -> (Vec<u64>, Result<(), Cut>) {
    let (register_mask, registers) = match arch {
        Arch::X86_64 => (0b111 << 6, vec![fp, SP, pc]),
        _ => (0b1111 << 29, vec![fp, pc ^ 4, SP, pc]),
    };
    let stack: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let snapshot =
        Snapshot { register_mask, registers: &registers, stack: &stack, frame_pointer_chain: by_kernel };
    let mut frames = Vec::new();
    let end = Unwinder::new(arch).unwind(&snapshot, locate, &mut frames);
    (frames, end)
}

#[test]
fn code_without_tables_is_followed_by_its_frame_pointers() {
    let jit = |address| if (CODE..CODE + 100).contains(&address) { Place::NoTables } else { Place::Unmapped };
    let [a, b, c, d] = [10, 20, 30, 40].map(|offset| CODE + offset);
    for arch in [Arch::X86_64, Arch::Arm64] {
        let whole = [SP + 24, b, 0, 0, c];
        assert_eq!(unwind(arch, [a, SP], &whole, &[], jit), (vec![a, b, c], Ok(())));
        assert_eq!(unwind(arch, [a, 0], &whole, &[], jit), (vec![a], Err(Cut::NoTables)));
        assert_eq!(unwind(arch, [a, SP], &[SP, b], &[], jit), (vec![a, b], Err(Cut::NoTables)), "a loop");
        assert_eq!(unwind(arch, [a, SP], &[0, 5], &[], jit), (vec![a], Err(Cut::NoTables)), "no code");
        assert_eq!(unwind(arch, [a, 0], &whole, &[], |_| Place::Unreadable).1, Err(Cut::UnreadableBinary));
        let past_the_copy = unwind(arch, [a, SP], &whole[..2], &[a, b, c, d], jit);
        assert_eq!(past_the_copy, (vec![a, b, c, d], Err(Cut::TooDeep)));
    }
}

/// As with AMD's IBS, the sampled address is from before the interrupt that gave the other registers.
#[test]
fn a_precise_sample_is_unwound_from_where_it_was_interrupted() {
    let Some(arch) = Arch::host() else { skip!("it needs x86-64 or arm64") };
    let program = std::fs::read(Split::C.path()).unwrap();
    let (code, tables) = (CODE..CODE + program.len() as u64, Tables::parse(program.into()).unwrap());
    let locate = |address| {
        if code.contains(&address) { Place::File(&tables, address - CODE) } else { Place::NoTables }
    };
    let mut addresses = code.clone().step_by(4);
    let outermost = addresses.find(|&pc| unwind(arch, [pc, 0], &[], &[], locate).1.is_ok()).unwrap();
    let precise = CODE - 64;
    assert_eq!(unwind(arch, [precise, 0], &[], &[precise], locate), (vec![precise], Err(Cut::NoTables)));
    assert_eq!(unwind(arch, [precise, 0], &[], &[outermost], locate), (vec![precise], Ok(())));
}

#[test]
fn an_index_that_claims_too_many_functions_is_passed_over() {
    let Some(arch) = Arch::host() else { skip!("it needs x86-64 or arm64") };
    let whole = std::fs::read(Split::C.path()).unwrap();
    // The version and the encodings of `.eh_frame_hdr`. The count becomes a word of 8 bytes.
    let index = whole.windows(4).position(|bytes| bytes == [1, 0x1b, 0x03, 0x3b]).unwrap();
    let mut damaged = whole.clone();
    damaged[index + 2] = 0x04;
    damaged[index + 8..index + 16].fill(0xff);
    let [whole, damaged] = [whole, damaged].map(|program| {
        let tables = Tables::parse(program.into()).unwrap();
        let locate = |address: u64| Place::File(&tables, address.wrapping_sub(CODE));
        Vec::from_iter((CODE..CODE + 0x2000).step_by(16).map(|pc| unwind(arch, [pc, 0], &[], &[], locate).1))
    });
    assert!(whole.contains(&Err(Cut::AbsentPage)) && damaged == whole);
}

#[test]
fn marks_keep_their_numbers() {
    let causes = [Cut::Other, Cut::TooDeep, Cut::AbsentPage, Cut::NoTables, Cut::UnreadableBinary];
    for (mark, cause) in (0x0c07_0ff0_0000_0000..).zip(causes) {
        assert_eq!((cause.mark(), Cut::from_mark(mark)), (mark, Some(cause)));
    }
    assert_eq!([0x0c07_0ff0_0000_0063, CODE].map(Cut::from_mark), [Some(Cut::Other), None]);
}

#[test]
fn any_stack_in_a_damaged_binary_ends_with_only_code_in_it() {
    let Some(arch) = Arch::host() else { skip!("it needs x86-64 or arm64") };
    let program = std::fs::read(Split::C.path()).unwrap();
    let code = CODE + 0x800..CODE + 0x2000;
    let word =
        prop_oneof![4 => code.clone(), 2 => (0..64_u64).prop_map(|word| SP + 8 * word), 1 => any::<u64>()];
    let damage = prop::collection::vec((0..program.len().min(0x3000), any::<u8>()), 0..60);
    proptest!(crate::seeded(500), |(pc in code, words in prop::collection::vec(word, 1..64), damage in damage)| {
        let mut image = program.clone();
        damage.into_iter().for_each(|(offset, byte)| image[offset] = byte);
        let tables = Tables::parse(image.into());
        let is_code = |address: u64| (CODE..CODE + 0x2000).contains(&address);
        let locate = |address| match &tables {
            Some(tables) if is_code(address) => Place::File(tables, address - CODE),
            _ => Place::Unmapped,
        };
        let (frames, _) = unwind(arch, [pc, words[0]], &words, &words, locate);
        prop_assert_eq!(frames[0], pc);
        prop_assert!(frames.iter().all(|&frame| is_code(frame) || is_code(frame - 1)), "{frames:x?}");
    });
}
