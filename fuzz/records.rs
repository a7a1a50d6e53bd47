//! No record panics the decoder in any format, a ring gives its records whole wherever it ends, and no
//! stack or damaged table panics or holds up the unwinder.
#![no_main]

#[path = "../crates/pmuon/src/sample/wrap.rs"]
mod wrap;

use std::hint::black_box;
use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use pmuon::record::{self, Attributes, ByteOrder, Fields, Format, Raw, Record, Sample};
use pmuon_profile::unwind::{Arch, Place, Snapshot, Tables, Unwinder};

const CODE: u64 = 0x5000_0000;
const SP: u64 = 0x7000_0000;

fn decode(input: &mut Unstructured<'_>) -> Result<()> {
    let attributes = Attributes {
        fields: Fields(u64::from(input.arbitrary::<u32>()?) & Fields::KNOWN.0),
        read_format: input.arbitrary::<u8>()?.into(),
        branch_filter: input.arbitrary()?,
        user_registers: input.arbitrary::<u64>()? >> input.int_in_range(0..=63)?,
        interrupt_registers: input.arbitrary::<u8>()?.into(),
        sample_id_all: input.arbitrary()?,
        ..Attributes::default()
    };
    let order = *input.choose(&[ByteOrder::Little, ByteOrder::Big])?;
    let (format, kind, misc) =
        (Format::new(&attributes, order), input.int_in_range(0..=23)?, input.arbitrary()?);
    let body = input.bytes(input.len())?;
    let _ = black_box(Attributes::parse(body, order));
    let bytes = framed(order, kind, misc, body);
    let raw = Raw::first(&bytes, order).unwrap().unwrap();
    let (time, id) = (format.time(raw), format.id(raw));
    let Ok(record) = format.decode(raw) else { return Ok(()) };
    let identity = format.identity(raw).unwrap();
    assert_eq!((identity.time, identity.id), (time, id));
    match record {
        Record::Sample(sample) => check_sample(&sample, attributes.fields),
        Record::Read(read) => _ = black_box(read.values.last()),
        Record::Namespaces(namespaces) => _ = black_box(namespaces.links().last()),
        Record::DeferredStack(deferred) => _ = black_box(deferred.stack.frames().last()),
        _ => {}
    }
    Ok(())
}

fn framed(order: ByteOrder, kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    let size = (Raw::HEADER + body.len()) as u16;
    match order {
        ByteOrder::Little => {
            [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &size.to_le_bytes(), body].concat()
        }
        ByteOrder::Big => [&kind.to_be_bytes()[..], &misc.to_be_bytes(), &size.to_be_bytes(), body].concat(),
    }
}

/// It has just the fields that were asked for, and they follow one another with no gap.
fn check_sample(sample: &Sample<'_>, fields: Fields) {
    let all = (0..Fields::KNOWN.0.count_ones()).map(|bit| Fields(1 << bit));
    let mut spans = Vec::from_iter(all.filter_map(|field| {
        assert_eq!(sample.span(field).is_some(), fields.contains(field));
        sample.span(field)
    }));
    spans.sort_by_key(|span| span.start);
    let end = spans.iter().try_fold(Raw::HEADER, |end, span| (span.start == end).then_some(span.end));
    assert!(end.unwrap() <= sample.raw().bytes().len());
    assert_eq!(sample.branches().len(), sample.branches().count());
    assert_eq!(sample.stack().count(), sample.stack().frames().count());
    for registers in [sample.user_registers(), sample.interrupt_registers()].into_iter().flatten() {
        assert!(registers.iter().all(|(number, value)| registers.get(number) == Some(value)));
    }
    black_box((sample.values().map(Iterator::last), sample.stack().deferred(), sample.stack_copy()));
    black_box((sample.weight(), sample.raw_data(), sample.aux(), sample.period()));
    black_box(sample.data_source().map(|source| (source.level(), source.hops(), source.snoop())));
}

/// Writes records to a small ring as the kernel would, and reads them whenever the next would not fit.
fn go_round(input: &mut Unstructured<'_>) -> Result<()> {
    let mut ring = vec![0; 1 << input.int_in_range(4..=9)?];
    let (capacity, first) = (ring.len(), input.arbitrary::<u64>()? >> 1 & !7);
    let (mut held, mut written, mut seam) = (first..first, Vec::new(), wrap::Seam::new(0));
    while !input.is_empty() {
        let words = input.int_in_range(0..=capacity / 8 - 1)?;
        let record = framed(ByteOrder::NATIVE, 9, input.arbitrary()?, &vec![input.arbitrary()?; 8 * words]);
        if (held.end - held.start) as usize + record.len() > capacity || input.ratio(1, 4)? {
            let (parts, mut visited) = (wrap::wrapped(&held, capacity).map(|part| &ring[part]), Vec::new());
            seam.join(parts, |raw| visited.push(raw.bytes().to_vec()));
            let given = seam.slices(parts).into_iter().flat_map(wrap::whole_records).map(|raw| raw.bytes());
            assert!(given.eq(&visited) && visited == std::mem::take(&mut written));
            held.start = held.end;
        }
        for &byte in &record {
            ring[held.end as usize % capacity] = byte;
            held.end += 1;
        }
        written.push(record);
    }
    Ok(())
}

/// The C library has every kind of rule, and a small program is quick to damage.
fn unwind(input: &mut Unstructured<'_>) -> Result<()> {
    static LIBRARY: LazyLock<(Option<Tables>, u64)> = LazyLock::new(|| {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let bytes = std::fs::read(maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap());
        bytes
            .map(|bytes| (bytes.len() as u64, bytes))
            .map(|(size, it)| (Tables::parse(it.into()), size))
            .unwrap()
    });
    static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| std::fs::read("/bin/true").unwrap());
    let damaged;
    let (tables, size) = if input.arbitrary()? {
        let mut bytes = PROGRAM.clone();
        for _ in 0..input.int_in_range(0..=8)? {
            bytes[input.choose_index(PROGRAM.len())?] = input.arbitrary()?;
        }
        damaged = Tables::parse(bytes.into());
        (damaged.as_ref(), PROGRAM.len() as u64)
    } else {
        (LIBRARY.0.as_ref(), LIBRARY.1)
    };
    let arch = *input.choose(&[Arch::X86_64, Arch::Arm64])?;
    let (chain_length, mut words) = (input.int_in_range(0..=4)?, Vec::new());
    while !input.is_empty() {
        words.push(match input.int_in_range(0..=3)? {
            0 => SP + 8 * u64::from(input.arbitrary::<u8>()?),
            1 => input.arbitrary()?,
            _ => CODE + input.int_in_range(0..=size + 8192)?,
        });
    }
    let (register_mask, sp, pc) =
        if arch == Arch::X86_64 { (0b111 << 6, 1, 2) } else { (0b1111 << 29, 2, 3) };
    let Some((registers, words)) = words.split_at_mut_checked(pc + 1) else { return Ok(()) };
    let Some((frame_pointer_chain, words)) = words.split_at_checked(chain_length) else { return Ok(()) };
    registers[sp] = if registers[sp] >> 63 == 0 { SP } else { registers[sp] };
    let stack = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let locate = |address: u64| match (address.wrapping_sub(CODE), tables) {
        (offset, Some(tables)) if offset < size => Place::File(tables, offset),
        (offset, _) if offset < size + 4096 => Place::NoTables,
        (offset, _) if offset < size + 8192 => Place::Unreadable,
        _ => Place::Unmapped,
    };
    let (snapshot, mut frames) =
        (Snapshot { register_mask, registers, stack: &stack, frame_pointer_chain }, vec![]);
    let _ = Unwinder::new(arch).unwind(&snapshot, locate, &mut frames);
    assert_eq!(frames[0], registers[pc]);
    assert!(frames[1..].iter().all(|frame| frame.wrapping_sub(CODE) <= size + 8192), "{frames:x?}");
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let input = &mut Unstructured::new(input);
    let _ = input.choose(&[decode, go_round, unwind]).and_then(|job| job(input));
});
