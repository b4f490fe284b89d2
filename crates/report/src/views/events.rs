//! The event tables.

use std::collections::HashMap;

use serde_json::Value;
use stallscope_analysis::views::events::{Events, Total};
use stallscope_analysis::words::{count, percent};

use crate::text::{self, share};
use crate::{View, values};

const SOURCE_CHARS: usize = 50;

impl View for Events {
    const TEXT_ROWS: usize = 8;

    /// Keeps that many rows of each table.
    fn truncate(&mut self, rows: usize) -> usize {
        let mut seen: HashMap<String, usize> = HashMap::new();
        self.rows
            .extract_if(.., |row| *seen.entry(row.event.clone()).and_modify(|count| *count += 1).or_insert(1) > rows)
            .count()
    }

    fn text(&self) -> String {
        let table = |total: &Total| {
            let (Some(all), Some(basis)) = (total.count, total.basis) else {
                return format!(
                    "{}: unknown, since no time is explained. `stallscope report advice` says why.\n",
                    text::bold(&total.event)
                );
            };
            let basis = format!("{}, in {} of the user time", basis.name(), text::known(self.explained_share, percent));
            let rows: Vec<_> = self
                .rows
                .iter()
                .filter(|row| row.event == total.event)
                .map(|row| {
                    let source =
                        row.source.as_deref().unwrap_or_default().trim_start().chars().take(SOURCE_CHARS).collect();
                    vec![
                        share(row.share),
                        count(row.count),
                        text::location(&row.place),
                        text::function(&row.place),
                        source,
                    ]
                })
                .collect();
            let heading = text::heading(&format!("{}: {}", total.event, count(all)), self.range, &basis);
            if rows.is_empty() {
                heading.trim_end().to_owned() + "\n"
            } else {
                heading + &text::table(&[">share", ">count", "line", "function", ""], rows)
            }
        };
        self.totals.iter().map(table).collect::<Vec<_>>().join("\n")
    }

    fn columns(&self) -> &'static [&'static str] {
        &[
            "event",
            "file",
            "line",
            "function",
            "module",
            "offset",
            "via.function",
            "count",
            "per_process",
            "share",
            "basis",
        ]
    }

    fn records(&self) -> Vec<Value> {
        values(&self.rows)
    }
}
