//! A breakdown as a JSON document.

use std::io::{self, Write};

use pmuon_profile::aggregate::Namer;
use serde_json::{Map, Value, json};

use super::label::Json;
use super::{Breakdown, Figure, Row, Sheet};
use crate::text::printable_json;

/// Rows are written one at a time, and the notes last, when it is known which names were missing.
pub fn write(breakdown: &mut Breakdown, out: &mut dyn Write) -> io::Result<()> {
    let Breakdown { namer, notes, fields, sections } = breakdown;
    let events = sections.iter().filter_map(|section| {
        let facts = section.facts.iter().map(|(field, value)| (field.to_string(), value.clone()));
        Some(Map::from_iter(facts.chain([("event".into(), section.event.as_deref()?.into())])))
    });
    let (totals, is_complete) = (&namer.totals, namer.header.incomplete.is_none());
    write!(out, r#"{{"schema":1,"samples":{},"lost":{},"#, totals.samples, totals.lost())?;
    write!(out, r#""throttles":{},"complete":{is_complete},"events":"#, totals.throttles)?;
    put(out, &Value::from_iter(events))?;
    for field in *fields {
        let of_sections =
            sections.iter().flat_map(|section| section.sheets.iter().map(move |sheet| (section, sheet)));
        let sheets = Vec::from_iter(of_sections.filter(|(_, sheet)| sheet.field == *field));
        if sheets.is_empty() && *field != "rows" {
            write!(out, r#","{field}":null"#)?;
            continue;
        }
        write!(out, r#","{field}":["#)?;
        let mut separator = "";
        for (section, sheet) in sheets {
            for row in &sheet.rows {
                out.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
                put(out, &object(section.event.as_deref(), sheet, row, namer))?;
            }
        }
        out.write_all(b"]")?;
    }
    out.write_all(br#","notes":"#)?;
    put(out, &notes.iter().cloned().chain(namer.notes_on_names()).collect())?;
    out.write_all(b"}\n")
}

fn put(out: &mut dyn Write, value: &Value) -> io::Result<()> {
    out.write_all(printable_json(&serde_json::to_string(value)?).as_bytes())
}

fn object(event: Option<&str>, sheet: &Sheet, row: &Row, namer: &mut Namer) -> Value {
    let mut object = event.map_or(json!({}), |event| json!({ "event": event }));
    for (column, figure) in sheet.figures.iter().zip(&*row.figures) {
        object[column.field] = match *figure {
            Figure::Count(count) => count.into(),
            Figure::Share(number) | Figure::Mean(number) => number.into(),
        };
    }
    for (column, label) in sheet.labels.iter().zip(&row.labels) {
        let place = if column.field.is_empty() { &mut object } else { &mut object[column.field] };
        match label.json(namer) {
            Json::One(value) => *place = value,
            Json::Parts(parts) => parts.into_iter().for_each(|(field, value)| place[field] = value),
        }
    }
    object
}
