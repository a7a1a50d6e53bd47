//! `pmuon encode`.

use std::fmt::{self, Write};

use clap::Args;
use pmuon::CpuSet;
use pmuon::query::{self, Attribute, Encoded};

use crate::answer::{Answer, Destination};
use crate::failure::Result;
use crate::text::{DOUBTFUL, FAINT, Palette, STRONG, printable};
use crate::which_machine::WhichMachine;

#[derive(Args)]
pub struct Flags {
    /// Events or lists of them, such as inst_retired.any_p:u or skl::INST_RETIRED:ANY_P:u:c=1
    #[arg(required = true, value_name = "EVENT")]
    events: Vec<String>,
    #[command(flatten)]
    machine: WhichMachine,
    #[command(flatten)]
    destination: Destination,
}

pub fn run(flags: Flags) -> Result<()> {
    flags.destination.deliver(&query::encode(&flags.events, &flags.machine.subject())?)
}

/// The fields that are not 0.
fn words(attribute: &Attribute) -> String {
    let mut words = vec![
        format!("type={}", attribute.r#type.map_or("(set at boot)".to_owned(), |number| number.to_string())),
        format!("config={}", attribute.config),
    ];
    let codes = [
        ("config1", attribute.config1),
        ("config2", attribute.config2),
        ("config3", attribute.config3),
        ("config4", attribute.config4),
    ];
    words.extend(codes.iter().filter(|(_, code)| code.0 != 0).map(|(name, code)| format!("{name}={code}")));
    let numbers = [
        ("bp_type", attribute.bp_type),
        ("exclude_user", attribute.exclude_user.into()),
        ("exclude_kernel", attribute.exclude_kernel.into()),
        ("exclude_hv", attribute.exclude_hv.into()),
        ("exclude_idle", attribute.exclude_idle.into()),
        ("exclude_host", attribute.exclude_host.into()),
        ("exclude_guest", attribute.exclude_guest.into()),
        ("pinned", attribute.pinned.into()),
        ("exclusive", attribute.exclusive.into()),
        ("precise_ip", attribute.precise_ip.into()),
    ];
    words.extend(
        numbers.iter().filter(|(_, number)| *number != 0).map(|(name, number)| format!("{name}={number}")),
    );
    words.join(" ")
}

impl Answer for Encoded {
    fn render(&self, palette: Palette, text: &mut String) -> fmt::Result {
        for (index, event) in self.events.iter().enumerate() {
            writeln!(text, "{}{}", if index == 0 { "" } else { "\n" }, palette.paint(STRONG, &event.event))?;
            let mut line = |label: &str, value: &str| {
                writeln!(
                    text,
                    "  {} {}",
                    palette.paint(if label == "note" { DOUBTFUL } else { FAINT }, format!("{label:10}")),
                    printable(value)
                )
            };
            line("canonical", &event.canonical)?;
            event.description.iter().try_for_each(|description| line("counts", description))?;
            if !event.unit.is_empty() {
                line(
                    "unit",
                    &if event.scale == 1.0 {
                        event.unit.clone()
                    } else {
                        format!("{:e} {}", event.scale, event.unit)
                    },
                )?;
            }
            // The units of a family differ only in type.
            for alike in event.encodings.chunk_by(|a, b| {
                (a.config, a.config1, a.config2, &a.native) == (b.config, b.config1, b.config2, &b.native)
                    && a.pmu.starts_with("uncore")
            }) {
                let first = &alike[0];
                line(
                    "PMU",
                    &if alike.len() == 1 {
                        first.pmu.clone()
                    } else {
                        format!("{}, and {} more like it", first.pmu, alike.len() - 1)
                    },
                )?;
                first
                    .native
                    .iter()
                    .filter(|native| !event.canonical.contains(*native))
                    .try_for_each(|native| line("  as", native))?;
                line("  attr", &words(first))?;
                first.registers.iter().try_for_each(|register| {
                    line("  register", &format!("{}={}", register.name, register.value))
                })?;
                first.counters.iter().try_for_each(|counters| {
                    line("  counters", &counters.iter().copied().collect::<CpuSet>().to_string())
                })?;
            }
            event.notes.iter().try_for_each(|note| line("note", note))?;
        }
        Ok(())
    }
}
